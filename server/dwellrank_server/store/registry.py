"""Bundles in the store, which is how every replica gets them, and the record of which one is live."""

import hashlib
import json
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import sqlalchemy as sa

from dwellrank_model import BundleError, Ranker, times
from dwellrank_server.errors import UserError
from dwellrank_server.store.database import Store
from dwellrank_server.store.tables import KNOWN, Mark, activations, bundle_parts, events, models

LIVE = sa.select(activations.c.version).order_by(activations.c.seq.desc()).limit(1)
RECALLED_MS = 3_600_000
"""A worker reads this much of what a bundle has counted, since a page's feedback may span the cut."""
_PART_BYTES = 8 * 1024 * 1024


def add(store: Store, bundle: Path, mark: Mark, note: str = "") -> str:
    """Stores a bundle that was trained on the snapshot at `mark`, and gives its version."""
    manifest = _load_and_try(bundle).manifest
    with store.reading() as connection:
        if connection.scalar(sa.select(models.c.version).where(models.c.version == manifest.version)):
            return manifest.version
        recent = manifest.until - RECALLED_MS <= KNOWN
        first_read = connection.scalar(sa.select(sa.func.min(events.c.seq)).where(recent))
    row = {
        "version": manifest.version,
        "stored": times.now(),
        "until": manifest.until,
        "events_mark": mark.events,
        "items_mark": mark.items,
        "counted": mark.events if first_read is None else min(mark.events, first_read - 1),
        "metrics": json.dumps(manifest.metrics),
    }
    with TemporaryDirectory(dir=store.home) as scratch:
        path, digest = Path(shutil.make_archive(f"{scratch}/bundle", "zip", bundle)), hashlib.sha256()
        with path.open("rb") as archive, store.writing() as connection:
            for part, data in enumerate(iter(lambda: archive.read(_PART_BYTES), b"")):
                digest.update(data)
                connection.execute(bundle_parts.insert().values(version=row["version"], part=part, data=data))
            connection.execute(models.insert().values(**row, digest=digest.hexdigest(), note=note))
    return manifest.version


def activate(store: Store, version: str) -> None:
    """Makes a version live, unless its bundle is corrupt. Running servers follow within seconds."""
    load(store, version)
    with store.writing() as connection:
        if connection.scalar(LIVE) != version:
            connection.execute(activations.insert().values(version=version))


def roll_back(store: Store) -> str | None:
    """Undoes the last activation, and gives the version that is live again, if any."""
    versions = activated(store)
    if not versions:
        raise UserError("No model is live, so there is nothing to roll back.")
    previous = next((version for version in versions if version != versions[0]), None)
    if previous:
        load(store, previous)
    with store.writing() as connection:
        since = sa.select(sa.func.max(activations.c.seq)).where(activations.c.version == previous)
        connection.execute(activations.delete().where(activations.c.seq > (connection.scalar(since) or 0)))
    return previous


def delete(store: Store, version: str) -> None:
    describe(store, version)
    with store.writing() as connection:
        if connection.scalar(LIVE) == version:
            raise UserError(f"Model {version} is live. Activate another one first.")
        for table in (models, bundle_parts, activations):
            connection.execute(table.delete().where(table.c.version == version))
    shutil.rmtree(_unpacked(store, version), ignore_errors=True)
    shutil.rmtree(store.home / "curves" / version, ignore_errors=True)


def live(store: Store) -> str | None:
    return next(iter(activated(store)), None)


def require_live(store: Store) -> str:
    if version := live(store):
        return version
    raise UserError("No model is live. Run `dwellrank train`, or `dwellrank models activate VERSION`.")


def activated(store: Store) -> list[str]:
    """The live version, then those that were live before it."""
    with store.reading() as connection:
        return list(connection.scalars(LIVE.limit(None)))


def stored(store: Store) -> list[sa.Row[Any]]:
    with store.reading() as connection:
        return list(connection.execute(models.select().order_by(models.c.stored)))


def describe(store: Store, version: str) -> sa.Row[Any]:
    for model in stored(store):
        if model.version == version:
            return model
    raise UserError(f"There is no model {version}. `dwellrank models` lists them.")


def load(store: Store, version: str) -> Ranker:
    try:
        return _load_and_try(folder(store, version))
    except BundleError:
        # Only this machine's copy may be damaged.
        shutil.rmtree(_unpacked(store, version), ignore_errors=True)
        return _load_and_try(folder(store, version))


def folder(store: Store, version: str) -> Path:
    """The bundle on this machine, unpacked from the store the first time."""
    expected = describe(store, version).digest
    target = _unpacked(store, version)
    if target.is_dir():
        return target
    target.parent.mkdir(exist_ok=True)
    parts = (
        sa.select(bundle_parts.c.data).where(bundle_parts.c.version == version).order_by(bundle_parts.c.part)
    )
    with TemporaryDirectory(dir=target.parent) as scratch, TemporaryFile(dir=scratch) as archive:
        with store.reading() as connection:
            archive.writelines(connection.scalars(parts.execution_options(yield_per=1)))
        archive.seek(0)
        if hashlib.file_digest(archive, "sha256").hexdigest() != expected:
            raise BundleError(f"Model {version} is corrupt in the store: its checksum is wrong. Train again.")
        zipfile.ZipFile(archive).extractall(Path(scratch, "bundle"))
        with suppress(OSError):  # another worker was quicker
            Path(scratch, "bundle").rename(target)
    return target


def _load_and_try(bundle: Path) -> Ranker:
    """A bundle that loads but can't rank would fail every request once it was live."""
    try:
        ranker = Ranker.load(bundle)
        ranker.rank("trial", ["a", "b"])
    except BundleError, MemoryError:
        raise
    except Exception as error:
        raise BundleError(
            f"The bundle in {bundle} can't rank with this version of dwellrank. Train again."
        ) from error
    return ranker


def _unpacked(store: Store, version: str) -> Path:
    return store.home / "models" / version
