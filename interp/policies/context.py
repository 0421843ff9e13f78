"""What enters and leaves the prompt during an episode."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from pydantic import PositiveInt

from agmr.interp.agent.scene import Scene, Watcher
from agmr.interp.policies.entries import Entry
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Policy, as_segment
from agmr.interp.policies.read import top
from agmr.interp.records import Task


@dataclass(frozen=True)
class Recall(Policy):
    """After a refusal, search by words for an entry that is not in the prompt, at most `recalls` times.

    The query is what the environment said. If that finds nothing, it is the task and the actions on offer instead.
    """

    recalls: int = 2

    def watch(self, task: Task, library: Library) -> Watcher:
        recalled: list[Entry] = []

        def watcher(scene: Scene) -> Scene:
            if not scene.erred or len(recalled) >= self.recalls:
                return scene
            shown = {segment.id for segment in scene.memory.segments}
            unseen = np.array([entry.id not in shown for entry in library.active], bool)
            reformulated = re.sub(r"\d+", "", " ".join([task.description, *scene.options]))
            for query in (scene.steps[-1].observation, reformulated):
                if rows := top(library.bm25(query) * unseen, 1):
                    recalled.append(library.active[rows[0]])
                    return scene.told(as_segment(recalled[-1]), "You remember:\n")
            return scene

        return watcher


@dataclass(frozen=True)
class SummaryFirst(Policy):
    """A summary is read in place of its sources. At the first refusal, the newest of them follows in full."""

    def watch(self, task: Task, library: Library) -> Watcher:
        def watcher(scene: Scene) -> Scene:
            shown = [segment.id for segment in scene.memory.segments]
            for summary in (library.by_id[id_] for id_ in shown if scene.erred and id_ in library.by_id):
                detail = next((library.by_id[id_] for id_ in summary.sources[::-1] if id_ in library.by_id), None)
                if detail and detail.id not in shown:
                    scene = scene.told(as_segment(detail), "In detail:\n")
            return scene

        return watcher


@dataclass(frozen=True)
class Window(Policy):
    """Keep at least the last `turns` turns, and drop older ones once there are twice as many.

    Pinned are the first messages, whose first token is the attention sink, every turn that was refused, and every turn
    that holds a segment of memory. A cut makes the model read the rest again, which is why cuts are seldom.
    """

    needs_training = False
    turns: PositiveInt = 8

    def watch(self, task: Task, library: Library) -> Watcher:
        def watcher(scene: Scene) -> Scene:
            holders = {placement.message for placement in scene.placements}
            spans = pairwise([*(step.message for step in scene.steps), len(scene.messages)])
            loose = [
                turn
                for step, turn in zip(scene.steps, (range(*span) for span in spans), strict=True)
                if not step.rejected and not holders & set(turn) and turn.start not in scene.dropped
            ]
            if len(loose) < 2 * self.turns:
                return scene
            return replace(scene, dropped=(*scene.dropped, *(n for turn in loose[: -self.turns] for n in turn)))

        return watcher
