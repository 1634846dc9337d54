"""The words of contexts, profiles and queries, and the names of blocks and buttons, that a model knows."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from dwellrank_model.features.query import Query, parse
from dwellrank_model.features.schema import Schema
from dwellrank_model.log import Record
from dwellrank_sdk.wire import Payload

MIN_USERS = 5
"""A word that fewer users share is not kept, so that nothing in a bundle points to one person."""
MAX_WORDS = 20_000
MAX_NAMES = 16


class Circumstances(NamedTuple):
    """What a request says apart from its candidates."""

    now: int
    query: Query
    payload: Payload
    context: Record
    profile: Record

    @classmethod
    def of(cls, now: int, query: str, payload: Payload, context: Record, profile: Record) -> Circumstances:
        return cls(now, parse(query), payload, {**context, **payload.context}, profile)


@dataclass(frozen=True)
class Vocabulary:
    context: Schema
    profile: Schema
    words: list[str]
    blocks: list[str]
    buttons: list[str]

    @classmethod
    def fit(
        cls,
        requests: Sequence[tuple[str, Circumstances]],
        blocks: Iterable[tuple[str, str]],
        buttons: Iterable[tuple[str, str]],
        ignored: Collection[str],
    ) -> Self:
        """Takes pairs of a user and a request or a name of theirs, and the profile columns to leave out."""
        context = Schema.fit(request.context for _, request in requests)
        profile = Schema.fit((request.profile for _, request in requests), ignored)
        words = ((user, word) for user, request in requests for word in _words(request, context, profile))
        shared = _shared(words, MAX_WORDS), _shared(blocks, MAX_NAMES), _shared(buttons, MAX_NAMES)
        return cls(context, profile, *shared)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        context, profile = Schema.from_json(data["context"]), Schema.from_json(data["profile"])
        return cls(context, profile, data["words"], data["blocks"], data["buttons"])

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words, 1)}

    def encode(self, request: Circumstances) -> list[int]:
        """The request's known words, numbered from 1."""
        return list(filter(None, map(self._word_ids.get, _words(request, self.context, self.profile))))


def _words(request: Circumstances, context: Schema, profile: Schema) -> list[str]:
    date = time.gmtime(request.now // 1000)
    return [
        f"time.hour={date.tm_hour // 4 * 4}",
        f"time.weekday={date.tm_wday}",
        f"query={request.query.text}",
        *(f"context.{token}" for token in context.tokens(request.context)),
        *(f"profile.{token}" for token in profile.tokens(request.profile)),
    ]


def _shared(uses: Iterable[tuple[str, str]], most: int) -> list[str]:
    users = Counter(word for _, word in set(uses))
    commonest = sorted(users, key=lambda word: (-users[word], word))[:most]
    return sorted(word for word in commonest if users[word] >= MIN_USERS)
