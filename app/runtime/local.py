"""Where episodes are played: one model, and a seat for each episode that it batches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from queue import Empty, LifoQueue
from typing import Any, Protocol, TypeVar

from agmr.interp.protocols import Environment, Model, Tokenizer
from agmr.interp.records import Floats, Head, ModelInfo

T = TypeVar("T")
_PARTING_SECONDS = 2


@dataclass
class Seat:
    """A lane of the model, and an environment that is made at its first use."""

    model: Model
    make_env: Callable[[], Environment]

    @cached_property
    def env(self) -> Environment:
        return self.make_env()


class Venue(Protocol):
    """A stage, or a cluster of them. Up to `width` threads can have a seat at once."""

    @property
    def width(self) -> int: ...

    def do(self, work: Callable[[Seat], T]) -> T:
        """Wait for a seat, and do the work there. A cluster pickles it, and may do it twice."""

    def close(self) -> None: ...


class Stage:
    """The first seat gets `env`, which stays the caller's. Those from `make_env` are closed with the stage."""

    def __init__(
        self, model: Model, batch: int, make_env: Callable[[], Environment], env: Environment | None = None
    ) -> None:
        self._models, self._envs, self._closed = ExitStack(), ExitStack(), False
        lanes = self._models.enter_context(model.lanes(batch)) if hasattr(model, "lanes") else [model]
        seats = [Seat(lane, lambda: self._envs.enter_context(closing(make_env()))) for lane in lanes]
        if env is not None:
            seats[0].env = env
        self.width = len(seats)
        # Last in, first out: a seat is opened only when those in use are not enough.
        self._free: LifoQueue[Seat] = LifoQueue()
        for seat in reversed(seats):
            self._free.put(seat)

    def do(self, work: Callable[[Seat], T]) -> T:
        if self._closed:
            raise CancelledError
        seat = self._free.get()
        try:
            turn: AbstractContextManager[None] = getattr(seat.model, "turn", nullcontext)()
            with turn:
                return work(seat)
        finally:
            self._free.put(seat)

    def close(self) -> None:
        self._closed = True
        with self._envs:
            self._models.close()
            with suppress(Empty):  # episodes stop at their next pass, and should leave their environments first
                for _ in range(self.width):
                    self._free.get(timeout=_PARTING_SECONDS)


class SeatedModel:
    """A venue's model, for whatever needs one between episodes. Each call takes a seat."""

    def __init__(self, venue: Venue) -> None:
        self._venue = venue
        self.info, self.tokenizer = venue.do(_describe)

    def attend(self, ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]) -> Iterator[Floats]:
        yield from self._call("attend", ids, queries, heads)

    def choose(self, ids: Sequence[int], options: Sequence[Sequence[int]], sample: int = 0) -> int:
        return int(self._call("choose", ids, options, sample))

    def generate(self, ids: Sequence[int], *, max_tokens: int, stop: str = "", sample: int = 0) -> list[int]:
        return list(self._call("generate", ids, max_tokens=max_tokens, stop=stop, sample=sample))

    def log_probs(self, ids: Sequence[int], positions: Sequence[int], masked: Collection[int] = ()) -> Floats:
        values: Floats = self._call("log_probs", ids, positions, masked)
        return values

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return self._venue.do(partial(_call, method, arguments, keywords))


def _describe(seat: Seat) -> tuple[ModelInfo, Tokenizer]:
    return seat.model.info, seat.model.tokenizer


def _call(method: str, arguments: Sequence[Any], keywords: dict[str, Any], seat: Seat) -> Any:
    result = getattr(seat.model, method)(*arguments, **keywords)
    return list(result) if isinstance(result, Iterator) else result
