"""The default reflector for trajectories. It needs no service and sees no answer key.

Its evidence is the environment's feedback and the agent's own later actions; when those are silent, the local model.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Message, Reflection, Segment
from agmr.interp.rollout import choose_action
from agmr.interp.trajectory import action_of, transfer


@dataclass(frozen=True)
class LocalReflector:
    model: Model | None = None

    def reflect(self, episode: Episode) -> Reflection:
        segments = episode.memory.segments
        accepted = [step.action for step in episode.steps if not step.rejected]
        used = [any(_calls_for(episode, segment, action) for action in accepted) for segment in segments]
        if episode.success:
            return Reflection(irrelevant=tuple(s.id for s, seen in zip(segments, used, strict=True) if not seen))
        step = _critical_step(episode)
        if step is None:
            return Reflection()
        due = _due(episode, step)
        wanted = _recovery(episode, step) or _untried(episode, step, due) or self._guess(episode, step)
        relevant = [s.id for s in segments if wanted and _calls_for(episode, s, wanted)]
        if not relevant and due is not None and not used[due]:
            relevant = [segments[due].id]  # it stands where the wanted step should, and never helped
        # A step beyond the last one that was followed may just not have had its turn.
        reached = max((row for row, seen in enumerate(used) if seen), default=-1)
        irrelevant = [s.id for row, s in enumerate(segments) if not used[row] and (row < reached or not action_of(s))]
        return Reflection(
            step,
            tuple(relevant),
            tuple(id_ for id_ in irrelevant if id_ not in relevant),
            wanted,
            "" if due is None else segments[due].id,
        )

    def _guess(self, episode: Episode, step: int) -> str:
        """The model's second thought, once it has seen how its action fared."""
        failed = episode.steps[step]
        options = [option for option in failed.options if option not in _tried(episode, step)]
        if self.model is None or not options:
            return ""
        hindsight = Message(
            "user", f"Observation: {failed.observation}\nThat was a mistake. What should you do instead?"
        )
        return choose_action(self.model, [*episode.messages[: failed.message + 1], hindsight], options)[1]


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.lower()), ""])


def _calls_for(episode: Episode, segment: Segment, action: str) -> bool:
    """Whether the segment, restated for this task, is that step or mentions it."""
    said = transfer(action_of(segment) or segment.text, episode.memory.task, episode.task.description)
    return _words(said) == _words(action) if action_of(segment) else _words(action) in _words(said)


def _advanced(episode: Episode, t: int) -> bool:
    return episode.steps[t].progress > (episode.steps[t - 1].progress if t else 0)


def _critical_step(episode: Episode) -> int | None:
    """The first refused action, or else the first after which the task never advanced again."""
    steps = range(len(episode.steps))
    stalled = max((t + 1 for t in steps if _advanced(episode, t)), default=0)
    return next((t for t in steps if episode.steps[t].rejected), stalled if stalled in steps else None)


def _due(episode: Episode, step: int) -> int | None:
    """The row of the memory's next step, after those that the agent had followed."""
    segments, row = episode.memory.segments, 0
    for done in episode.steps[:step]:
        row = next((r + 1 for r in range(row, len(segments)) if _calls_for(episode, segments[r], done.action)), row)
    return next((r for r in range(row, len(segments)) if action_of(segments[r])), None)


def _recovery(episode: Episode, step: int) -> str:
    """The action that did advance the task from the same state, if the agent found it."""
    t = next((t for t in range(step, len(episode.steps)) if not episode.steps[t].rejected), None)
    return episode.steps[t].action if t is not None and _advanced(episode, t) else ""


def _tried(episode: Episode, step: int) -> set[str]:
    return {later.action for later in episode.steps[step:] if later.rejected} | {episode.steps[step].action}


def _untried(episode: Episode, step: int, due: int | None) -> str:
    """The due step's action, unless the episode has already shown it to fail."""
    if due is None:
        return ""
    action = transfer(action_of(episode.memory.segments[due]), episode.memory.task, episode.task.description)
    return "" if action in _tried(episode, step) else action
