"""The bundle: one folder with all that ranking needs, in JSON, NumPy and ONNX files."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from dwellrank_model import format1
from dwellrank_model.errors import BundleError
from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.counts import Counts
from dwellrank_model.features.featurizer import Featurizer, Names
from dwellrank_model.features.schema import Schema
from dwellrank_model.features.vocabulary import Vocabulary
from dwellrank_model.lean import Lean
from dwellrank_model.settings import Settings

FORMAT = 2
_AS_THEY_ARE = ("inputs", "id_slots", "validation")
_GRAPHS = ("items.onnx", "ranking.onnx")


@dataclass(frozen=True)
class Manifest:
    version: str
    until: int
    """The model was fitted to pages before this time, and its counts hold the events known before it."""
    settings: Settings
    metrics: dict[str, Any]
    coverage: dict[str, float]
    """For each input, the share of training rows that had it."""
    format: int = FORMAT

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Reads the manifest, and checks every other file against it."""
        try:
            data = json.loads((folder / "manifest.json").read_bytes())
            if data["format"] > FORMAT:
                raise BundleError(
                    f"{folder} is a bundle of format {data['format']}; upgrade dwellrank to load it"
                )
            for name, digest in data.pop("sha256").items():
                if _digest(folder / name) != digest:
                    raise BundleError(f"{folder / name} is damaged: its checksum is wrong")
            return cls(**data | {"settings": Settings(**data["settings"])})
        except BundleError:
            raise
        except FileNotFoundError as error:
            raise BundleError(
                f"{folder} is not a whole bundle: {Path(error.filename).name} is missing. "
                "`dwellrank models path` prints the live one's folder"
            ) from None
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise BundleError(f"{folder} has no readable manifest.json: {error}") from None


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    counts: Counts
    vocabulary: Vocabulary
    inputs: Names
    id_slots: np.ndarray
    """For each item that training knew, its id's line in the embedding, or 0."""
    validation: np.ndarray
    """`labels.OUTCOMES` of the newest pages, which the model was checked on and never fitted to."""
    lean: Lean
    items_graph: bytes
    ranking_graph: bytes

    def featurizer(self, catalogue: Catalogue) -> Featurizer:
        return Featurizer(catalogue, self.vocabulary, self.manifest.settings, self.inputs)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        catalogue = self.counts.catalogue
        state = catalogue.state() | self.counts.state() | {name: getattr(self, name) for name in _AS_THEY_ARE}
        state |= {
            "schema": asdict(catalogue.schema),
            "vocabulary": asdict(self.vocabulary),
            "lean": self.lean,
        }
        arrays = {name: state.pop(name) for name in list(state) if isinstance(state[name], np.ndarray)}
        np.savez(folder / "tables.npz", allow_pickle=False, **arrays)
        (folder / "names.json").write_text(json.dumps(state))
        (folder / "items.onnx").write_bytes(self.items_graph)
        (folder / "ranking.onnx").write_bytes(self.ranking_graph)
        digests = {name: _digest(folder / name) for name in ("tables.npz", "names.json", *_GRAPHS)}
        manifest = asdict(self.manifest) | {"format": FORMAT, "sha256": digests}
        (folder / "manifest.json").write_text(json.dumps(manifest, indent=1, allow_nan=False))

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest = Manifest.read(folder)
        with np.load(folder / "tables.npz") as arrays:
            state = json.loads((folder / "names.json").read_bytes()) | dict(arrays)
        schema, vocabulary = Schema.from_json(state["schema"]), Vocabulary.from_json(state["vocabulary"])
        if manifest.format == 1:
            state = format1.upgraded(state, schema, vocabulary)
        counts = Counts.restore(state, Catalogue.restore(state, schema))
        graphs = [(folder / name).read_bytes() for name in _GRAPHS]
        inputs, id_slots, validation = map(state.__getitem__, _AS_THEY_ARE)
        return cls(manifest, counts, vocabulary, inputs, id_slots, validation, Lean(*state["lean"]), *graphs)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
