"""What a memory's text says about some cases: which answer a segment gives, and how near it is to each situation."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from agmr.interp.context.trajectory import transfer
from agmr.interp.protocols import Embedder
from agmr.interp.records import Case, Floats

_SHARPNESS = 20.0  # of a softmax over cosines
_LONGEST = 240  # characters of a situation


def situation(case: Case) -> str:
    """The last thing that the agent was told before the step, as one short line."""
    line = " ".join(case.told.removeprefix("Task:").removeprefix("Observation:").split())
    return line if len(line) <= _LONGEST else f"{line[:_LONGEST].rpartition(' ')[0]} ..."


def restated(case: Case, action: str) -> str:
    """An action in the words of the memory's own task, if it has one."""
    episode = case.episode
    return transfer(action, episode.task.description, episode.memory.task) if episode.memory.task else action


class Wording:
    """The cases share one memory, and each has a wanted action."""

    def __init__(self, embedder: Embedder, cases: Sequence[Case]) -> None:
        self._embedder, self.cases, self.memory = embedder, cases, cases[0].episode.memory
        self.wanted = [restated(case, case.wanted or case.taken) for case in cases]
        self.taken = [restated(case, case.taken) for case in cases]
        offered = (restated(case, option) for case in cases for option in case.episode.steps[case.step].options)
        known = sorted(filter(None, {*self.wanted, *self.taken, *offered}), key=lambda answer: (-len(answer), answer))
        pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, known))})(?!\w)")
        # A rule gives its answer last; an earlier mention is part of its condition.
        self._matches = [next(reversed(list(pattern.finditer(s.text))), None) for s in self.memory.segments]
        self.answers = [match[0] if match else "" for match in self._matches]

    def with_answer(self, row: int, answer: str) -> str:
        text, match = self.memory.segments[row].text, self._matches[row]
        return f"{text[: match.start()]}{answer}{text[match.end() :]}" if match else text

    @cached_property
    def cosines(self) -> Floats:
        """Between each segment, less its answer, and each case's situation, as [segment, case]."""
        rows = range(len(self.answers))
        vectors = self._embedder.embed([*(self.with_answer(row, "") for row in rows), *map(situation, self.cases)])
        return np.nan_to_num(vectors[: len(rows)] @ vectors[len(rows) :].T)

    def nearness(self, axis: int) -> Floats:
        """The cosines as weights that sum to 1 over segments (axis 0) or over cases (axis 1)."""
        weights = np.exp(_SHARPNESS * (self.cosines - self.cosines.max(axis=axis, keepdims=True)))
        return np.asarray(weights / weights.sum(axis=axis, keepdims=True))

    def votes(self) -> list[dict[str, float]]:
        """For each segment, the share of each wanted answer among the cases near it."""
        wanted = np.array(self.wanted)
        return [{a: float(row[wanted == a].sum()) for a in dict.fromkeys(self.wanted)} for row in self.nearness(axis=1)]
