"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from dwellrank_server.store.database import Store

DEFAULT_HOME = Path("dwellrank-data")
_HOME_HELP = "The folder that holds the store, the keys and the models."
Home = Annotated[
    Path, typer.Option("--home", envvar="DWELLRANK_HOME", metavar="DIR", file_okay=False, help=_HOME_HELP)
]


def open_store(home: Path) -> Store:
    from dwellrank_server.settings import Settings
    from dwellrank_server.store.database import Store

    return Store(Settings(home=home))


def parse_time(text: str) -> int:
    from dwellrank_model.times import milliseconds

    try:
        return milliseconds(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def time_option(help: str) -> Any:
    """An option that takes a time and gives Unix milliseconds."""
    return typer.Option(parser=parse_time, metavar="TIME", help=help, show_default=False)
