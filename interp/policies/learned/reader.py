"""A reader in the manner of a memory network: two hops over the entries, and a learned attention over the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from agmr.interp.policies.endings import Endings
from agmr.interp.policies.entries import Entry
from agmr.interp.policies.learned.base import Learned, Practice
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Request
from agmr.interp.policies.read import top
from agmr.interp.records import Floats, Task

_KINDS = ("semantic", "episodic")
_SHARPNESS = 10  # near entries differ by about a tenth in cosine


@dataclass(frozen=True, kw_only=True)
class ReadLearned(Learned):
    """The `k` entries of each kind that the network weighs most, among `candidates` that a search found."""

    k: PositiveInt = 1
    candidates: PositiveInt = 12

    def prior(self) -> Mapping[str, float]:
        return {"cosine": 1, "bm25": 0, "support": 0, "like nearest": 0, "peers": 0, "centre": 0}

    def read(self, request: Request, library: Library, found: Sequence[Entry]) -> Sequence[Entry]:
        found, decider = list(found), self.decider
        for entries, rows in self._options(request, library):
            left = list(range(len(entries)))
            chosen = [left.pop(decider.choose(rows[left])) for _ in range(min(self.k, len(left)))]
            found += [entries[row] for row in reversed(chosen)]  # the best comes last, nearest to the task
        return found

    def measure(self, practice: Practice, tasks: Sequence[Task]) -> Iterator[tuple[Floats, Floats]]:
        for task in tasks:
            for entries, rows in self._options(Request.of(task), practice.library):
                yield rows, practice.influence(task, entries)

    def _options(self, request: Request, library: Library) -> Iterator[tuple[list[Entry], Floats]]:
        """Each kind's candidates, with their features.

        The first hop attends to the entries near the query. The second asks of each how much of that attention went
        to entries that end as it does, and how near the query is to all of those.
        """
        cosines, bm25, count = library.cosines(request.text), library.bm25(request.text), max(self.k, self.candidates)
        for kind in _KINDS:
            allowed = library.matching({"kind": kind})
            by_words, by_meaning = top(allowed * bm25, count // 4), top(allowed * (2 + cosines), count)
            if not (rows := list(dict.fromkeys([*by_words, *by_meaning]))[:count]):
                continue
            endings, near = Endings.of(library), _SHARPNESS * (cosines[rows] - cosines[rows].max())
            group, first_hop = endings.group[rows], np.exp(near) / np.exp(near).sum()
            alike, centres = group[:, None] == group, endings.centres[group] @ library.embedded(request.text)
            columns = {
                "cosine": near,
                "bm25": bm25[rows] / (bm25[rows].max() or 1),
                "support": alike @ first_hop,
                "like nearest": 1.0 * alike[near.argmax()],
                "peers": alike.mean(axis=1),
                "centre": _SHARPNESS * (centres - centres.max()),
            }
            yield [library.active[row] for row in rows], self.decider.network.rows(columns)
