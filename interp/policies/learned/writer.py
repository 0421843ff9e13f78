"""A writer that fills a budget, one entry at a time, with whatever a learned network values beside what is kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import PositiveInt

from agmr.interp.policies.endings import Endings
from agmr.interp.policies.entries import Entry
from agmr.interp.policies.learned.base import Learned, Practice
from agmr.interp.policies.library import Library
from agmr.interp.policies.manage import room_and_sizes, without
from agmr.interp.policies.read import top
from agmr.interp.records import Floats, Ints, Task

_DRAWN = 32  # entries that one decision compares: all of them would make a large library cubic
_READ = 6  # entries whose influence one training task measures


@dataclass(frozen=True, kw_only=True)
class EvictLearned(Learned):
    """Keep the active entries within `budget` tokens. Procedural ones always stay."""

    tasks_a_problem = 4  # one task reads too few of the entries to judge a library
    count_tokens: Callable[[str], int] = field(repr=False)
    budget: PositiveInt = 2000

    def prior(self) -> Mapping[str, float]:
        return {"nearest": 0, "peers": 0, "typical": 0, "size": 0}

    def manage(self, library: Library) -> Sequence[Entry]:
        room, sizes = room_and_sizes(library, self.budget, self.count_tokens)
        if sum(sizes.values()) <= room:
            return library.entries
        tokens = np.array([sizes.get(entry.id, self.budget + 1) for entry in library.active])
        kept, rng, decider = np.zeros(len(tokens), bool), np.random.default_rng(0), self.decider
        while len(fitting := np.flatnonzero(~kept & (tokens <= room))):
            drawn = rng.permutation(fitting)[:_DRAWN]
            row = drawn[decider.choose(self._features(library, drawn, np.flatnonzero(kept), tokens[drawn]))]
            kept[row], room = True, room - tokens[row]
        gone = [entry for entry, stays in zip(library.active, kept, strict=True) if entry.id in sizes and not stays]
        return without(library.entries, {id_ for entry in gone for id_ in (entry.id, *entry.sources)})

    def measure(self, practice: Practice, tasks: Sequence[Task]) -> Iterator[tuple[Floats, Floats]]:
        """The influence for each token of the entries nearest to a task, among those that this network would keep."""
        library, staying = practice.library, {entry.id for entry in self.manage(practice.library)}
        kept = np.array([entry.id in staying and entry.kind != "procedural" for entry in library.active])
        for task in tasks:
            if rows := top(kept * (2 + library.cosines(task.description)), _READ):
                entries = [library.active[row] for row in rows]
                tokens = np.array([self.count_tokens(entry.text) for entry in entries], np.float32).clip(1)
                features = self._features(library, np.array(rows), np.flatnonzero(kept), tokens)
                yield features, practice.influence(task, entries) / tokens

    def _features(self, library: Library, rows: Ints, kept: Ints, tokens: Ints | Floats) -> Floats:
        """How near each entry is to the others that are kept, how many end alike, and how typical of those it is."""
        endings, vectors, others = Endings.of(library), library.vectors[rows], rows[:, None] != kept
        group = endings.group[rows]
        columns = {
            "nearest": 4 * (others * (vectors @ library.vectors[kept].T)).max(axis=1, initial=0),
            "peers": np.log1p((others & (group[:, None] == endings.group[kept])).sum(axis=1)),
            "typical": 10 * ((vectors * endings.centres[group]).sum(axis=1) - 1),
            "size": np.log(tokens.clip(1) / tokens.clip(1).mean()),
        }
        return self.decider.network.rows(columns)
