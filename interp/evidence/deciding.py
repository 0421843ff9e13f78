"""Find the segment that decides a step, for a fraction of what it costs to remove every segment in turn."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from agmr.interp.context.actions import at_step
from agmr.interp.context.prompt import last_prompt
from agmr.interp.evidence.interventions import Removal
from agmr.interp.evidence.probes import WholeAction, leads
from agmr.interp.protocols import Steerable
from agmr.interp.records import Case, Floats

_PACKED = 4096  # tokens of actions whose keys and values are held at once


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
        self._action = len(self._whole.signs)
        self.first_cost = prompt.length + self._action * (1 + len(self._spans))
        self.costs = {row: prompt.length - span.stop + self._action for row, span in self._spans.items()}
        self.margin = float(leads(model, [self._whole])[0])

    def masked(self, report: Callable[[int, int], None] = lambda *_: None) -> Floats:
        """For each segment, if the action alone cannot attend to it. Only the action is read again. NaN if absent."""
        rows, size = list(self._spans), max(1, _PACKED // self._action)
        found = np.full(len(self._ids), np.nan, np.float32)
        for start in range(0, len(rows), size):
            report(start, len(rows))
            group = rows[start : start + size]
            found[group] = leads(self._model, [self._hiding(self._spans[row]) for row in group]) - self.margin
        return found

    def removed(self, row: int) -> float:
        """If the segment is cut from the prompt. What follows it is read again."""
        without = replace(self._case, episode=Removal([self._ids[row]]).shown(self._case.episode))
        # A call drops the keys and values that it does not use, so the whole prompt goes along, for one token's cost.
        prompt = WholeAction([replace(whole := self._whole.readings[0], picks=whole.picks[:1])], np.ones(1, np.float32))
        return float(leads(self._model, [WholeAction.of(self._model, without, "action"), prompt])[0]) - self.margin

    def _hiding(self, span: range) -> WholeAction:
        return replace(self._whole, readings=[replace(reading, hidden=span) for reading in self._whole.readings])
