"""`train`, `evaluate` and `ablate`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dwellrank_server.commands.options import DEFAULT_HOME, Home, open_store, time_option
from dwellrank_server.commands.printing import print_table, progress_bar
from dwellrank_server.errors import UserError

if TYPE_CHECKING:
    from dwellrank_model.evaluation.metrics import Table

app = typer.Typer()

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a setting of the model. Repeatable."),
]


@app.command()
def train(
    until: Annotated[int | None, time_option("Train on the pages before this time, not on all.")] = None,
    assignments: Assignments = None,
    activate: Annotated[bool, typer.Option("--activate/--no-activate", help="Let the model go live.")] = True,
    home: Home = DEFAULT_HOME,
) -> None:
    """Train a model on the stored log.

    It goes live once it has shown merit, unless it is worse than the engine's order or the live model.
    """
    from dwellrank_model.settings import Settings
    from dwellrank_model.times import iso
    from dwellrank_server.learning.train import train_and_store

    settings = Settings().changed(assignments or [])
    with open_store(home) as store, progress_bar() as progress:
        trained = train_and_store(store, settings, until, activate, progress)
    if trained is None:
        return
    manifest, measured = trained.manifest, trained.manifest.metrics
    typer.echo(f"{trained.read}\n\nInputs, and the share of training rows that had each:")
    _print_coverage(manifest.coverage)
    since = iso(measured["validation_since"])
    typer.echo(f"\nValidation, on the pages from {since}, after {measured['epochs']:.1f} epochs:")
    _print_measures(measured["validation"])
    _print_by_query(measured["by_query"], "pages")
    typer.echo(
        f"Model {manifest.version} is {'live' if trained.live else 'stored but not live'}: {trained.reason}."
    )
    typer.echo(f"Curves and attention maps: tensorboard --logdir {home / 'curves'}")


@app.command()
def evaluate(
    since: Annotated[int | None, time_option("Score from this time, not from the training's end.")] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write request,item,label,score as CSV."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="VERSION", help="A stored model, not the live one.")
    ] = None,
    judgements: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Go by this file's query,item,grade, not by clicks."
        ),
    ] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Measure a model on pages that it was never fitted to, or on relevance judgements."""
    if judgements:
        if since is not None or predictions:
            raise UserError(
                "--since and --predictions are for logged pages, so they don't go with --judgements."
            )
        _judge(judgements, model, home)
        return

    from dwellrank_model.evaluation import evaluate
    from dwellrank_model.times import iso
    from dwellrank_server.files.exporting import write_predictions
    from dwellrank_server.learning.training_log import read_log
    from dwellrank_server.settings import Settings
    from dwellrank_server.store import registry

    _check_folder(predictions)
    with open_store(home) as store, progress_bar() as progress:
        version = model or registry.require_live(store)
        bundle = registry.folder(store, version)
        with read_log(store, None, progress) as snapshot:
            result = evaluate.evaluate(bundle, snapshot.log, since, progress, Settings(home=home).strength)
            if predictions:
                with snapshot.log.workspace() as scratch:
                    write_predictions(result, predictions, scratch)
    typer.echo(f"{snapshot}")
    if since is not None and since < result.since:
        typer.echo("Note: --since was moved past the pages that the model was fitted to.")
    typer.echo(f"\nModel {version}, on {result.pages:,} pages from {iso(result.since)}:")
    _print_measures(result.table)
    _print_by_query(result.by_query, "pages")
    if predictions:
        typer.echo(f"Wrote {len(result.scores):,} predictions to {predictions}.")


def _judge(path: Path, model: str | None, home: Path) -> None:
    from dwellrank_server.files.judgements import read_judgements
    from dwellrank_server.learning.judging import judge
    from dwellrank_server.settings import Settings
    from dwellrank_server.store import registry

    with open_store(home) as store, progress_bar() as progress:
        judgements, version = read_judgements(path, store.home), model or registry.require_live(store)
        table = judge(store, Settings(home=home), version, judgements, progress)
    typer.echo(f"Model {version}, on the queries in {path} that have a relevant item:")
    _print_by_query(table, "queries")


@app.command()
def ablate(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EXPERIMENT]...", help="Such as no-device or dupn. By default, all."),
    ] = None,
    since: Annotated[int | None, time_option("Test from this time, not on the last eighth.")] = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="How many times to train each.")] = 3,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="Also write a page with charts.")
    ] = None,
    assignments: Assignments = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Measure what each part of the model is worth on your log. No model is stored."""
    from dwellrank_model.experiments import ablation, definitions
    from dwellrank_model.experiments.report import html
    from dwellrank_model.settings import Settings
    from dwellrank_model.times import iso
    from dwellrank_server.learning.training_log import read_log

    chosen, settings = definitions.named(names or []), Settings().changed(assignments or [])
    _check_folder(report)
    with open_store(home) as store, progress_bar() as progress, read_log(store, None, progress) as snapshot:
        result = ablation.ablate(snapshot.log, chosen, settings, since, seeds, progress)
    typer.echo(f"{snapshot}\n\nOn {result.test_pages:,} pages from {iso(result.since)}, with 95% margins:")
    print_table(result.rows())
    typer.echo()
    for title, cause in result.untestable.items():
        typer.echo(f'This log can\'t test "{title}": {cause}.')
    if report:
        report.write_text(html(result), encoding="utf-8")
        typer.echo(f"Wrote {report}.")


def _check_folder(output: Path | None) -> None:
    """This is checked first, so that a mistyped path doesn't waste the work."""
    if output and not output.absolute().parent.is_dir():
        raise UserError(f"Can't write {output}: there is no folder {output.parent}.")


def _print_coverage(coverage: dict[str, float]) -> None:
    groups: dict[str, list[str]] = {}
    for name, share in coverage.items():
        group, _, rest = name.partition(".")
        if not coverage.get(group, 1):
            groups[group] = ["none, so this tower is left out"]
        elif "like." not in rest and not rest.endswith("affinity") and rest != "length":
            amount = f"{share:.0%}" if share else "none"
            groups.setdefault(group, []).append(f"{rest or 'pages'}\xa0{amount}")
    for group, parts in groups.items():
        lines = textwrap.wrap(", ".join(parts), 86)
        typer.echo(f"  {group:<12}" + f"\n{'':14}".join(lines).replace("\xa0", " "))


def _print_measures(table: Table) -> None:
    headings = {"auc": "AUC", "page_auc": "page AUC", "ndcg@10": "NDCG@10", "mrr": "MRR"}
    headings |= {"log_loss": "log loss", "calibration": "predicted/actual"}
    lines = [
        [ranker, *("" if (value := measures.get(name)) is None else f"{value:.4f}" for name in headings)]
        for ranker, measures in table.items()
    ]
    print_table([["", *headings.values()], *lines])
    typer.echo()


def _print_by_query(table: Table, unit: str) -> None:
    lines = [["NDCG@10", unit, "engine", "model", "change"]]
    for kind, line in table.items():
        engine, model, margin = map(line.get, ("engine", "model", "margin"))
        cells = ["", "", ""]
        if engine is not None and model is not None:
            change = f"{model - engine:+.4f}" + ("" if margin is None else f" ± {margin:.4f}")
            cells = [f"{engine:.4f}", f"{model:.4f}", change]
        lines.append([kind, f"{line['count']:,}", *cells])
    print_table(lines)
    typer.echo()
