"""The edits that the search can try. Each kind chooses its segments by their worth, whichever ranker gave it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from agmr.interp.context.trajectory import ACTION, action_of
from agmr.interp.records import Edit, Floats
from agmr.interp.repair.wording import Wording, situation

Kind = Literal["correct", "prune", "move", "repeat", "guardrail", "add"]
_DOUBTED = 0.2  # a segment's answer is doubted if less than this share of the cases near it want it
_BULLET = re.compile(r"[-*+] ")


@dataclass(frozen=True)
class Proposal:
    """`rows` are the segments that the ranking chose. `quoted` are the cases whose situation the edits write down."""

    kind: Kind
    edits: tuple[Edit, ...]
    rows: tuple[int, ...] = ()
    quoted: tuple[int, ...] = ()


@dataclass(frozen=True)
class Proposer:
    """`worth` is asked for only when it is needed, since a ranking may cost passes of the model."""

    wording: Wording
    worth: Callable[[], Floats]

    def propose(self, kind: Kind, size: int, skip: int = 0) -> Proposal:
        """Edits of one kind to at most `size` segments, passing over the first `skip` candidates."""
        writers = {
            "correct": self._corrections, "prune": self._prunings, "move": self._moves, "repeat": self._repeats,
            "guardrail": self._guardrails, "add": self._additions,
        }  # fmt: skip
        parts = list(islice(writers[kind](size), skip, skip + size))
        edits = tuple(dict.fromkeys(edit for part in parts for edit in part.edits))
        return Proposal(kind, edits, sum((p.rows for p in parts), ()), sum((p.quoted for p in parts), ()))

    def _corrections(self, size: int) -> Iterator[Proposal]:
        """Give a doubted segment the answer that the cases near it want. In a trajectory, restate a step."""
        w, segments = self.wording, self.wording.memory.segments
        if w.memory.task:
            for case in self._failed()[:1]:
                for row in self._ranked(best=False):
                    if w.answers[row] == w.taken[case] or not action_of(segments[row]):
                        edit = Edit("correct", segments[row].id, f"{ACTION} {w.wanted[case]}", "")
                        yield Proposal("correct", (edit,), (row,))
            return
        votes = w.votes()
        doubted = [row for row, answer in enumerate(w.answers) if answer and votes[row].get(answer, 0) < _DOUBTED]
        # An answer that no case wants may only lack a case, so it is doubted only if the model wrongly gave it.
        doubted = [row for row in doubted if w.answers[row] in (*w.wanted, *w.taken)]
        for row in doubted if len(doubted) <= size else (row for row in self._ranked(best=False) if row in doubted):
            text = w.with_answer(row, max(votes[row], key=votes[row].__getitem__))
            yield Proposal("correct", (Edit("correct", segments[row].id, text),), (row,))

    def _prunings(self, size: int) -> Iterator[Proposal]:
        """A ranking holds only for a small change, so at most half of a wanted answer's segments go at once."""
        w = self.wording
        room = Counter({answer: count // 2 for answer, count in Counter(w.answers).items() if answer in w.wanted})
        for row in self._ranked(best=False)[:-1]:
            if w.answers[row] not in room or room[w.answers[row]] > 0:
                room.subtract(room.keys() & {w.answers[row]})
                yield Proposal("prune", (Edit("prune", w.memory.segments[row].id),), (row,))

    def _moves(self, size: int) -> Iterator[Proposal]:
        for repeat in self._repeats(size):
            prune = Edit("prune", self.wording.memory.segments[repeat.rows[0]].id)
            yield Proposal("move", (*repeat.edits, prune), repeat.rows)

    def _repeats(self, size: int) -> Iterator[Proposal]:
        """Say a segment again at the memory's end, which is nearest to the decision."""
        segments = self.wording.memory.segments
        for row in self._ranked(best=True):
            if row < len(segments) - 1:
                yield Proposal("repeat", (Edit("add", "", segments[row].text, segments[row].observation),), (row,))

    def _guardrails(self, size: int) -> Iterator[Proposal]:
        """Bound a harmful segment by the nearest case that went its way."""
        w = self.wording
        for row in self._ranked(best=False):
            segment = w.memory.segments[row]
            if misled := [case for case in self._failed() if w.answers[row] in ("", w.taken[case])]:
                case = max(misled, key=lambda case: w.cosines[row, case])
                if w.memory.task:
                    edit = Edit(
                        "guardrail", segment.id, f"Warning: do not {w.taken[case]}. Next, {w.wanted[case]}.", ""
                    )
                else:
                    edit = Edit("guardrail", segment.id, f"{segment.text} Exception: {self._lesson(case)}")
                yield Proposal("guardrail", (edit,), (row,), () if w.memory.task else (case,))

    def _additions(self, size: int) -> Iterator[Proposal]:
        """Write a failed case down. In a trajectory, the wanted step goes before the one that drew the agent on."""
        w, segments = self.wording, self.wording.memory.segments
        if w.memory.task:
            for case in self._failed()[:1]:
                for row in self._ranked(best=False):
                    yield Proposal("add", (Edit("add", segments[row].id, f"{ACTION} {w.wanted[case]}"),), (row,))
            return
        bullet = next((match[0] for segment in segments if (match := _BULLET.match(segment.text))), "")
        # First the answers whose segments are worth most, since the model has too little of those; one case of each.
        worth, failed = self.worth(), self._failed()
        need = {
            a: max((v for v, answer in zip(worth, w.answers, strict=True) if answer == a), default=math.inf)
            for a in w.wanted
        }
        turn = {case: [w.wanted[other] for other in failed[:n]].count(w.wanted[case]) for n, case in enumerate(failed)}
        for case in sorted(turn, key=lambda case: (turn[case], -need[w.wanted[case]])):
            edit = Edit("add", "", bullet + self._lesson(case))
            if all(segment.text != edit.text for segment in segments):
                yield Proposal("add", (edit,), (), (case,))

    def _lesson(self, case: int) -> str:
        """In the memory's own form, if that is `input -> answer`."""
        w = self.wording
        said, wanted = situation(w.cases[case]), w.wanted[case]
        arrows = 2 * sum(" -> " in segment.text for segment in w.memory.segments) > len(w.memory.segments)
        return f"{said} -> {wanted}" if arrows else f'When told "{said}", respond with: {wanted}'

    def _ranked(self, best: bool) -> Sequence[int]:
        placed = {placement.segment for case in self.wording.cases for placement in case.episode.placements}
        order = np.argsort(-self.worth() if best else self.worth(), kind="stable").tolist()
        return [row for row in order if self.wording.memory.segments[row].id in placed]

    def _failed(self) -> list[int]:
        return [
            n for n, case in enumerate(self.wording.cases) if case.wanted and case.episode.steps[case.step].rejected
        ]
