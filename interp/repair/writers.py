"""What the baselines write with: rules over the same evidence that our refiner has, or the same language model."""

import logging
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from agmr.interp.context.trajectory import from_episode, from_steps, transfer
from agmr.interp.endpoint.client import Endpoint, InvalidReplyError
from agmr.interp.protocols import Reflector
from agmr.interp.records import Episode, Memory, Segment
from agmr.interp.repair.descriptions import EXAMPLE, READER, describe, describe_memory
from agmr.interp.repair.rivals import with_note

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LocalWriter:
    reflector: Reflector

    def note(self, episode: Episode) -> str:
        found = self.reflector.reflect(episode)
        if found.step is None or not found.wanted:
            return ""
        taken = [step.action for step in episode.steps[: found.step] if not step.rejected]
        when = f"After {taken[-1]}" if taken else "First"
        note = f"Note: {when}, {found.wanted}. Do not {episode.steps[found.step].action} then."
        return transfer(note, episode.task.description, episode.memory.task)

    def curate(self, episode: Episode) -> Memory:
        """A task that was carried to its end leaves the steps that worked. Any other leaves a note."""
        if episode.success or (episode.steps and episode.steps[-1].progress >= 1):
            return from_episode(episode.memory.name, episode)
        return with_note(episode.memory, self.note(episode))

    def induce(self, trajectory: Memory) -> Memory:
        """The steps with their observations cut to a line. Values stay concrete: rules cannot tell which vary."""
        segments = (replace(s, observation=s.observation.partition("\n")[0]) for s in trajectory.segments)
        return replace(trajectory, segments=tuple(segments))


class _Lines(BaseModel):
    lines: list[str] = Field(min_length=1)


_NOTE = "You failed the episode. In one line, say what went wrong and what you will do differently next time."
_FORM = f"Write a step as a line `Action: ...`, which a line `Observation: ...` may follow. {READER}"
_CURATE = (
    "You keep a cheatsheet entry for this kind of task. The memory is the entry so far. Rewrite it in the light of the "
    f"episode: keep what worked, correct what did not, and add any lasting advice. {_FORM}"
)
_INDUCE = (
    "Turn this solved task into a reusable workflow. Drop steps that were not needed, and put names in braces in place "
    f"of values that would differ in another task. {_FORM}"
)


@dataclass(frozen=True)
class LLMWriter:
    endpoint: Endpoint

    def note(self, episode: Episode) -> str:
        example = ["I added salt, which was refused. After boiling the water I will add leaves."]
        lines = self._ask(_NOTE, EXAMPLE, example, describe(episode))
        return f"Note: {' '.join(lines)}" if lines else ""

    def curate(self, episode: Episode) -> Memory:
        example = ["Action: boil water", "Action: add leaves to pot 1", "Note: salt is refused."]
        return _rewritten(episode.memory, self._ask(_CURATE, EXAMPLE, example, describe(episode)))

    def induce(self, trajectory: Memory) -> Memory:
        solved = from_steps("", "Make tea in pot 1.", [("boil water", ""), ("add leaves to pot 1", "")])
        example = ["Action: boil water", "Action: add leaves to {pot}"]
        return _rewritten(trajectory, self._ask(_INDUCE, describe_memory(solved), example, describe_memory(trajectory)))

    def _ask(self, instructions: str, shown: str, answer: list[str], question: str) -> list[str]:
        try:
            reply = self.endpoint.ask(instructions, (shown, _Lines(lines=answer)), question)
        except InvalidReplyError as error:
            _log.warning("the memory stays as it was: %s", error)
            return []
        return [line.strip() for line in reply.lines if line.strip()]


def _rewritten(memory: Memory, lines: list[str]) -> Memory:
    segments = tuple(Segment(f"s{n}", line, source="written by a model") for n, line in enumerate(lines))
    return replace(memory, segments=segments or memory.segments)
