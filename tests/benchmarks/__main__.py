"""`python -m tests.benchmarks [NAME ...]` prints a Markdown table of each benchmark's rows."""

import importlib
import sys

NAMES = ("sdk", "scrolling", "ranking", "training", "serving", "commands", "scale")
VERDICTS = {True: "met", False: "missed", None: ""}

for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}\n\n| what | ours | peer | target | |\n|---|---|---|---|---|")
    for row in importlib.import_module(f"tests.benchmarks.{name}").measure():
        print(f"| {row.what} | {row.ours} | {row.peer} | {row.target} | {VERDICTS[row.met]} |", flush=True)
