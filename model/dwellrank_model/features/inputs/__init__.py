"""The network's numeric inputs, a group in each file. `features.declaration` says how to add one."""

import importlib

for _name in [
    "behaviours",
    "activity",
    "counts",
    "engine",
    "query",
    "repeats",
    "item",
    "likeness",
    "affinity",
]:
    importlib.import_module(f"{__name__}.{_name}")
