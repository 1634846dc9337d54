"""The network's numeric inputs, a group in each file. `features.declaration` says how to add one."""

from . import behaviours, activity, counts, engine, query, repeats, item, likeness, affinity  # noqa: F401, I001
