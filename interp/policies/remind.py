"""A proactive memory agent (arXiv 2607.08716) beside an unchanged actor, with several ways to decide when it speaks.

Each time that it runs, it first updates its notebook, and then gives one short reminder or stays silent.
"""

from __future__ import annotations

import random
from dataclasses import dataclass, field, replace
from statistics import median

from pydantic import PositiveInt

from agmr.interp.agent.retrieval import bm25_scores, terms
from agmr.interp.agent.scene import Scene, Watcher
from agmr.interp.policies.keeper import Event, Keeper, Notebook, RuleKeeper
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Policy
from agmr.interp.records import REMINDER, Segment, Task

RECENT = 6  # steps that tell what attention to a constraint is when nothing calls for it


@dataclass(frozen=True)
class RemindNever(Policy):
    """It keeps its notebook, so that attention to each constraint is measured, and says nothing."""

    needs_training = False
    keeper: Keeper = field(default_factory=RuleKeeper)

    def watch(self, task: Task, library: Library) -> Watcher:
        return MemoryAgent(self, task)

    def runs(self, scene: Scene) -> bool:
        return True

    def choose(self, agent: MemoryAgent, scene: Scene) -> str:
        """The id of the item to remind the actor of, or nothing."""
        return ""


@dataclass(frozen=True)
class RemindAlways(RemindNever):
    def choose(self, agent: MemoryAgent, scene: Scene) -> str:
        return agent.most_fitting(scene)


@dataclass(frozen=True)
class RemindSchedule(RemindAlways):
    """The paper's: it runs every `interval` steps."""

    interval: PositiveInt = 5

    def runs(self, scene: Scene) -> bool:
        return len(scene.steps) % self.interval == 0


@dataclass(frozen=True)
class RemindRandom(RemindNever):
    """A control: at each step, with the probability `rate`."""

    rate: float = 0.1

    def choose(self, agent: MemoryAgent, scene: Scene) -> str:
        return agent.most_fitting(scene) if agent.rng.random() < self.rate else ""


@dataclass(frozen=True)
class RemindWords(RemindNever):
    """A control: when the last observation has a word of a constraint, which the observations just before it lacked."""

    def choose(self, agent: MemoryAgent, scene: Scene) -> str:
        shared = agent.shared_words(scene)
        return max(filter(shared.get, agent.constraints), key=shared.__getitem__, default="")


@dataclass(frozen=True)
class RemindAttention(RemindNever):
    """After a refusal, or when the heads reach for a constraint and find it faded.

    Attention to a constraint is near zero whenever nothing calls for it, so a low level alone says little. It has faded
    if it is under `fade` times its peak so far, and is reached for if it is over `rise` times its recent median.
    A refusal within `pause` steps of a reminder gets none: the reminder is a likely cause, and another would repeat it.
    """

    fade: float = 0.75
    rise: float = 5
    pause: int = RECENT

    def choose(self, agent: MemoryAgent, scene: Scene) -> str:
        reached = {
            id_: now
            for id_, (*earlier, now) in agent.attended(scene).items()
            if earlier and self.rise * median(earlier[-RECENT:]) < now < self.fade * max(earlier)
        }
        erred = scene.erred and all(len(scene.steps) - step > self.pause for step in agent.reminded.values())
        return max(reached, key=reached.__getitem__, default=agent.most_fitting(scene) if erred else "")


class MemoryAgent:
    """One episode's notebook, and what has been said from it."""

    def __init__(self, policy: RemindNever, task: Task) -> None:
        self._policy, self._notebook, self._read = policy, Notebook(), -1
        self._sources: dict[str, str] = {}
        self.reminded: dict[str, int] = {}
        self.rng, self._attention = random.Random(task.id), dict[str, list[float]]()

    def __call__(self, scene: Scene) -> Scene:
        if not self._policy.runs(scene):
            return scene
        scene = self._update(scene)
        id_, step = self._policy.choose(self, scene), len(scene.steps)
        if not id_ or not step:  # at the first step, all that it knows has just been said
            return scene
        self.reminded[id_] = step
        text = self.items()[id_].removeprefix("Rule: ")
        return scene.told(Segment(f"r{step}", f"Reminder: {text}", source=f"{REMINDER} of {id_}"))

    @property
    def constraints(self) -> dict[str, str]:
        return self._notebook.parts["knowledge"]

    def attended(self, scene: Scene) -> dict[str, list[float]]:
        """The heads' attention to each standing constraint, at every step so far. Call it once a step."""
        sources = {id_: source for id_, source in self._sources.items() if id_ in self.constraints}
        for id_, now in scene.attention(sources).items():
            self._attention.setdefault(id_, []).append(now)
        return {id_: self._attention[id_] for id_ in sources}

    def shared_words(self, scene: Scene) -> dict[str, int]:
        """How many of the last observation's new words each item has."""
        items, (_, new) = self.items(), self._news(scene)
        return {
            id_: len(new & set(item_terms)) for id_, item_terms in zip(items, terms(list(items.values())), strict=True)
        }

    def novelty(self, scene: Scene) -> float:
        """The share of the last observation's words that are new."""
        said, new = self._news(scene)
        return len(new) / max(len(said), 1)

    def most_fitting(self, scene: Scene) -> str:
        """The constraint nearest in words to the last observation, then the one unsaid for longest. Else, history."""
        items = self.constraints or self._notebook.parts["history"]
        scores = dict(zip(items, bm25_scores(scene.messages[-1].content, list(items.values())), strict=True))
        return max(items, key=lambda id_: (scores[id_], -self.reminded.get(id_, 0)), default="")

    def items(self) -> dict[str, str]:
        return self.constraints | self._notebook.parts["history"]

    def _news(self, scene: Scene) -> tuple[set[str], set[str]]:
        """The last observation's words but for numbers, and those among them that no recent one had."""
        opening = scene.messages[1].content
        for text in self.items().values():  # where a constraint was stated, its words called for nothing
            opening = opening.replace(text, "")
        *earlier, last = terms([opening, *(step.observation for step in scene.steps)][-1 - RECENT :])
        said = {word for word in last if not word.isdigit()}
        return said, said.difference(*earlier)

    def _update(self, scene: Scene) -> Scene:
        opening = [*(s.text for s in scene.memory.segments), scene.messages[1].content] if self._read < 0 else []
        news = (Event(step.observation, step.action, step.rejected) for step in scene.steps[max(self._read, 0) :])
        self._read = len(scene.steps)
        for update in self._policy.keeper.updates(self._notebook, [*map(Event, opening), *news]):
            id_ = self._notebook.apply(update)
            if update.part == "knowledge":
                note = f"step {self._read}: {update.operation} {id_} {update.text}".strip()
                scene = replace(scene, notes=(*scene.notes, f"the memory agent, at {note}"))
                if update.operation != "delete":
                    scene, source = scene.tracking(id_, update.text)
                    self._sources |= {id_: source} if source else {}
        return scene
