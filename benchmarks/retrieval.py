"""How long a read takes from a large library, once the query is embedded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter

import numpy as np

from agmr.app.setup.policies import make_system
from agmr.app.setup.settings import OnProgress, quiet
from agmr.interp.policies.entries import Entry
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Request
from agmr.interp.records import Floats

_VOCABULARY, _WORDS, _DIMENSIONS, _FAMILIES = 20_000, 30, 384, 50


@dataclass(frozen=True)
class Read:
    """`found` is the share of queries that got the entry they were made from."""

    median_ms: float
    slowest_ms: float
    found: float


@dataclass(frozen=True)
class RetrievalReport:
    """`sorted_scan_ms` is the plain way: every cosine, and Python's sort. `index_seconds` builds all the indexes."""

    entries: int
    queries: int
    policies: dict[str, Read]
    sorted_scan_ms: float
    index_seconds: float


@dataclass(frozen=True)
class _Table:
    """An embedder that only looks up, so that no model's time is counted."""

    vectors: Floats
    rows: dict[str, int]

    def embed(self, texts: Sequence[str]) -> Floats:
        return self.vectors[[self.rows[text] for text in texts]]


def bench_retrieval(*, entries: int = 100_000, queries: int = 50, progress: OnProgress = quiet) -> RetrievalReport:
    """Synthetic entries: words of Zipf frequencies, and random vectors of the default embedder's size."""
    rng, frequencies = np.random.default_rng(0), 1 / np.arange(1, _VOCABULARY + 1)
    progress(0, 0, "Building the library")
    drawn = rng.choice(_VOCABULARY, (entries, _WORDS), p=frequencies / frequencies.sum())
    texts = [" ".join(f"w{word}" for word in row) for row in drawn.tolist()]
    vectors = rng.standard_normal((entries, _DIMENSIONS), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    made = [Entry(str(n), text, "episodic", tags={"family": str(n % _FAMILIES)}) for n, text in enumerate(texts)]
    library = Library(made, _Table(vectors, {text: n for n, text in enumerate(texts)}))
    asked = [made[n] for n in rng.choice(entries, queries)]
    start = perf_counter()
    make_system("hybrid", {}, {}).read(Request(texts[0]), library)
    indexed, reads = perf_counter() - start, {}
    for name in ("vector", "bm25", "hybrid"):
        # With no floor on the cosine, half of all entries are candidates.
        system, times, hits = make_system(name, {"min_cosine": 0}, {}), [], 0
        for entry in asked:
            start = perf_counter()
            hits += system.read(Request(entry.text, entry.tags), library) == [entry]
            times.append(1000 * (perf_counter() - start))
        reads[name] = Read(median(times), max(times), hits / queries)
    start = perf_counter()
    sorted(zip((vectors @ vectors[0]).tolist(), texts, strict=True))
    return RetrievalReport(entries, queries, reads, 1000 * (perf_counter() - start), indexed)
