"""A pool plays several episodes at once. Each has a thread here, and a slot: a model and an environment."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from threading import Lock, Thread, current_thread
from time import monotonic
from typing import Any, TypeVar

from agmr.interp.errors import map_past_waits
from agmr.interp.protocols import Environment, Model, Tokenizer
from agmr.interp.records import ModelInfo

T = TypeVar("T")
R = TypeVar("R")
_CLOSING_SECONDS = 10
_METHODS = ("attend", "choose", "generate", "log_probs", "score", "gradient")


@dataclass
class Slot:
    """A model with a KV cache of its own, and an environment that is made at its first use."""

    model: Model
    make_env: Callable[[], Environment]

    @cached_property
    def env(self) -> Environment:
        return self.make_env()


class Pool(ABC):
    """Threads take turns, and overlap only inside `play`, so a user's reflector, refiner or embedder needs no lock."""

    width = 1  # the number of slots

    def __init__(self) -> None:
        self._turn, self._threads = Lock(), list[Thread]()

    @abstractmethod
    def do(self, work: Callable[[Slot], T]) -> T:
        """Wait for a free slot, and do the work there. A cluster pickles the work, and may do it twice."""

    def play(self, work: Callable[[Slot], T]) -> T:
        """`do`, while the other threads go on."""
        if current_thread() not in self._threads:
            return self.do(work)
        self._turn.release()
        try:
            return self.do(work)
        finally:
            self._turn.acquire()

    def each(self, work: Callable[[T], R], items: Sequence[T], finished: Callable[[int], None]) -> list[R]:
        """The results in the items' order. `finished` is told how many there are, whenever one comes in."""
        done = count(1)

        def counted(result: R) -> R:
            finished(next(done))
            return result

        if self.width == 1 or len(items) == 1:
            return map_past_waits(lambda item: counted(work(item)), items)
        futures = [Future[R]() for _ in items]
        waiting = deque(zip(items, futures, strict=True))
        # Not a ThreadPoolExecutor: Python waits for its threads, so an environment that hangs would outlast Ctrl-C.
        threads = [Thread(target=self._serve, args=(work, waiting), daemon=True) for _ in items[: self.width]]
        self._threads = [*filter(Thread.is_alive, self._threads), *threads]
        try:
            for thread in threads:
                thread.start()
            map_past_waits(lambda future: counted(future.result()), as_completed(futures))
            return [future.result() for future in futures]
        finally:
            waiting.clear()  # episodes under way end when the pool closes

    def close(self) -> None:
        """Subclasses stop their slots first. A thread still in torch or h5py can crash or block Python's exit."""
        deadline = monotonic() + _CLOSING_SECONDS
        for thread in filter(Thread.is_alive, self._threads):
            thread.join(max(0, deadline - monotonic()))

    def _serve(self, work: Callable[[T], R], waiting: deque[tuple[T, Future[R]]]) -> None:
        with self._turn, suppress(IndexError):
            while True:
                item, future = waiting.popleft()
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)


class PooledModel:
    """A pool's model, for use between episodes. Each call of a Model's method takes a slot."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.info, self.tokenizer, self._methods = pool.do(_describe)

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or method not in self._methods:
            raise AttributeError(method)
        return partial(self._forward, method)

    def _forward(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        result = self._pool.do(partial(_call, method, arguments, keywords))
        return iter(result) if method == "attend" else result


def _describe(slot: Slot) -> tuple[ModelInfo, Tokenizer, list[str]]:
    return slot.model.info, slot.model.tokenizer, [name for name in _METHODS if hasattr(slot.model, name)]


def _call(method: str, arguments: Sequence[Any], keywords: dict[str, Any], slot: Slot) -> Any:
    result = getattr(slot.model, method)(*arguments, **keywords)
    return list(result) if isinstance(result, Iterator) else result
