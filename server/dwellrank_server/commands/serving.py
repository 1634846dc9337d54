"""The commands that run the server and look after it: serve, models and buckets."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from dwellrank_server.commands.options import DEFAULT_HOME, Home, open_store, time_option
from dwellrank_server.commands.printing import print_table

if TYPE_CHECKING:
    from dwellrank_server.learning.buckets import Estimate

app = typer.Typer()
models = typer.Typer()
app.add_typer(models, name="models")

Version = Annotated[str, typer.Argument(help="As `dwellrank models` lists it.")]
_FEW_VISITORS = 100


@app.command()
def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. 0.0.0.0 is all of them.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes; one for each core is best.")] = 1,
    qa: Annotated[bool, typer.Option("--qa", help="Let the app key inspect its own visitor.")] = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Serve search, ranking and events over HTTP."""
    from dwellrank_server.api import running
    from dwellrank_server.settings import Settings

    running.serve(Settings(home=home, qa=qa or None), host, port, workers)


@models.callback(invoke_without_command=True)
def list_models(context: typer.Context, home: Home = DEFAULT_HOME) -> None:
    """List the stored models, or activate, roll back or delete one."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"home": home}}
        return
    from dwellrank_model.times import iso
    from dwellrank_server.store import registry

    with open_store(home) as store:
        live, stored = registry.live(store), registry.stored(store)
    if not stored:
        typer.echo("There are no models yet. `dwellrank train` makes one.")
        return
    rows = [["version", "", "trained on pages before", "validation NDCG@10", ""]]
    for model in stored:
        ndcg = json.loads(model.metrics)["validation"]["model"]["ndcg@10"]
        state, score = "live" if model.version == live else "", "" if ndcg is None else f"{ndcg:.4f}"
        rows.append([model.version, state, iso(model.until), score, model.note])
    print_table(rows, "left")


@models.command()
def activate(version: Version, home: Home = DEFAULT_HOME) -> None:
    """Make a stored model live. Running servers follow within seconds."""
    from dwellrank_server.store import registry

    with open_store(home) as store:
        registry.activate(store, version)
    typer.echo(f"Model {version} is live.")


@models.command()
def rollback(home: Home = DEFAULT_HOME) -> None:
    """Go back to the model that was live before this one."""
    from dwellrank_server.store import registry

    with open_store(home) as store:
        version = registry.roll_back(store)
    otherwise = "No model is live: results keep the engine's order."
    typer.echo(f"Model {version} is live again." if version else otherwise)


@models.command()
def path(home: Home = DEFAULT_HOME) -> None:
    """Print the folder of the live model's bundle, for Ranker.load."""
    from dwellrank_server.store import registry

    with open_store(home) as store:
        typer.echo(registry.folder(store, registry.require_live(store)).resolve())


@models.command()
def delete(version: Version, home: Home = DEFAULT_HOME) -> None:
    """Delete a model that isn't live."""
    from dwellrank_server.store import registry

    with open_store(home) as store:
        registry.delete(store, version)
    typer.echo(f"Deleted model {version}.")


@app.command()
def buckets(
    since: Annotated[int | None, time_option("Compare from then on, not from the first model.")] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Compare click rate, conversion and revenue between ranked visitors and the holdout."""
    from dwellrank_model.times import iso
    from dwellrank_server.learning.buckets import OUTLIER_FACTOR, compare

    with open_store(home) as store:
        found = compare(store, since)
    measures = [
        ("click rate", found.click_rate, ".2%"),
        ("conversion", found.conversion, ".2%"),
        ("revenue a visitor", found.revenue, ",.2f"),
    ]
    rows = [("", "ranked", "holdout", "lift", "")]
    for name, counts in (("visitors", found.visitors), ("pages", found.pages)):
        rows.append((name, f"{counts['ranked']:,}", f"{counts['holdout']:,}", "", ""))
    for name, (ranked, holdout, lift), style in measures:
        cells = _interval(ranked, style), _interval(holdout, style), _interval(lift, "+.1%")
        if lift is None or lift.low <= 0 <= lift.high:
            rows.append((name, *cells, "no clear difference"))
        else:
            rows.append((name, *cells, "better" if lift.low > 0 else "worse"))
    typer.echo(f"Requests since {iso(found.since)}, with 95% intervals over visitors.\n")
    print_table(rows, "left")
    if found.outliers:
        typer.echo(
            f"\nVisitors who spent over {OUTLIER_FACTOR} times as much as the median buyer, "
            f"and count as that buyer: {found.outliers:,}."
        )
    if not found.has_model:
        typer.echo("\nNo model was live, so both buckets kept the engine's order.")
    if min(found.visitors.values()) < _FEW_VISITORS:
        typer.echo(f"\nA bucket has under {_FEW_VISITORS} visitors, so the intervals are rough.")


def _interval(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return "too few"
    return f"{estimate.value:{style}} ({estimate.low:{style}} to {estimate.high:{style}})"
