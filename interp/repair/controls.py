"""Controls that ask whether C helps: the same refiner, shown something else in its place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.protocols import Refiner
from agmr.interp.records import Analysis, Edit, Finding, Floats, Reflection

_FLOOR = 1e-6  # no attention at all would read as out of reach


@dataclass(frozen=True)
class Blinded:
    refiner: Refiner
    substitute: Callable[[Analysis], Floats]

    def diagnose(self, analysis: Analysis, reflection: Reflection) -> Finding | None:
        return self.refiner.diagnose(self._shown(analysis), reflection)

    def propose(self, analysis: Analysis, finding: Finding, attempt: int) -> Sequence[Edit]:
        return self.refiner.propose(self._shown(analysis), finding, attempt)

    def _shown(self, analysis: Analysis) -> Analysis:
        return replace(analysis, utilization=replace(analysis.utilization, attention=self.substitute(analysis)))


def text_only(analysis: Analysis) -> Floats:
    """The best that the text tells of what a step used: each segment's BM25 score against the action."""
    texts, attention = [s.text for s in analysis.episode.memory.segments], analysis.utilization.attention
    overlap = np.zeros_like(attention)
    for t, step in enumerate(analysis.episode.steps):
        overlap[:, :, t] = bm25_scores(step.action, texts) + _FLOOR
    return overlap


def shuffled(analysis: Analysis) -> Floats:
    """C with its rows permuted, in the same way each time that this episode is shown."""
    attention = analysis.utilization.attention
    return attention[:, np.random.default_rng(list(analysis.id.encode())).permutation(attention.shape[1])]
