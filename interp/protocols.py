"""What the method asks of a model, an environment, a reflector, a refiner and a bank of memories."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from agmr.interp.records import (
    Analysis,
    Case,
    Edit,
    Episode,
    Feedback,
    Finding,
    Floats,
    Head,
    Memory,
    Message,
    ModelInfo,
    Reading,
    Reflection,
    Split,
    Task,
    Verdict,
)


class Tokenizer(Protocol):
    @property
    def end_of_turn(self) -> int:
        """The token that closes an assistant turn."""

    def render(self, messages: Sequence[Message], *, tools: str = "", open_turn: bool = False) -> str:
        """The chat template's text. With `open_turn`, it ends where the assistant starts to write."""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, with no token added."""

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and the characters that each covers."""

    def decode(self, ids: Sequence[int]) -> str: ...


class Model(Protocol):
    """A causal language model. No tensor leaves it, and it reuses whatever prefix two calls share."""

    @property
    def info(self) -> ModelInfo: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    def attend(self, ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]) -> Iterator[Floats]:
        """For each group of query positions, the mean of their attention rows, as [head, position in ids]."""

    def choose(self, ids: Sequence[int], options: Sequence[Sequence[int]], sample: int = 0) -> int:
        """The index of the option that decoding reaches when it may write nothing else.

        Decoding is greedy, unless `sample` is a seed other than 0.
        """

    def generate(self, ids: Sequence[int], *, max_tokens: int, stop: str = "", sample: int = 0) -> list[int]:
        """Tokens, up to the end of the turn or through the first match of the regular expression `stop`."""

    def log_probs(self, ids: Sequence[int], positions: Sequence[int], bias: Mapping[int, float] = {}) -> Floats:
        """The log-probability of the token at each of the ascending `positions`, under a bias as `steered` takes."""


class Steerable(Model, Protocol):
    """A model whose attention scores take a bias, in every head of every layer. Minus infinity masks a token."""

    @property
    def tokens_read(self) -> int:
        """The tokens that have gone through the model so far. A backward pass counts its tokens once more."""

    def steered(self, bias: Mapping[int, float]) -> AbstractContextManager[None]:
        """Within the block, every call of a Model's method adds these biases, by token position."""

    def score(self, readings: Sequence[Reading], bias: Sequence[float] = ()) -> list[Floats]:
        """Each reading's picks, with a bias for each segment. A prefix that readings share is read once."""

    def gradient(self, readings: Sequence[Reading], weights: Floats) -> Floats:
        """The derivatives of weighted sums of the picks by each segment's bias at zero, as [sum, segment].

        `weights` is [sum, pick], with all readings' picks end to end. Each sum takes a backward pass of its own.
        """


class KeyArchive(Protocol):
    """Keeps the keys and values of external entries, as [token, width]. `key` stands for the encoded tokens."""

    def get(self, model: ModelInfo, key: str) -> np.ndarray | None: ...

    def put(self, model: ModelInfo, key: str, states: np.ndarray) -> None: ...


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> Floats:
        """Unit vectors, as [text, dimension]."""


@runtime_checkable
class Environment(Protocol):
    """A source of tasks, which may also have any member of `Abilities`.

    `name` must change whenever the same task would behave differently: it keys the store.
    """

    name: str
    instructions: str
    max_steps: int

    def tasks(self, split: Split, count: int) -> Sequence[Task]:
        """At most `count` tasks. No task is in two splits."""

    def reset(self, task: Task) -> Feedback: ...

    def step(self, action: str) -> Feedback: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Abilities:
    """The optional members of an environment, each with the value that stands in where it has none."""

    seed_memories: Callable[[], Sequence[Memory]] | None = None
    """The memories that start a bank, from training tasks' gold paths."""
    own_path: Callable[[Task], Memory] | None = None
    """A training task's gold path, as a memory."""
    answer: Callable[[Task], str] | None = None
    """The right action of a one-step training task. For any other task it raises an EnvError."""
    state_key: Callable[[], object] | None = None
    """A value that is equal whenever the world is in the same state. Repeats are then barred by state."""
    headings: Callable[[str, str], Sequence[str]] | None = None
    """The prompt's lines that lead to a segment's heading from the one before. Without it, no heading is shown."""
    form: str | None = None
    """The form of prompt that suits it, `chat` or `plain`, in place of the model's own."""
    max_action_tokens: int | None = None
    """The longest action under free decoding, in place of the agent's limit."""
    min_similarity: float = 0.6
    """The cosine below which a task retrieves no memory."""
    task_type: Callable[[str], str] | None = None
    """The type that a description tells, or "". No task retrieves a memory of another type."""
    is_synthetic: Callable[[Task], bool] = lambda task: False
    """Whether `eval` labels the task as synthetic."""
    family_notes: Callable[[], dict[str, str]] = dict
    """What `eval` reports of each family's seed memory, such as a planted fault."""
    split_name: str = ""
    """A new one starts a new bank and a new run."""
    loop_revision: int = 0
    """A new one starts a new run."""

    @classmethod
    def of(cls, env: Environment) -> Self:
        """An environment need inherit from nothing, so its members are found by name, here alone."""
        return cls(**{name: getattr(env, name, default) for name, default in vars(cls()).items()})


@runtime_checkable
class Reflector(Protocol):
    def reflect(self, episode: Episode) -> Reflection:
        """Name the critical step and the candidate segments, from the text alone."""


@runtime_checkable
class Refiner(Protocol):
    def diagnose(self, analysis: Analysis, reflection: Reflection) -> Finding | None:
        """Classify the pattern from C. None means a success with nothing to remove."""

    def propose(self, analysis: Analysis, finding: Finding, attempt: int) -> Sequence[Edit]:
        """Edits for the finding, different at each attempt from 0 on; none when out of ideas."""


class Ranker(Protocol):
    name: ClassVar[str] = ""
    passes: ClassVar[int] = 0  # what a ranking costs, in passes of the model over the cases

    def fallback(self) -> "Ranker":
        """What ranks in this one's place when a search cannot pay for it."""
        return self

    def rank(self, cases: Sequence[Case]) -> Floats:
        """Each segment's worth to these cases, which share one memory.

        It is high where the segment works for the wanted actions or, with none wanted, for the actions taken.
        """


class Writer(Protocol):
    """What the baselines write with, in the words of the memory's own task."""

    def note(self, episode: Episode) -> str:
        """A reflection on a failure, or nothing."""

    def curate(self, episode: Episode) -> Memory:
        """The episode's memory, rewritten in its light."""

    def induce(self, trajectory: Memory) -> Memory:
        """A solved task as a workflow."""


class Bank(Protocol):
    """The current memories."""

    def memories(self) -> Sequence[Memory]: ...

    def add(self, memory: Memory, reason: str) -> str:
        """Keep a new memory, and return the name that it has in the bank."""

    def update(self, memory: Memory, reason: str) -> None:
        """Make this the current version, with no evidence."""

    def commit(self, edited: Memory, verdict: Verdict) -> None:
        """Make this the current version, on the evidence of a re-run."""
