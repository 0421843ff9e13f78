"""A reader whose entries the model attends to as stored keys and values, beside its own context."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from agmr.interp.agent.scene import Scene, Watcher
from agmr.interp.errors import InputError
from agmr.interp.policies.entries import Entry
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Request
from agmr.interp.policies.read import Vector
from agmr.interp.protocols import KeyArchive
from agmr.interp.records import RETRIEVED, Task

_BEAM = 256  # candidates that a search keeps. At usearch's default of 64 it misses more of the nearest


@dataclass(frozen=True)
class KeyValues(Vector):
    """The nearest entries, from an HNSW index. Whatever is retrieved for an episode's start becomes external.

    An entry is encoded at its first use, and then kept in the `archive`, which changes no result.
    """

    archive: KeyArchive | None = field(default=None, repr=False, compare=False)

    def read(self, request: Request, library: Library, found: Sequence[Entry]) -> Sequence[Entry]:
        scores = np.zeros(len(library.active), np.float32)
        for index in _indexes(library, tuple(self.filters.items())):
            query = library.embedded(request.text)
            rows = index.search(query, min(self.k, len(index)), threads=1).keys
            scores[rows] = library.vectors[rows] @ query - self.min_cosine
        return [*found, *self._best(library, self.filters, scores)]

    def watch(self, task: Task, library: Library) -> Watcher:
        def watcher(scene: Scene) -> Scene:
            if not hasattr(scene.model, "keep_keys"):
                raise InputError(f"{scene.model.info.name} takes no stored keys: kv needs a model from load_model")
            scene.model.keep_keys(self.archive)
            retrieved = {segment.id for segment in scene.memory.segments if segment.source == RETRIEVED}
            placements = (replace(p, external=p.message == 0 and p.segment in retrieved) for p in scene.placements)
            return replace(scene, placements=tuple(placements))

        return watcher


@lru_cache(maxsize=2)
def _indexes(library: Library, filters: tuple[tuple[str, str], ...]) -> list[Any]:
    """One for each kind of entry that is searched. One thread builds it, so that it is the same in every run."""
    from usearch.index import Index

    indexes, allowed = [], library.matching(dict(filters))
    for kind in ("semantic", "episodic"):
        if len(rows := np.flatnonzero(allowed & library.matching({"kind": kind}))):
            indexes.append(Index(ndim=library.vectors.shape[1], metric="ip", dtype="f32", expansion_search=_BEAM))
            indexes[-1].add(rows, library.vectors[rows], threads=1)
    return indexes
