"""`import`, `export` and `inspect`: the commands that read and write users' files."""

import io
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from dwellrank_sdk.events import KINDS
from dwellrank_server.commands.options import DEFAULT_HOME, Home, open_store
from dwellrank_server.commands.printing import progress_bar

app = typer.Typer()

Kind = Literal["items", "users", "events", "metarank"]


def _renaming(what: str) -> Any:
    return typer.Option(metavar="OURS=YOURS", help=f"Your name for {what}. Repeatable.")


@app.command("import")
def import_(
    kind: Annotated[Kind, typer.Argument(metavar="KIND", help="What the files hold.")],
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="CSV, JSON Lines or Parquet. Text may be gzipped.")
    ],
    column: Annotated[list[str] | None, _renaming("a column: user=customer_id")] = None,
    event: Annotated[list[str] | None, _renaming("a kind of event: click=view")] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        typer.Option(help="How to read 01/02/2024, where the file doesn't show."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal mark, where the file doesn't show.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The encoding of text files.")] = "utf-8",
    home: Home = DEFAULT_HOME,
) -> None:
    """Import a catalogue, profiles or an event log.

    All the files are stored or none is, and importing a file again changes nothing.
    """
    from dwellrank_server.files.importing import import_files
    from dwellrank_server.files.table import Reading

    kinds = {theirs: ours for ours, theirs in _pairs(event, "--event")}
    if unknown := set(kinds.values()) - set(KINDS):
        raise typer.BadParameter(f"{min(unknown)!r} is none of {', '.join(KINDS)}.", param_hint="--event")
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise typer.BadParameter(f"{encoding!r} is not an encoding.", param_hint="--encoding") from None
    columns = dict(_pairs(column, "--column"))
    reading = Reading(columns=columns, events=kinds, encoding=encoding, dates=dates, decimal=decimal)
    with open_store(home) as store, progress_bar(log_stages=False) as progress:
        imported = import_files(store, kind, files, reading, progress)
    typer.echo(imported)


@app.command()
def export(
    kind: Annotated[Literal["events"], typer.Argument(metavar="KIND", help="What to write.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ends in .parquet, .csv or .csv.gz.")],
    home: Home = DEFAULT_HOME,
) -> None:
    """Write every event to a file that `import` reads."""
    from dwellrank_server.files.exporting import export_events

    with open_store(home) as store:
        typer.echo(f"Wrote {export_events(store, file):,} {kind} to {file}.")


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A payload, as bytes or base64.")],
    home: Annotated[Path | None, typer.Option(hidden=True)] = None,  # every command takes it
) -> None:
    """Show what a saved payload holds."""
    from dwellrank_server.files.inspecting import describe

    typer.echo("\n".join(describe(file)))


def _pairs(options: list[str] | None, name: str) -> list[tuple[str, str]]:
    parts = (option.partition("=") for option in options or [])
    pairs = [(ours.strip(), theirs.strip()) for ours, _, theirs in parts]
    if not all(map(all, pairs)):
        raise typer.BadParameter("write our name, an equals sign, then yours.", param_hint=name)
    return pairs
