"""Decisions with known right actions, from an environment's training tasks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from agmr.interp.agent.rollout import opening
from agmr.interp.context.trajectory import replayed
from agmr.interp.errors import EnvError
from agmr.interp.protocols import Environment, Reflector
from agmr.interp.records import Case, Episode, Memory, Reflection, Task


def placed(env: Environment, episode: Episode, memory: Memory) -> Episode:
    """The episode as if the environment's agent had been given this memory."""
    system, placements = opening(env, memory)
    return replace(episode, memory=memory, messages=(system, *episode.messages[1:]), placements=placements)


def labelled_case(env: Environment, memory: Memory, task: Task, answer: str) -> Case:
    """The first step of a task whose answer is given. No model plays it."""
    feedback = env.reset(task)
    episode = replayed("", memory, task, [(answer, "")], feedback.observation)
    step = replace(episode.steps[0], options=feedback.options)
    return Case(placed(env, replace(episode, steps=(step,)), memory), 0, answer)


def episode_cases(episode: Episode, reflection: Reflection) -> list[Case]:
    """The critical step with its wanted action, and every step that advanced the task, which must stay as it is."""
    progress = [0.0, *(step.progress for step in episode.steps)]
    sound = [t for t, step in enumerate(episode.steps) if progress[t + 1] > progress[t] and not step.rejected]
    step = reflection.step
    known = step is not None and reflection.wanted and reflection.wanted != episode.steps[step].action
    critical = [Case(episode, step, reflection.wanted)] if known and step is not None else []
    return [*critical, *(Case(episode, t) for t in sound if t != step)]


@dataclass(frozen=True)
class LabelReflector:
    """Another reflector, but for the wanted action of a failed task: the label says that, where it may be seen."""

    reflector: Reflector
    answer: Callable[[Task], str]

    def reflect(self, episode: Episode) -> Reflection:
        found = self.reflector.reflect(episode)
        with suppress(EnvError):
            return found if episode.success else replace(found, step=0, wanted=self.answer(episode.task))
        return replace(found, wanted="")
