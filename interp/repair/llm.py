"""A reflector and a refiner that ask a language model. They are shown the episode and C, and nothing else."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel, Field

from agmr.interp.context.edits import apply_edits
from agmr.interp.endpoint.client import Endpoint, InvalidReplyError
from agmr.interp.evidence.thresholds import Thresholds
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.patterns import classify
from agmr.interp.records import Analysis, Edit, EditKind, Episode, Finding, Memory, Reflection

_log = logging.getLogger(__name__)
_SHOWN_CHARACTERS = 600


class _ReflectionReply(BaseModel):
    step: int | None
    wanted: str = ""
    relevant: list[str] = []
    irrelevant: list[str] = []
    before: str = ""


class _EditReply(BaseModel):
    kind: EditKind
    segment: str
    text: str = ""
    observation: str | None = None


class _EditsReply(BaseModel):
    edits: list[_EditReply] = Field(min_length=1)


_REFLECT = """You review an agent's episode and the memory that it was given.
step: the number of the step where it first went wrong, or null if it succeeded.
wanted: the action that it should have taken there, or "" if you cannot tell.
relevant: the ids of the segments that cover that step, rightly or wrongly; none if the memory lacks it.
irrelevant: the ids of the segments that are of no use for this task.
before: if the memory lacks the step, the id of the segment that it should precede."""
_EDIT = """You repair an agent's memory. Change as little as you can, and keep the memory's own names and style.
attended-but-wrong: "correct" or "clarify" the segment. missed: "highlight" it, by making it short and plain.
distracted: "highlight" the target and rewrite the distractor as a "guardrail". redundant: "compress" or "prune".
absent or unreachable: "add" a segment before the named one, or with the segment "" at the end.
text is the segment's whole new text; observation, if given, replaces what was seen after it."""
EXAMPLE = """Memory, for the task: Make tea in pot 1.
[s0] Action: boil water
[s1] Action: add salt to pot 1
Episode, for the task: Make tea in pot 4.
Step 0: boil water -> It boils.
Step 1: add salt to pot 4 -> Refused: there are no leaves.
Step 2: add leaves to pot 4 -> The tea brews.
Result: failure"""
_FINDING = (
    "Finding: attended-but-wrong. At step 1, s1 got 90% of the attention to memory, and the action was still wrong."
)


@dataclass(frozen=True)
class LLMReflector:
    endpoint: Endpoint

    def reflect(self, episode: Episode) -> Reflection:
        def check(reply: _ReflectionReply) -> None:
            if not episode.success and reply.step is not None and not 0 <= reply.step < len(episode.steps):
                raise ValueError(f"step must be from 0 to {len(episode.steps) - 1}")
            check_ids(episode.memory, [*reply.relevant, *reply.irrelevant, *filter(None, [reply.before])])

        example = _ReflectionReply(step=1, wanted="add leaves to pot 4", relevant=["s1"])
        try:
            reply = self.endpoint.ask(_REFLECT, (EXAMPLE, example), describe(episode), check)
        except InvalidReplyError as error:
            _log.warning("no reflection on %s: %s", episode.task.id, error)
            return Reflection()
        if episode.success:
            return Reflection(irrelevant=tuple(reply.irrelevant))
        return Reflection(reply.step, tuple(reply.relevant), tuple(reply.irrelevant), reply.wanted, reply.before)


@dataclass(frozen=True)
class LLMRefiner:
    """The pattern comes from the thresholds on C, which a model cannot read better; the model writes the edits."""

    endpoint: Endpoint
    thresholds: Thresholds = field(default_factory=Thresholds)
    _failed: list[str] = field(default_factory=list, init=False, repr=False)

    def diagnose(self, analysis: Analysis, reflection: Reflection) -> Finding | None:
        return classify(analysis, reflection, self.thresholds)

    def propose(self, analysis: Analysis, finding: Finding, attempt: int) -> list[Edit]:
        if finding.pattern == "inconclusive":
            return []
        del self._failed[attempt:]
        memory = analysis.episode.memory

        def check(reply: _EditsReply) -> None:
            if apply_edits(memory, _edits(reply)).version == memory.version:
                raise ValueError("these edits change nothing")
            if reply.model_dump_json() in self._failed:
                raise ValueError("these edits were already tried")

        lines = [
            describe(analysis.episode),
            _attention(analysis, finding),
            f"Finding: {finding.pattern}. {finding.explanation}",
        ]
        lines += [f"Wanted action: {finding.wanted}"] if finding.wanted else []
        lines += [f"Already tried, and the task still failed: {edits}" for edits in self._failed]
        example = _EditsReply(edits=[_EditReply(kind="correct", segment="s1", text="Action: add leaves to pot 1")])
        try:
            reply = self.endpoint.ask(_EDIT, (f"{EXAMPLE}\n{_FINDING}", example), "\n".join(lines), check)
        except InvalidReplyError as error:
            _log.warning("no edit for %s: %s", analysis.episode.task.id, error)
            return []
        self._failed.append(reply.model_dump_json())
        return _edits(reply)


def _edits(reply: _EditsReply) -> list[Edit]:
    return [Edit(**edit.model_dump()) for edit in reply.edits]


def check_ids(memory: Memory, ids: Iterable[str]) -> None:
    known = [segment.id for segment in memory.segments]
    if unknown := [id_ for id_ in ids if id_ not in known]:
        raise ValueError(f"{unknown[0]!r} is not a segment id; the ids are {', '.join(known)}")


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]} [...]"


def describe_memory(memory: Memory) -> str:
    lines = [f"[{s.id}] {s.text}" + (f" -> {_short(s.observation)}" if s.observation else "") for s in memory.segments]
    return "\n".join([f"Memory, for the task: {memory.task}", *lines])


def describe_steps(episode: Episode) -> list[str]:
    return [f"Step {t}: {step.action} -> {_short(step.observation)}" for t, step in enumerate(episode.steps)]


def describe(episode: Episode) -> str:
    opening = [describe_memory(episode.memory), f"Episode, for the task: {episode.task.description}"]
    return "\n".join([*opening, *describe_steps(episode), f"Result: {episode.outcome}"])


def _attention(analysis: Analysis, finding: Finding) -> str:
    share = np.nan_to_num(utilization_matrix(analysis.utilization, "share"))
    when, column = (
        ("on average", share.mean(axis=1))
        if finding.step is None
        else (f"at step {finding.step}", share[:, finding.step])
    )
    cells = (f"{s.id} {value:.0%}" for s, value in zip(analysis.episode.memory.segments, column, strict=True))
    return f"Attention {when}: {', '.join(cells)}"
