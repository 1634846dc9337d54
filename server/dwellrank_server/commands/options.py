"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_HOME = Path("dwellrank-data")

Home = Annotated[
    Path,
    typer.Option(
        "--home",
        envvar="DWELLRANK_HOME",
        metavar="DIR",
        file_okay=False,
        help="The folder that holds the store, the keys and the models.",
    ),
]


def parse_time(text: str) -> int:
    from dwellrank_model.rows import milliseconds

    try:
        return milliseconds(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def time_option(help: str) -> Any:
    """An option that takes a time and gives Unix milliseconds."""
    return typer.Option(parser=parse_time, metavar="TIME", help=help, show_default=False)
