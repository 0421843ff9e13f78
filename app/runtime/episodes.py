"""Play each episode once, and measure its C once, when something first needs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from agmr.cache.store import Store
from agmr.cache.unmeasured import action_ids, put_unmeasured
from agmr.interp.agent.rollout import Agent, OnStep, episode_key, rollout
from agmr.interp.agent.scene import Companion
from agmr.interp.agent.unmeasured import ActionIds, is_unmeasured, measured_later, unmeasured_rollout
from agmr.interp.errors import ClusterError
from agmr.interp.protocols import Environment
from agmr.interp.records import Analysis, Memory, Task

Work = Callable[[Agent, Environment], Any]


@dataclass(frozen=True)
class Episodes:
    """`do` has some work done with an agent and an environment, which may be a worker's."""

    store: Store
    do: Callable[[Work], Any]

    def play(
        self,
        key: str,
        task: Task,
        memory: Memory,
        measured: bool = True,
        companion: Companion | None = None,
        **how: Any,
    ) -> Analysis:
        """The episode, from the store if it has run before. It is stored before anything else happens to it."""
        if key in self.store:
            stored = self.measured(key) if measured else self.store.get(key)
            # The same content, by this name, and whatever a companion added to it.
            named = replace(memory, segments=memory.segments + stored.episode.memory.segments[len(memory.segments) :])
            return replace(stored, episode=replace(stored.episode, memory=named))
        if measured or companion:
            analysis, actions = self.do(partial(rollout, task=task, memory=memory, companion=companion, **how)), None
        else:
            analysis, actions = self.do(partial(unmeasured_rollout, task=task, memory=memory))
        if analysis.id != key:
            raise ClusterError(
                "a worker's model or environment differs from the others'. Give all nodes the same files."
            )
        if actions is None:
            self.store.put(analysis)
        else:
            put_unmeasured(self.store, analysis, actions)
        return cast(Analysis, analysis)

    def measured(self, key: str) -> Analysis:
        """A stored episode, with its C."""
        if is_unmeasured(analysis := self.store.get(key)):
            analysis = cast(Analysis, self.do(partial(_measure, analysis, action_ids(self.store, key))))
            self.store.put_steps(analysis)
        return analysis


def play(
    agent: Agent, env: Environment, store: Store, task: Task, memory: Memory, stepped: OnStep = lambda *_: None
) -> Analysis:
    """One episode outside any run."""
    episodes = Episodes(store, lambda work: work(agent, env))
    return episodes.play(episode_key(agent, env, task, memory), task, memory, stepped=stepped)


def _measure(analysis: Analysis, actions: ActionIds, agent: Agent, env: Environment) -> Analysis:
    return measured_later(agent.model, analysis, actions)
