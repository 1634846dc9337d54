"""A log made ready for training: its pages on disk, and the shapes of the network that suits them."""

from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

import numpy as np
import torch

from dwellrank_model.errors import LogError, SettingError
from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.declaration import CANDIDATE, REQUEST, towers_of
from dwellrank_model.features.examination import Examination
from dwellrank_model.features.featurizer import Featurizer
from dwellrank_model.labels import BIASED_POSITIONS
from dwellrank_model.log import Log
from dwellrank_model.network.numbers import Bins
from dwellrank_model.network.towers import Batch, Shapes
from dwellrank_model.progress import Progress
from dwellrank_model.replay import PARTS, Replay
from dwellrank_model.scorer import item_inputs
from dwellrank_model.settings import DEVICE_TOWERS, TOWERS, Settings
from dwellrank_model.training import distributed
from dwellrank_model.training.factors import LearningCounts
from dwellrank_model.training.shards import Shard

MIN_PAGES = 20
MAX_EMBEDDED_IDS = 200_000
_SAMPLED_PAGES = 3000
_THIN_PAGES, _THIN_QUERY_PAGES = 1500, 3
_CHECKED_SHARE, _FEWEST_CHECKED, _MOST_CHECKED = 0.01, 150, 5000


class Samples:
    """Under `torchrun`, each process holds the pages of its own share of the users."""

    def __init__(self, log: Log, settings: Settings, until: int, folder: Path, progress: Progress) -> None:
        """Pages from `until` on are kept out of training."""
        distributed.limit_threads()
        self.until = until
        examination = Examination.fit(takewhile(lambda page: page.timestamp < until, log.pages()))
        self.counts = LearningCounts(_catalogue(log, settings), examination, until)
        replay = Replay(log, self.counts, folder, progress)
        self.counts.settle()
        self.catalogue = replay.catalogue
        times = np.sort(replay.times)
        times = times[times < until]
        if len(times) < MIN_PAGES:
            raise LogError(
                f"training needs at least {MIN_PAGES} result pages with impressions, and there are "
                f"{len(times)}: import impression events, or serve searches to an app that sends its feedback"
            )
        if len(set(distributed.gather((len(times), len(self.catalogue), self.catalogue.embedded)))) > 1:
            raise LogError("the processes read different logs; give them the same store and the same --until")
        checked = min(max(_CHECKED_SHARE * len(times), min(_FEWEST_CHECKED, len(times) / 10)), _MOST_CHECKED)
        self.checked_since = int(times[-round(checked)])
        fitted = times[times < self.checked_since] if times[0] < self.checked_since else times
        validation_since = int(fitted[-min(max(round(len(times) * settings.validation), 1), len(fitted))])
        self.vocabulary = replay.vocabulary(until, settings.ignored)
        featurize = Featurizer(self.catalogue, self.vocabulary, settings)
        self.inputs = featurize.names
        self._without_device = featurize(featurize.empty_request())
        self._from_device = {
            array: [
                place for place, name in enumerate(self.inputs[array]) if towers_of(name) & {*DEVICE_TOWERS}
            ]
            for array in (REQUEST, CANDIDATE)
        }
        self.names = self.inputs | {"item_numbers": [f"item.{n}" for n in self.catalogue.schema.quantiles]}
        self.shard = Shard(
            replay.pages(featurize, range(distributed.rank(), PARTS, distributed.count())), folder
        )
        self.training = self.shard.between(0, validation_since)
        self.validation = self.shard.between(validation_since, self.checked_since)
        """Training stops early on these pages. The stored network is then fitted to them too."""
        self.checked = self.shard.between(self.checked_since, until)
        """The newest pages, which no network is fitted to."""
        if not all(distributed.gather(len(self.training))):
            raise LogError("training needs pages from more times and users, so as to validate on the last")

        lines = self.shard.candidates
        past = self.is_past = np.repeat(self.shard.times < until, self.shard.sizes)
        if not any(distributed.gather(bool((lines["labels"]["clicked"] & past).any()))):
            raise LogError("no result was clicked, so nothing can be learned: a click needs its `request`")
        self.has_purchases = any(distributed.gather(bool((lines["labels"]["purchased"] & past).any())))
        shown = np.bincount(
            self.catalogue.current(lines["candidate_rows"][past]), minlength=len(self.counts.catalogue)
        )
        seen = np.sum(distributed.gather(shown), 0)
        often = np.argsort(-seen, kind="stable")[:MAX_EMBEDDED_IDS]
        often = often[seen[often] >= settings.min_id_count]
        self.id_slots = np.zeros(len(seen), np.int64)
        self.id_slots[often] = np.arange(1, len(often) + 1)
        self._values, self.coverage = distributed.gather(self._survey(self.shard.between(0, until)))[0]

    def usable(self, settings: Settings) -> Settings:
        """The settings without the towers that this log leaves empty."""
        return replace(settings, **{tower: False for tower in TOWERS if not self.coverage[tower]})  # type: ignore[arg-type]

    def shapes(self, settings: Settings) -> Shapes:
        towers = set(settings.towers)
        bins = {
            array: Bins.fit(self._values[array], [towers_of(name) <= towers for name in names], settings.bins)
            for array, names in self.names.items()
        }
        ids, words = int(self.id_slots.max()) + 1, len(self.vocabulary.words) + 1
        labels = self._values["labels"]
        click_rate = (labels["clicked"].sum() + 1) / (len(labels) + 2)
        slots = np.bincount(labels["slot"], minlength=BIASED_POSITIONS + 1)[1:]
        items = ids, self.catalogue.embedded, self.catalogue.column_fields
        return Shapes(*items, words, bins, click_rate, slots)

    def thinnest(self) -> np.ndarray:
        """The pages whose queries had been searched least. Where many are alike, the newest are taken."""
        pages = self.shard.between(0, self.checked_since)
        searched = self.shard.first_lines(pages)["evidence"]["query_pages"].clip(min=_THIN_QUERY_PAGES)
        thinnest: np.ndarray = pages[np.lexsort((-self.shard.times[pages], searched))[:_THIN_PAGES]]
        return thinnest

    def column(self, name: str, pages: np.ndarray) -> np.ndarray:
        """An input's value for each of the pages' candidates."""
        for array, names in self.inputs.items():
            if array == CANDIDATE and name in names:
                return np.array(self.shard.lines(pages)[array][:, names.index(name)])
            if name in names:  # Of a sequence, the newest behaviour's value is taken.
                values = self.shard.pages[array][pages][..., names.index(name)]
                return np.repeat(values.reshape(len(pages), -1)[:, 0], self.shard.sizes[pages])
        raise KeyError(name)

    def batch(self, pages: np.ndarray, device: torch.device, bare: int = 0) -> tuple[Batch, Batch]:
        """The pages, and the distinct items that their rows now index. The first `bare` have no payload."""
        arrays = self.shard.batch(pages)
        labels, _ = arrays.pop("labels"), arrays.pop("evidence")
        for array, columns in self._from_device.items():
            arrays[array][:bare, ..., columns] = self._without_device[array][..., columns]
        for tower in DEVICE_TOWERS:
            arrays[f"{tower}_rows"][:bare] = 0
        arrays |= {name: labels[name] for name in ("slot", "clicked", "purchased")}
        arrays["settled"] = labels["settled"] & self.has_purchases
        for tower in TOWERS:  # Padding that every page has is cut off.
            longest = max(1, np.count_nonzero(arrays[f"{tower}_rows"], -1).max())
            arrays[f"{tower}_rows"] = arrays[f"{tower}_rows"][..., :longest]
            arrays[f"{tower}_context"] = arrays[f"{tower}_context"][..., :longest, :]
        names = [name for name in arrays if name.endswith("_rows")]
        rows = np.unique(np.concatenate([[0], *(arrays[name].ravel() for name in names)]))
        arrays |= {name: rows.searchsorted(arrays[name]) for name in names}
        batch, items = (
            {name: torch.from_numpy(array.copy()).to(device) for name, array in part.items()}
            for part in (arrays, item_inputs(self.catalogue, self.id_slots, rows))
        )
        return batch, items

    def _survey(self, pages: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """The numbers of an even sample of pages, and how often each input has a value other than zero."""
        sample = self.shard.batch(pages[:: 1 + len(pages) // _SAMPLED_PAGES])
        shown = sample["shown"]
        present = {tower: sample[f"{tower}_rows"] > 0 for tower in TOWERS}
        values = {f"{tower}_context": sample[f"{tower}_context"][present[tower]] for tower in TOWERS} | {
            "labels": sample["labels"][shown],
            "request_numbers": sample["request_numbers"],
            "candidate_numbers": sample["candidate_numbers"][shown],
            "item_numbers": self.catalogue.numbers[sample["candidate_rows"][shown]],
        }
        coverage = {tower: float(present[tower].reshape(len(shown), -1).any(1).mean()) for tower in TOWERS}
        for key, names in self.names.items():
            said = ~np.isnan(values[key])
            for name, column, known in zip(names, values[key].T, said.T, strict=True):
                zero_counts = name.startswith(("item.", "context.", "profile.", "engine."))
                has_value = known & (zero_counts | (column != 0))
                coverage[name] = float(has_value.sum() / max(len(known), 1))
        return values, coverage


def _catalogue(log: Log, settings: Settings) -> Catalogue:
    if settings.ignored:
        columns = {name for record in chain(log.items, log.profiles.values()) for name in record}
        if unknown := settings.ignored - columns:
            raise SettingError(
                f"no item or profile has a column {min(unknown)!r}; there are {', '.join(sorted(columns))}"
            )
    catalogue = Catalogue.fit(log.items, settings.ignored)
    catalogue.new[catalogue.find(log.new_items)] = True
    return catalogue
