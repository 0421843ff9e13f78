"""Threads that take turns, and overlap only while they wait for an episode.

So a user's reflector, refiner and embedder are never called by two threads at once.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import contextmanager, suppress
from threading import Lock, Thread, local
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_PARTING_SECONDS = 10


class Crew:
    def __init__(self, width: int) -> None:
        self._width, self._turn, self._member = width, Lock(), local()
        self._threads: list[Thread] = []

    def each(
        self, work: Callable[[T], R], items: Sequence[T], finished: Callable[[int], None] = lambda _: None
    ) -> list[R]:
        """The results in the items' order. `finished` is told how many there are, whenever one comes in."""
        if self._width == 1 or len(items) == 1:
            results = []
            for item in items:
                results.append(work(item))
                finished(len(results))
            return results

        futures = [Future[R]() for _ in items]
        waiting = deque(zip(items, futures, strict=True))
        # Not a ThreadPoolExecutor: Python waits for its threads, so an environment that hangs would outlast Ctrl-C.
        threads = [Thread(target=self._serve, args=(work, waiting), daemon=True) for _ in items[: self._width]]
        self._threads = [*filter(Thread.is_alive, self._threads), *threads]
        try:
            for thread in threads:
                thread.start()
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                finished(done)
            return [future.result() for future in futures]
        finally:
            waiting.clear()  # those under way end when their venue closes

    def join(self) -> None:
        """Call it once the venue has closed. A thread still in torch or h5py can crash or block Python's exit."""
        deadline = monotonic() + _PARTING_SECONDS
        for thread in filter(Thread.is_alive, self._threads):
            thread.join(max(0, deadline - monotonic()))

    def _serve(self, work: Callable[[T], R], waiting: deque[tuple[T, Future[R]]]) -> None:
        self._member.joined = True
        with self._turn, suppress(IndexError):
            while True:
                item, future = waiting.popleft()
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Let the others go on, for the length of the block."""
        joined = getattr(self._member, "joined", False)
        if joined:
            self._turn.release()
        try:
            yield
        finally:
            if joined:
                self._turn.acquire()
