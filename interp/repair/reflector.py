"""The default reflector for trajectories. It needs no service and sees no answer key.

Its evidence is the environment's feedback and the agent's own later actions; when those are silent, the local model.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from agmr.interp.agent.rollout import choose_action
from agmr.interp.context.trajectory import Route, RouteFinder, action_of, transfer
from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Message, Reflection, Segment, Step


@dataclass(frozen=True)
class LocalReflector:
    """`hindsight` reads a failure that shows neither in refusals nor in progress, or returns None."""

    model: Model | None = None
    routes: RouteFinder = field(default=lambda _: ())
    hindsight: Callable[[Episode], Reflection | None] = field(default=lambda _: None)

    def reflect(self, episode: Episode) -> Reflection:
        segments = episode.memory.segments
        accepted = [step.action for step in episode.steps if not step.rejected]
        used = [any(_calls_for(episode, segment, action) for action in accepted) for segment in segments]
        if episode.success:
            return Reflection(irrelevant=tuple(s.id for s, seen in zip(segments, used, strict=True) if not seen))
        if found := self.hindsight(episode):
            return found
        step = _critical_step(episode)
        if step is None:
            return Reflection()
        due = _due(episode, step)
        if route := _lost_on(episode, step, self.routes(episode)):
            wanted = transfer(route.shortcut, episode.memory.task, episode.task.description)
            return Reflection(step, route.segments, (), wanted, route.segments[0])
        wanted = self._wanted(episode, step, due)
        failed, ahead = episode.steps[step], segments[_followed(episode, step) :]
        # An action that the environment does not know came from the segment that spells it.
        relevant = [s.id for s in (*ahead, *segments) if _unlisted(failed) and _calls_for(episode, s, failed.action)][
            :1
        ]
        relevant = relevant or [s.id for s in ahead if wanted and _calls_for(episode, s, wanted)]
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

    def _wanted(self, episode: Episode, step: int, due: int | None) -> str:
        failed = episode.steps[step]
        options = [option for option in failed.options if option not in _tried(episode, step)]
        # An action that the environment does not know is wanted in a form that it does, with the same object.
        restated = [o for o in options if o.split()[-1:] == failed.action.split()[-1:]] if _unlisted(failed) else []
        remembered = (_restated(episode, s) for s in episode.memory.segments[due:]) if due is not None else ()
        # A fatal action has no later step from which to learn the right one.
        # If the memory had that verb next, the object was wrong.
        verb, fatal = _verb(failed.action), failed.rejected and step == len(episode.steps) - 1
        meant = fatal and due is not None and _verb(action_of(episode.memory.segments[due])) == verb
        return (
            self._guess(episode, step, [option for option in options if meant and _verb(option) == verb])
            or self._guess(episode, step, restated)
            or _recovery(episode, step)
            or next((action for action in remembered if action in options), "")
            or self._guess(episode, step, options)
        )

    def _guess(self, episode: Episode, step: int, options: list[str]) -> str:
        """The model's second thought, once it has seen how its action fared."""
        failed = episode.steps[step]
        if self.model is None or not options:
            return ""
        hindsight = Message(
            "user", f"Observation: {failed.observation}\nThat was a mistake. What should you do instead?"
        )
        return choose_action(self.model, [*episode.messages[: failed.message + 1], hindsight], options)[1]


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.lower()), ""])


def _unlisted(step: Step) -> bool:
    return step.rejected and step.action not in step.options


def _restated(episode: Episode, segment: Segment) -> str:
    return transfer(action_of(segment) or segment.text, episode.memory.task, episode.task.description)


def _calls_for(episode: Episode, segment: Segment, action: str) -> bool:
    """Whether the segment, restated for this task, is that step or mentions it."""
    said = _restated(episode, segment)
    return _words(said) == _words(action) if action_of(segment) else _words(action) in _words(said)


def _advanced(episode: Episode, t: int) -> bool:
    return episode.steps[t].progress > (episode.steps[t - 1].progress if t else 0)


def _critical_step(episode: Episode) -> int | None:
    """A refused action, or else the first after which the task never advanced again.

    A slip, where the memory plainly had the right step next, yields to a later refusal that the memory can explain.
    """
    steps = range(len(episode.steps))
    refused = [t for t in steps if episode.steps[t].rejected]
    stalled = max((t + 1 for t in steps if _advanced(episode, t)), default=0)
    ranked = [*(t for t in refused if not _slip(episode, t)), *refused, stalled]
    return ranked[0] if ranked[0] in steps else None


def _lost_on(episode: Episode, step: int, routes: Sequence[Route]) -> Route | None:
    """The route that the agent was due to take, if it had not reached its end, or had and still wandered."""
    memory, done = episode.memory, [earlier.action for earlier in episode.steps[:step] if not earlier.rejected]
    verbs, taken = [_verb(action_of(segment)) for segment in memory.segments], set(map(_verb, done))
    for route in reversed(routes):
        first, last = memory.row(route.segments[0]), memory.row(route.segments[-1])
        if set([verb for verb in verbs[:first] if verb][-1:]) <= taken:  # the step that leads to it
            arrived = any(_calls_for(episode, memory.segments[last], action) for action in done)
            return route if not arrived or _verb(episode.steps[step].action) in verbs[first : last + 1] else None
    return None


def _verb(action: str) -> str:
    return action.partition(" ")[0]


def _slip(episode: Episode, step: int) -> bool:
    due, recovery = _due(episode, step), _recovery(episode, step)
    return due is not None and bool(recovery) and _calls_for(episode, episode.memory.segments[due], recovery)


def _followed(episode: Episode, step: int) -> int:
    """How far into the memory the agent had got. A refused leap ahead got it nowhere."""
    segments, row = episode.memory.segments, 0
    for done in (earlier for earlier in episode.steps[:step] if not earlier.rejected):
        row = next((r + 1 for r in range(row, len(segments)) if _calls_for(episode, segments[r], done.action)), row)
    return row


def _due(episode: Episode, step: int) -> int | None:
    """The row of the memory's next step."""
    segments = episode.memory.segments
    return next((row for row in range(_followed(episode, step), len(segments)) if action_of(segments[row])), None)


def _recovery(episode: Episode, step: int) -> str:
    """The action that did advance the task from the same state, if the agent found it."""
    t = next((t for t in range(step, len(episode.steps)) if not episode.steps[t].rejected), None)
    return episode.steps[t].action if t is not None and _advanced(episode, t) else ""


def _tried(episode: Episode, step: int) -> set[str]:
    return {later.action for later in episode.steps[step:] if later.rejected} | {episode.steps[step].action}
