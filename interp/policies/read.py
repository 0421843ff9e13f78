"""What goes into the prompt as an episode starts: the `k` best episodic entries, and the `k` best semantic ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import PositiveInt

from agmr.interp.policies.entries import Entry
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Policy, Request
from agmr.interp.records import Floats

_FUSION_DEPTH, _FUSION_OFFSET = 50, 60  # the usual constants of reciprocal rank fusion


@dataclass(frozen=True)
class _Searching(Policy):
    """`filters` must match an entry's tags exactly."""

    k: PositiveInt = 1
    filters: Mapping[str, str] = field(default_factory=dict)

    def _best(self, library: Library, filters: Mapping[str, str], *rankings: Floats) -> list[Entry]:
        """Only a positive score counts. Several rankings are fused by reciprocal rank."""
        found, allowed = [], library.matching(filters)
        for kind in ("semantic", "episodic"):
            mask, fused = allowed & library.matching({"kind": kind}), dict[int, float]()
            for scores in rankings:
                for rank, row in enumerate(top(np.where(mask, scores, 0), max(self.k, _FUSION_DEPTH))):
                    fused[row] = fused.get(row, 0) + 1 / (_FUSION_OFFSET + rank)
            # The best comes last, nearest to the task.
            found += [library.active[row] for row in sorted(fused, key=lambda row: -fused[row])[: self.k]][::-1]
        return found


@dataclass(frozen=True)
class Vector(_Searching):
    """By the cosine of the embeddings."""

    min_cosine: float = 0.25

    def read(self, request: Request, library: Library, found: Sequence[Entry]) -> Sequence[Entry]:
        return [*found, *self._best(library, self.filters, library.cosines(request.text) - self.min_cosine)]


@dataclass(frozen=True)
class BM25(_Searching):
    def read(self, request: Request, library: Library, found: Sequence[Entry]) -> Sequence[Entry]:
        return [*found, *self._best(library, self.filters, library.bm25(request.text))]


@dataclass(frozen=True)
class Hybrid(Vector):
    """Both rankings, fused. If some episodes match the request's own filters, such as its family, no others count."""

    def read(self, request: Request, library: Library, found: Sequence[Entry]) -> Sequence[Entry]:
        episodic = library.matching({"kind": "episodic"})
        akin = episodic & library.matching(request.filters)
        allowed = ~episodic | (akin if akin.any() else episodic)
        rankings = (library.cosines(request.text) - self.min_cosine, library.bm25(request.text))
        return [*found, *self._best(library, self.filters, *(np.where(allowed, scores, 0) for scores in rankings))]


def top(scores: Floats, count: int) -> list[int]:
    """The rows of the highest positive scores, best first. A tie goes to the newer row."""
    rows = np.flatnonzero(scores > 0)
    if len(rows) > count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return [int(row) for row in rows[np.argsort(scores[rows], kind="stable")][::-1][:count]]
