"""The steps of a training run."""

import secrets
import time
from pathlib import Path

import numpy as np

from dwellrank_model import times
from dwellrank_model.bundle import Bundle, Manifest
from dwellrank_model.evaluation import metrics
from dwellrank_model.labels import outcomes
from dwellrank_model.lean import Lean, Merit
from dwellrank_model.log import Log
from dwellrank_model.network.towers import Network
from dwellrank_model.progress import Progress, silent
from dwellrank_model.settings import Settings
from dwellrank_model.training import distributed
from dwellrank_model.training.curves import curves_in
from dwellrank_model.training.export import export
from dwellrank_model.training.fitting import calibrate, fit, predict, refit
from dwellrank_model.training.samples import Samples


def train(
    log: Log,
    folder: Path,
    settings: Settings = Settings(),  # noqa: B008 - frozen
    *,
    until: int | None = None,
    progress: Progress = silent,
    curves: Path | None = None,
) -> Manifest:
    """Fits a model to a log that was cut at `until`, and writes its bundle into `folder`.

    TensorBoard's files go under `curves`. Under `torchrun`, every process calls this and the first writes.
    """
    with distributed.joined(), log.workspace() as workspace:
        name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
        version, until = distributed.gather((name, until or times.now()))[0]
        leads = distributed.rank() == 0
        samples = Samples(log, settings, until, workspace, progress)
        settings = samples.usable(settings)
        with curves_in(curves / version if curves and leads else None, samples) as watch:
            network, epochs = fit(samples, settings, progress, watch)
        fitted = samples.shard.between(0, samples.checked_since)
        lean, merit = _lean(network, samples)
        network = refit(samples, settings, epochs, progress)
        calibrate(network, samples, fitted)

        labels, click, purchase, evidence = predict(network, samples, samples.checked)
        served = lean.apply(click, evidence)
        purchases = served * purchase / click if samples.has_purchases else None
        rates = np.concatenate(distributed.gather(samples.column("counts.click_rate", samples.checked)))
        report = {
            "pages": sum(distributed.gather(len(fitted))),
            "epochs": epochs,
            "device": distributed.device().type,
            "validation_since": samples.checked_since,
            "validation": metrics.table(labels, served, purchases, rates),
            "by_query": metrics.by_query(labels, served, evidence["query_pages"]),
            "merit": list(merit),
            "purchases": samples.has_purchases,
            "position_bias": network.position_bias().tolist(),
        }
        manifest = Manifest(version, until, settings, report, samples.coverage)
        if leads:
            progress("Exporting", 0, None)
            tables = samples.counts, samples.vocabulary, samples.inputs, samples.id_slots
            Bundle(manifest, *tables, outcomes(labels, served), lean, *export(network, samples)).write(folder)
        return manifest


def _lean(network: Network, samples: Samples) -> tuple[Lean, Merit]:
    ranks = np.concatenate(distributed.gather(samples.shard.candidates["labels"]["rank"][samples.is_past]))
    validated, thinnest = (
        predict(network, samples, pages) for pages in (samples.validation, samples.thinnest())
    )
    unseen, thin = (outcomes(each.labels, each.click) for each in (validated, thinnest))
    return Lean.fit(unseen, validated.evidence["thinness"], thin, ranks), Merit.of(unseen)
