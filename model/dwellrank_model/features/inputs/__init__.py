"""The network's numeric inputs, a group in each file. `features.declaration` says how to add one."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
