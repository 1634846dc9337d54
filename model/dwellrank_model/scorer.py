"""Runs a bundle's two ONNX graphs. One makes item vectors ahead of time, and the other scores a request."""

from collections.abc import Sequence

import numpy as np
import onnxruntime

from dwellrank_model.bundle import Bundle
from dwellrank_model.features.catalogue import UNKNOWN, Catalogue, grown
from dwellrank_model.features.featurizer import Features

_ITEMS_AT_ONCE = 1024
_NO_ROWS = np.zeros(0, np.int64)


class Graph:
    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A request is too small to share between threads.
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def __call__(self, inputs: Features, outputs: Sequence[str]) -> list[np.ndarray]:
        """Inputs that the graph doesn't have are ignored."""
        results: list[np.ndarray] = self._session.run(outputs, {name: inputs[name] for name in self._inputs})
        return results


def item_inputs(catalogue: Catalogue, id_slots: np.ndarray, rows: np.ndarray) -> Features:
    tokens = catalogue.tokens.take(rows, 0).astype(np.int64)
    items = catalogue.current(rows)
    return {
        "slots": np.where(items < len(id_slots), id_slots.take(items, mode="clip"), 0),
        "tokens": np.where(tokens < catalogue.embedded, tokens, 0),
        "numbers": catalogue.numbers.take(rows, 0),
    }


class Scorer:
    def __init__(self, bundle: Bundle, catalogue: Catalogue) -> None:
        self._items, self._ranking = Graph(bundle.items_graph), Graph(bundle.ranking_graph)
        self._catalogue, self._id_slots = catalogue, bundle.id_slots
        self._lean = bundle.lean
        self._vectors = self._encode(np.arange(len(self._catalogue)))

    def refresh(self, rows: np.ndarray) -> None:
        """Encodes these changed rows. Any other new row has no attributes, and gets the unknown vector."""
        self._vectors = grown(self._vectors, len(self._catalogue), self._vectors[UNKNOWN])
        if len(rows):
            self._vectors[rows] = self._encode(rows)

    def inputs(self, features: Features) -> Features:
        """The features as a batch of one page, with the item vectors."""
        self.refresh(_NO_ROWS)
        return {name: array[None] for name, array in features.items()} | {"vectors": self._vectors}

    def chances(self, inputs: Features) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's chance of a click and of a purchase, leaning on the engine's order."""
        click, purchase = self.outputs(inputs, ["click", "purchase"])
        served = self._lean.apply(click, inputs["evidence"][0])
        return served, served * purchase / click.clip(1e-30)

    def outputs(self, inputs: Features, names: Sequence[str]) -> list[np.ndarray]:
        return [output[0] for output in self._ranking(inputs, names)]

    def _encode(self, rows: np.ndarray) -> np.ndarray:
        parts = np.split(rows, range(_ITEMS_AT_ONCE, len(rows), _ITEMS_AT_ONCE))
        inputs = (item_inputs(self._catalogue, self._id_slots, part) for part in parts)
        return np.concatenate([self._items(each, ["vectors"])[0] for each in inputs])
