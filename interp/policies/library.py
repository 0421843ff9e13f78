"""Entries with their indexes, each of which is built at its first use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agmr.interp.agent.retrieval import WordIndex
from agmr.interp.errors import InputError
from agmr.interp.policies.entries import Entry
from agmr.interp.protocols import Embedder
from agmr.interp.records import Floats


class Library:
    """It never changes. Scores and masks have one value for each of the `active` entries."""

    def __init__(self, entries: Iterable[Entry] = (), embedder: Embedder | None = None) -> None:
        self.entries, self._embedder = tuple(entries), embedder
        self.active = [entry for entry in self.entries if not entry.archived]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the entries alone: an embedder is large, and an episode searches by words."""
        return Library, (self.entries,)

    @cached_property
    def by_id(self) -> dict[str, Entry]:
        return {entry.id: entry for entry in self.entries}

    @cached_property
    def clock(self) -> int:
        return 1 + max((entry.used for entry in self.entries), default=0)

    def having(self, entries: Iterable[Entry]) -> Library:
        return Library(entries, self._embedder)

    def cosines(self, text: str) -> Floats:
        return self.vectors @ self.embedded(text) if self.active else np.zeros(0, np.float32)

    def embedded(self, text: str) -> Floats:
        return np.asarray(self._embed([text])[0])

    def bm25(self, text: str) -> Floats:
        return self._words.scores(text)

    def matching(self, filters: Mapping[str, str]) -> NDArray[np.bool_]:
        """Exact matches on tags, and on `kind`."""
        mask = np.ones(len(self.active), bool)
        for pair in filters.items():
            tagged = np.zeros_like(mask)
            tagged[self._postings.get(pair, [])] = True
            mask &= tagged
        return mask

    def _embed(self, texts: list[str]) -> Floats:
        if self._embedder is None:
            raise InputError("this library has no embedder, so it can only be searched by words")
        return self._embedder.embed(texts)

    @cached_property
    def vectors(self) -> Floats:
        return self._embed([entry.key for entry in self.active])

    @cached_property
    def _words(self) -> WordIndex:
        return WordIndex([f"{entry.heading} {entry.text}" for entry in self.active])

    @cached_property
    def _postings(self) -> dict[tuple[str, str], NDArray[np.intp]]:
        rows = defaultdict(list)
        for row, entry in enumerate(self.active):
            for pair in (*entry.tags.items(), ("kind", entry.kind)):
                rows[pair].append(row)
        return {pair: np.array(tagged_rows) for pair, tagged_rows in rows.items()}
