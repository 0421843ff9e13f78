"""Measure a memory on some cases, within a budget of tokens. A journal keeps what was measured."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from statistics import fmean
from typing import Any

import numpy as np

from agmr.interp.context.trajectory import with_observation
from agmr.interp.evidence.ablation import regressed
from agmr.interp.evidence.probes import OptionChoice, Probe, WholeAction, credit, probe, read_probes, tokens_of
from agmr.interp.protocols import Ranker, Steerable
from agmr.interp.records import Case, Episode, Floats, Memory, digest
from agmr.interp.repair.gates import Attempt, Gate


class OutOfBudgetError(Exception):
    """Ends a search: the next measurement would cost more than is left."""


@dataclass
class Journal:
    """Measurements as JSON values, by a hash of all that decides them. `stored` measures only what a store lacks."""

    entries: dict[str, Any] = field(default_factory=dict)
    stored: Callable[[str, Callable[[], Any]], Any] = lambda _, measure: measure()

    def recall(self, key: str, measure: Callable[[], Any]) -> Any:
        if key not in self.entries:
            self.entries[key] = self.stored(key, measure)
        return self.entries[key]


@dataclass(frozen=True, eq=False)
class Measurement:
    """The cases under one memory. Each step now holds the model's choice, and is `rejected` if that is wrong."""

    memory: Memory
    cases: Sequence[Case]
    probes: Sequence[Probe]
    leads: Sequence[float]
    lengths: Sequence[int]  # each segment's tokens
    cost: int

    @property
    def tokens(self) -> int:
        return sum(self.lengths)

    def failures(self) -> list[int]:
        return [n for n, case in enumerate(self.cases) if case.episode.steps[case.step].rejected]

    def right(self) -> int:
        return len(self.cases) - len(self.failures())

    def credit(self, counted: Sequence[int]) -> float:
        return fmean(credit(self.probes[n], self.leads[n])[0] for n in counted) if counted else 0.0

    def changes(self, after: "Measurement", counted: Sequence[int]) -> tuple[list[int], list[int]]:
        """The cases that are fixed in `after`, and those that are broken there."""
        old, new = set(self.failures()), set(after.failures())
        alone = (n for n in counted if isinstance(self.probes[n], WholeAction))
        weakened = {n for n in alone if regressed(self.leads[n], after.leads[n])}
        return sorted((old - new) & {*counted}), sorted((new - old) & {*counted} | weakened)


class Checker:
    """Each measurement costs what it would read with an empty KV cache, so a resumed search spends as a whole one."""

    def __init__(
        self,
        model: Steerable,
        cases: Sequence[Case],
        place: Callable[[Episode, Memory], Episode],
        journal: Journal,
        part: object = "",
    ) -> None:
        self._model, self.cases, self._place, self._journal = model, cases, place, journal
        self._part = part  # tells some of a journal's cases from all of them
        self._probed = lru_cache(1)(self._probe)
        self.budget, self.spent = sys.maxsize, 0

    def left(self) -> int:
        return self.budget - self.spent

    def cost(self, memory: Memory) -> int:
        return tokens_of(self._probed(memory)[1])

    def lengths(self, memory: Memory) -> list[int]:
        return [len(ids) for ids in self._model.tokenizer.encode([with_observation(s) for s in memory.segments])]

    def check(self, memory: Memory) -> Measurement:
        (cases, probes), cost = self._probed(memory), self.cost(memory)
        self._spend(cost)

        def measure() -> list[tuple[float, str]]:
            pairs = zip(probes, read_probes(self._model, probes), strict=True)
            return [
                (probe.lead(picks), probe.chosen(picks) if isinstance(probe, OptionChoice) else "")
                for probe, picks in pairs
            ]

        found = self._journal.recall(digest("check", memory.version, *filter(None, [self._part])), measure)
        decided = [_decided(case, probe, *result) for case, probe, result in zip(cases, probes, found, strict=True)]
        return Measurement(memory, decided, probes, [lead for lead, _ in found], self.lengths(memory), cost)

    def rank(self, ranker: Ranker, check: Measurement, without: Collection[int]) -> Floats:
        self._spend(ranker.passes * check.cost)
        cases = [case for n, case in enumerate(check.cases) if n not in without] or check.cases
        key = digest("rank", type(ranker).__name__, check.memory.version, sorted(without))
        return np.array(self._journal.recall(key, lambda: ranker.rank(cases).tolist()), np.float32)

    def judged(self, gate: Gate, attempt: Attempt, case: int) -> tuple[bool, str]:
        """Whether a gate accepts the edits at one case, and why. What it has the model read is counted afterwards."""

        def measure() -> tuple[bool, str, int]:
            start, verdict = self._model.tokens_read, gate.judge(attempt)
            return verdict.accepted, verdict.explanation, self._model.tokens_read - start

        key = digest("gate", type(gate).__name__, attempt.edited.version, case)
        accepted, explanation, cost = self._journal.recall(key, measure)
        self.spent += cost
        return accepted, explanation

    def _probe(self, memory: Memory) -> tuple[list[Case], list[Probe]]:
        placed = {id(case.episode): case.episode for case in self.cases}
        placed = {key: self._place(episode, memory) for key, episode in placed.items()}
        cases = [replace(case, episode=placed[id(case.episode)]) for case in self.cases]
        return cases, [probe(self._model, case) for case in cases]

    def _spend(self, cost: int) -> None:
        if cost > self.left():
            raise OutOfBudgetError
        self.spent += cost


def _decided(case: Case, probe: Probe, lead: float, chosen: str) -> Case:
    steps, wanted = list(case.episode.steps), case.wanted or case.taken
    failed = isinstance(probe, OptionChoice) and lead <= 0
    steps[case.step] = replace(steps[case.step], action=(chosen or case.taken) if failed else wanted, rejected=failed)
    return Case(replace(case.episode, steps=tuple(steps)), case.step, wanted if isinstance(probe, OptionChoice) else "")
