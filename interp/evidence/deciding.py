"""Find the segment that decides a step, for a fraction of what it costs to remove every segment in turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agmr.interp.context.actions import at_step
from agmr.interp.context.prompt import last_prompt
from agmr.interp.evidence.interventions import Removal
from agmr.interp.evidence.probes import WholeAction, leads
from agmr.interp.protocols import Steerable
from agmr.interp.records import Case, Floats

DECIDES = 1.0  # nats: a segment decides a step if removing it does this much more than removing any other
_OF_THE_SWEEP = 0.25  # the share of a full sweep's tokens that a search may read
_CHEAP = 1024  # tokens of removals that it may always read, so that a short prompt gets the full sweep
_PACKED = 4096  # tokens of actions whose keys and values are held at once
_READINGS = 4  # of the action, besides the masks: one for the margin, and three for the influence


@dataclass(frozen=True)
class Costs:
    """In tokens. A sweep reads the `prompt`, and then what follows each segment: `removals` has that by row."""

    prompt: int
    action: int
    removals: Mapping[int, int]

    @property
    def sweep(self) -> int:
        return self.prompt + self.action + sum(self.removals.values())

    @property
    def masks(self) -> int:
        """All that is read before the first removal."""
        return self.prompt + self.action * (_READINGS + len(self.removals))


def removals(masked: Floats, remove: Callable[[int], float], costs: Costs, named: Sequence[int] = ()) -> Floats:
    """Remove the segments whose masks did most, one at a time, while the budget lasts. The others get NaN.

    Here and in `decider`, a figure is higher the more the segment works for the action taken.
    """
    found, left = np.full_like(masked, np.nan), max(_OF_THE_SWEEP * costs.sweep - costs.masks, _CHEAP)
    for rank, row in enumerate(sorted(costs.removals, key=lambda row: -masked[row])):
        if rank < 2 or row in named or costs.removals[row] <= left:
            found[row], left = remove(row), left - costs.removals[row]
    return found


def decider(masked: Floats, removed: Floats) -> int | None:
    """The row whose removal leads by DECIDES, if one does. A segment that was not removed counts by its mask."""
    best, known = int(np.nanargmax(removed)), np.where(np.isnan(removed), masked, removed)
    return best if removed[best] - np.nanmax([0, *np.delete(known, best)]) >= DECIDES else None


class StepExperiments:
    """Changes of one step's margin. All of them share the KV cache of its prompt."""

    def __init__(self, model: Steerable, case: Case) -> None:
        self._model, self._case, self._whole = model, case, WholeAction.of(model, case, "action")
        prompt, self._ids = (
            last_prompt(model, at_step(case.episode, case.step)),
            [s.id for s in case.episode.memory.segments],
        )
        spans = dict(zip(prompt.segments, prompt.memory, strict=True))
        self._spans = {row: spans[id_] for row, id_ in enumerate(self._ids) if spans.get(id_)}
        action = len(self._whole.signs)
        self.costs = Costs(
            prompt.length, action, {row: prompt.length - s.stop + action for row, s in self._spans.items()}
        )
        self.margin = float(leads(model, [self._whole])[0])

    def masked(self) -> Floats:
        """For each segment, if the action alone cannot attend to it. Only the action is read again. NaN if absent."""
        rows, size = list(self._spans), max(1, _PACKED // self.costs.action)
        found = np.full(len(self._ids), np.nan, np.float32)
        for start in range(0, len(rows), size):
            group = rows[start : start + size]
            found[group] = leads(self._model, [self._hiding(self._spans[row]) for row in group]) - self.margin
        return found

    def removed(self, row: int) -> float:
        """If the segment is cut from the prompt. What follows it is read again."""
        without = replace(self._case, episode=Removal([self._ids[row]]).shown(self._case.episode))
        # A call drops the keys and values that it does not use, so the whole prompt goes along, for one token's cost.
        prompt = WholeAction([replace(whole := self._whole.readings[0], picks=whole.picks[:1])], np.ones(1, np.float32))
        return float(leads(self._model, [WholeAction.of(self._model, without, "action"), prompt])[0]) - self.margin

    def boosted(self, row: int, bias: float) -> float:
        """If every position adds the bias to its attention scores for the segment."""
        probe, biases = WholeAction.of(self._model, self._case), [bias * (n == row) for n in range(len(self._ids))]
        return probe.lead(np.concatenate(self._model.score(probe.readings, biases))) - self.margin

    def _hiding(self, span: range) -> WholeAction:
        return replace(self._whole, readings=[replace(reading, hidden=span) for reading in self._whole.readings])
