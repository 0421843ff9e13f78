"""Frozen records: Episode -> Utilization -> Finding -> Edit -> Verdict."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from agmr.interp.errors import InputError

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Head = tuple[int, int]
Query = Literal["action", "last"]
Reach = Literal["all", "action"]  # whose attention a segment's bias acts on: every position's, or the action's
Steering = tuple[tuple[str, float | None], ...]
Scale = Literal["raw", "per-token", "share"]
Split = Literal["train", "dev", "test"]
Role = Literal["system", "user", "assistant", "tool"]
Pattern = Literal[
    "attended-but-wrong", "missed", "distracted", "redundant", "absent", "unreachable", "inconclusive",
    "decay", "dilution", "blindness", "similar-but-useless", "summary-drift",
]  # fmt: skip
EditKind = Literal["correct", "clarify", "highlight", "guardrail", "compress", "prune", "add"]
AblationMethod = Literal["mask", "remove"]
Confirmation = Literal["confirmed", "contradicted", "not run"]
Evidence = Literal["re-run", "resampled", "replayed", "unverified"]
FindingEvidence = Literal["attention", "experiment", "resampled"]  # from the weakest to the strongest
HeadMethod = Literal["paper", "copy", "qr", "fitted"]

REGIONS = ("sink", "instructions", "memory", "history")
RETRIEVED, REMINDER = "retrieved", "reminder"  # how a segment came into the prompt, as the start of its source
ADDED = "added by an edit"  # the source of such a segment
LOADED = "loaded-"  # starts the revision of a model that the user loaded, which is a fingerprint of its weights
REPLAY = "replay"  # the origin of a log that was read again under an edited memory


def digest(*parts: object) -> str:
    """A short, stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def slug(text: str, fallback: str) -> str:
    """A short ASCII name that a store accepts as part of a memory's."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:60] or fallback


def outcome_of(reward: float | None) -> str:
    return "unknown" if reward is None else "success" if reward >= 1 else "failure"


@dataclass(frozen=True)
class Segment:
    """One piece of a memory. `text` is scored; `observation` follows it in the prompt unscored.

    `details` is JSON that a library keeps of an entry. No prompt has it.
    """

    id: str
    text: str
    observation: str = ""
    source: str = ""
    heading: str = ""
    details: str = ""


@dataclass(frozen=True)
class Memory:
    """An immutable memory. `task` describes what it is for, and is what retrieval compares."""

    name: str
    task: str
    segments: tuple[Segment, ...]

    @property
    def version(self) -> str:
        """A hash of the content. Two memories that read the same share it, whatever their names."""
        return digest(self.task, [(s.id, s.text, s.observation, *filter(None, [s.details])) for s in self.segments])

    def row(self, segment_id: str) -> int:
        """The segment's row in C."""
        return [s.id for s in self.segments].index(segment_id)


@dataclass(frozen=True)
class Task:
    id: str
    description: str
    family: str = ""


@dataclass(frozen=True)
class Feedback:
    """What an environment says after a reset or an action.

    `progress` is how much of the task is done so far, and `reward` what the episode is worth if it ends now, both
    from 0 to 1; a reward of 1 is a success. `rejected` marks an action that the environment refused or penalised.
    `options` are the valid actions; set `options_complete` to False if it accepts others too.
    """

    observation: str
    reward: float = 0.0
    done: bool = False
    progress: float = 0.0
    rejected: bool = False
    options: tuple[str, ...] = ()
    options_complete: bool = True


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    id: str = ""


@dataclass(frozen=True)
class Message:
    role: Role
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    name: str = ""


@dataclass(frozen=True)
class Placement:
    """Where a segment stands in a message: its text is `start:end`, and its observation runs on to `tail`.

    An `external` segment is not read there: the model attends to its stored keys and values. A `reworded` one stands
    there in an earlier wording than its file has now.
    """

    segment: str
    message: int
    start: int
    end: int
    tail: int
    external: bool = field(default=False, kw_only=True)
    reworded: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Step:
    """One assistant turn, and what came back.

    `options` are the actions that the environment listed before it; `dropped` the messages that the agent had lost by
    then. A step that is read shortened has an `excerpt`: each message that stays, with its tokens, or 0 for all.
    """

    message: int
    action: str
    observation: str = ""
    rejected: bool = False
    progress: float = 0.0
    options: tuple[str, ...] = ()
    dropped: tuple[int, ...] = ()
    excerpt: tuple[tuple[int, int], ...] = field(default=(), kw_only=True)

    @property
    def shortened(self) -> bool:
        return bool(self.excerpt)


@dataclass(frozen=True)
class Episode:
    """A rollout or an imported log. `origin` names the environment or the file; `agent` the model that acted.

    A replay is `made_from` the stored episode whose actions it has. `folder` is the working folder as the log wrote it,
    and `started` the ISO time of the log's first row. Each is empty if the log does not record it. `window` is the
    tokens to which the user had a log's prompts cut, if any needed that.
    """

    task: Task
    memory: Memory
    messages: tuple[Message, ...]
    placements: tuple[Placement, ...]
    steps: tuple[Step, ...]
    reward: float | None = None
    origin: str = ""
    agent: str = ""
    tools: str = ""
    notes: tuple[str, ...] = ()
    memory_file: str = ""
    made_from: str = ""
    folder: str = ""
    started: str = ""
    window: int = field(default=0, kw_only=True)

    @property
    def success(self) -> bool | None:
        return None if self.reward is None else self.reward >= 1

    @property
    def outcome(self) -> str:
        return outcome_of(self.reward)

    @property
    def reminders(self) -> int:
        return sum(segment.source.startswith(REMINDER) for segment in self.memory.segments)

    @property
    def external(self) -> list[str]:
        """The segments that the model had as stored keys and values."""
        return [placement.segment for placement in self.placements if placement.external]

    @property
    def identity(self) -> dict[str, object]:
        """What keys hash. Fields that stored keys lack are left out, or count only where they are set."""
        unset = ("external", False), ("reworded", False), ("excerpt", ()), ("window", 0)
        plain = asdict(self, dict_factory=lambda pairs: dict(pair for pair in pairs if pair not in unset))
        return {name: value for name, value in plain.items() if name not in ("made_from", "folder", "started")}

    def read_again(self, source: str, note: str) -> Episode:
        """The actions of the stored episode `source`, as a replay. It has no reward, since nobody acted in it."""
        return replace(self, origin=REPLAY, reward=None, notes=(*self.notes, note), made_from=self.made_from or source)

    def step(self, number: int) -> Step:
        """The step that a user named."""
        if not 0 <= number < len(self.steps):
            raise InputError(f"{self.task.id} has no step {number}: its steps are 0 to {len(self.steps) - 1}")
        return self.steps[number]


@dataclass(frozen=True, eq=False)
class Case:
    """One decision: a step of an episode, with the action that was `wanted` there if that is known."""

    episode: Episode
    step: int
    wanted: str = ""

    @property
    def taken(self) -> str:
        return self.episode.steps[self.step].action

    @property
    def told(self) -> str:
        """What the user or a tool last said before the step."""
        earlier = reversed(self.episode.messages[: self.episode.steps[self.step].message])
        return next((message.content for message in earlier if message.role in ("user", "tool")), "")


@dataclass(frozen=True)
class Reading:
    """Token ids for a model to read, and the (position, token) pairs whose log p(token | ids[:position]) is wanted.

    `spans` holds each segment's scored tokens. A segment's bias acts on the attention of positions from `reach` on,
    and those positions cannot attend to the `hidden` ones.
    """

    ids: Sequence[int]
    picks: Sequence[tuple[int, int]]
    spans: Sequence[range] = ()
    reach: int = 0
    hidden: range = range(0)


@dataclass(frozen=True)
class ModelInfo:
    """`template` is JSON: the arguments of the chat template, if it takes any, such as its date."""

    name: str
    revision: str
    dtype: str
    layers: int
    heads: int
    context: int
    template: str = ""
    attention_layers: tuple[int, ...] = ()  # of a hybrid model, whose other layers have no heads
    short_context: int = 0  # where LongRoPE changes its frequencies

    @property
    def identity(self) -> dict[str, object]:
        """What keys hash. A field at its default is left out, so that adding one changes no stored key."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}


@dataclass(frozen=True, eq=False)
class Utilization:
    """The attention of some heads to a memory. C derives from it, so heads and scale can change without a model."""

    heads: tuple[Head, ...]
    query: Query
    attention: Floats  # [head, segment, step], summed over the segment's scored tokens
    token_attention: Floats  # [head, memory token, step]
    split: Floats  # [head, region, step], in the order of REGIONS
    prompt_tokens: Ints  # [step]: n_t
    arrival: Ints  # [segment]: the first step whose prompt holds it
    token_segment: Ints  # [memory token]: its segment's row
    tokens: tuple[str, ...]  # [memory token]: its text
    memory_tokens: int  # scored tokens and observations

    @property
    def segment_tokens(self) -> Ints:
        return np.bincount(self.token_segment, minlength=self.attention.shape[1])


@dataclass(frozen=True)
class Control:
    """Retrieval accuracy on `questions` new pairs: intact, with the top `k` heads zeroed, and with `k` random ones."""

    k: int
    questions: int
    intact: float
    top: float
    random: tuple[float, ...]  # one for each draw


@dataclass(frozen=True, eq=False)
class HeadScores:
    scores: Floats  # [layer, head]
    resamples: Floats  # [resample, layer, head]: the scores again, on bootstrap resamples of the pairs
    model: ModelInfo
    method: HeadMethod | Literal["imported"]
    query: Query
    supervision: str
    pairs: int
    controls: tuple[Control, ...] = ()

    def top(self, k: int = 5) -> tuple[Head, ...]:
        """The set H."""
        order = np.argsort(-self.scores, axis=None, kind="stable")[:k]
        return tuple(divmod(int(i), self.scores.shape[1]) for i in order)

    def stability(self, k: int = 5) -> Floats:
        """For each [layer, head], the share of resamples that have it among their top k. NaN without resamples."""
        if not len(self.resamples):
            return np.full_like(self.scores, np.nan)
        order = np.argsort(-self.resamples.reshape(len(self.resamples), -1), axis=1, kind="stable")
        counts = np.bincount(order[:, :k].ravel(), minlength=self.scores.size)
        return (counts / len(order)).reshape(self.scores.shape).astype(np.float32)


@dataclass(frozen=True)
class Reflection:
    """A reading of an episode's text, made without C.

    After a failure: the critical `step`, the action `wanted` there if it can be told, the segments `relevant` to that
    step, and those `irrelevant` to the whole task. `before` is the segment that a missing one should precede.
    After a success, `irrelevant` holds the candidates for pruning.
    """

    step: int | None = None
    relevant: tuple[str, ...] = ()
    irrelevant: tuple[str, ...] = ()
    wanted: str = ""
    before: str = ""


@dataclass(frozen=True)
class Finding:
    """A pattern and its evidence. `segments` starts with the faulty one; a distractor's target comes second.

    `rule` is the segment that the step is known to break, by a judge's word or the user's. The `evidence` is the heads'
    attention, an experiment on the model that measured it, or samples from the user's model. The last two are `tested`.
    """

    pattern: Pattern
    step: int | None
    segments: tuple[str, ...]
    explanation: str
    wanted: str = ""
    before: str = ""
    ablation: Confirmation = "not run"
    ablation_explanation: str = ""
    tested: bool = field(default=False, init=False)
    evidence: FindingEvidence = field(default="attention", kw_only=True)
    rule: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "tested", self.evidence != "attention")


@dataclass(frozen=True)
class Edit:
    """A change to one segment. An `add` goes before `segment`, or last if that is empty.

    An `observation` of None keeps the segment's own.
    """

    kind: EditKind
    segment: str
    text: str = ""
    observation: str | None = None


@dataclass(frozen=True, eq=False)
class Ablation:
    """The fall in each action's log-probability without each segment, in nats. A cell that was not run is NaN."""

    method: AblationMethod
    drops: Floats  # [segment, step]
    log_probs: Floats  # [step]: with the whole memory


@dataclass(frozen=True, eq=False)
class Influence:
    """d margin / d bias for each segment and step. A cell that was not run is NaN."""

    reach: Reach
    values: Floats  # [segment, step]
    margins: Floats  # [step]
    wanted: tuple[str, ...]  # [step]: the action that the margin is for, or "" for the action taken


@dataclass(frozen=True, eq=False)
class Analysis:
    """An episode with its measurement: what the store keeps in one file.

    `steering` is the bias that each named segment had while it was measured. None is a mask. In the loop, it has
    its `reflection`, and the `attempts` that have already failed to mend it: each set of edits, with its re-run.
    """

    id: str
    episode: Episode
    model: ModelInfo
    utilization: Utilization
    findings: tuple[Finding, ...] = ()
    ablation: Ablation | None = None
    influence: Influence | None = field(default=None, kw_only=True)
    steering: Steering = field(default=(), kw_only=True)
    reflection: Reflection | None = field(default=None, kw_only=True)
    attempts: tuple[tuple[tuple[Edit, ...], Episode], ...] = field(default=(), kw_only=True)

    @property
    def proxy(self) -> bool:
        """Whether the attention is that of another model than the one that acted."""
        return self.episode.agent != self.model.name


@dataclass(frozen=True)
class Regression:
    """A step whose action an edit made less likely by `drop` nats or, in a resampling, faulty by that much more."""

    episode: str
    step: int
    drop: float


@dataclass(frozen=True)
class Verdict:
    """Edits to an episode's memory, and what a gate found of them. It never changes: decisions have their own log.

    `before` and `after` are the wanted action's log-probability in a replay, the score in a re-run, the share of faulty
    samples in a resampling, and the cases' mean credit in a search. `unproven` says that the gate could not tell.
    """

    episode: str
    edits: tuple[Edit, ...]
    evidence: Evidence
    accepted: bool
    explanation: str
    before: float | None = None
    after: float | None = None
    token_change: int | None = None
    regressions: tuple[Regression, ...] = ()
    rerun: str = ""  # the episode that was measured under the edits, if one was
    unproven: bool = False
    proxy: str = ""  # if another model than the agent's judged, a note of how like it that is
    finding: Finding | None = None  # the one for which the loop wrote the edits
    memory_name: str = ""
    versions: tuple[str, str] = ("", "")  # of the memory, without the edits and with them
    tokens_before: int = 0  # of the memory, in a re-run
    other_reruns: int = 0  # of other tasks
    fixed: tuple[str, ...] = ()  # the cases that the edits made right, as task:step
    broken: tuple[str, ...] = ()  # the cases or other tasks that they made worse

    @property
    def id(self) -> str:
        return digest(self.episode, [asdict(edit) for edit in self.edits])
