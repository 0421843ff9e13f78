"""When to remind, and of what, learned from an episode's reward less a cost for each reminder."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from pydantic import NonNegativeFloat, PositiveInt

from agmr.interp.agent.scene import Scene
from agmr.interp.learning.trainers import Rollout
from agmr.interp.policies.learned.base import Learned
from agmr.interp.policies.remind import RECENT, MemoryAgent, RemindNever

_FLOOR = 1e-6  # of attention, so that its logarithm is finite


@dataclass(frozen=True, kw_only=True)
class RemindLearned(Learned, RemindNever):
    """At each step the options are silence, whose features are all 0, and each item of the notebook."""

    needs_training = False  # its network trains, and the library has nothing to learn
    batch: PositiveInt = 4
    cost: NonNegativeFloat = 0.02
    attends: bool = True

    def prior(self) -> Mapping[str, float]:
        """Untrained, it tries a reminder at about one step in four."""
        others = ("shared", "novel", "erred", "just said", *(("rise", "fade") if self.attends else ()))
        return {"speaks": -1.1} | dict.fromkeys(others, 0)

    @property
    def reads_attention(self) -> bool:
        return self.attends

    def charged(self, rollout: Rollout) -> Rollout:
        return replace(rollout, cost=self.cost * rollout.cost)

    def choose(self, agent: MemoryAgent, scene: Scene) -> str:
        attention, step = agent.attended(scene) if self.attends else {}, len(scene.steps)
        if not step or not (ids := list(agent.items())):
            return ""
        shared, novel = agent.shared_words(scene), agent.novelty(scene)
        histories = [[_FLOOR + value for value in attention.get(id_, [0])] for id_ in ids]
        columns: dict[str, Sequence[float]] = {
            "speaks": [1.0] * len(ids),
            "shared": [min(shared[id_], 2) for id_ in ids],
            "novel": [2 * novel] * len(ids),
            "erred": [float(scene.erred)] * len(ids),
            "just said": [1 / (step - agent.reminded.get(id_, -math.inf)) for id_ in ids],
            "rise": [math.log(now / median(earlier[-RECENT:] or [now])) / 2 for *earlier, now in histories],
            "fade": [math.log(history[-1] / max(history)) / 4 for history in histories],
        }
        rows = self.decider.network.rows({name: [0, *values] for name, values in columns.items()})
        return ["", *ids][self.decider.choose(rows)]
