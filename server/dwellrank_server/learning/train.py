"""From the store's log to a live model."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dwellrank_model import BundleError, times
from dwellrank_model.bundle import Manifest
from dwellrank_model.evaluation.gate import Verdict, check
from dwellrank_model.progress import Progress, silent
from dwellrank_model.settings import Settings
from dwellrank_model.times import iso
from dwellrank_server.errors import UserError
from dwellrank_server.files.scratch import scratch_folder
from dwellrank_server.learning.training_log import read_log
from dwellrank_server.store import registry
from dwellrank_server.store.database import Store


class Trained(NamedTuple):
    manifest: Manifest
    read: str
    """What the log held."""
    live: bool
    reason: str


def train_and_store(
    store: Store,
    settings: Settings = Settings(),  # noqa: B008 - frozen
    until: int | None = None,
    activate: bool = True,
    progress: Progress = silent,
) -> Trained | None:
    """Nothing changes in the store until the model is whole. Under `torchrun`, later ranks get `None`."""
    from dwellrank_model.training import distributed
    from dwellrank_model.training.train import train

    with distributed.joined():
        # The future can't be counted yet, and every rank has to cut the log at the same moment.
        now = times.now() + 1
        cut = distributed.gather(now if until is None else min(until, now))[0]
        (store.home / "curves").mkdir(exist_ok=True)
        with (
            read_log(store, cut, progress) as snapshot,
            snapshot.log.workspace() as bundle,
            scratch_folder(store.home / "curves") as curves,
        ):
            if cut == until and snapshot.mark.events and not snapshot.pages:
                raise UserError(f"There is no result page before {iso(cut)}. Give a later --until.")
            manifest = train(snapshot.log, bundle, settings, until=cut, progress=progress, curves=curves)
            if distributed.rank():
                return None
            verdict = Verdict(False, "it was trained with --no-activate")
            if activate:
                verdict = check(bundle, _serving(store), snapshot.log, progress)
            registry.add(store, bundle, snapshot.mark, note=verdict.reason)
            for finished in curves.glob(manifest.version):
                finished.rename(curves.parent / finished.name)
    if verdict.passed:
        registry.activate(store, manifest.version)
    return Trained(manifest, str(snapshot), *verdict)


def _serving(store: Store) -> Path | None:
    """The live model's folder, unless there is none that can rank."""
    if live := registry.live(store):
        with suppress(BundleError):
            registry.load(store, live)
            return registry.folder(store, live)
    return None
