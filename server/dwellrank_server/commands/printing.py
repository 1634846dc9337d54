"""What the commands print as they work, and afterwards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from dwellrank_model.progress import Progress


@contextmanager
def progress_bar(*, log_stages: bool = True) -> Iterator[Progress]:
    """Shows a bar on a terminal, and otherwise a line for each stage."""
    import rich.progress
    from rich.console import Console

    console = Console(stderr=True)
    stages: list[str] = []

    def progress(stage: str, done: int, total: int | None) -> None:
        if stage not in stages[-1:]:
            stages.append(stage)
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(stage, total=total)
            if log_stages and not console.is_terminal:
                typer.echo(f"{stage}...", err=True)
        bar.update(bar.task_ids[0], completed=done)

    with rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        yield progress


def print_table(rows: Sequence[Sequence[str]], align: str = "right") -> None:
    """The first row has the headings, and the first column the names."""
    from tabulate import tabulate

    typer.echo(tabulate(rows, tablefmt="plain", disable_numparse=True, stralign=align, colalign=["left"]))
