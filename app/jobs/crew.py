"""Threads that take turns, and overlap only while they wait for an episode.

So a user's reflector, refiner and embedder are never called by two threads at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from threading import Lock, local
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Crew:
    def __init__(self, width: int) -> None:
        self._width, self._turn, self._member = width, Lock(), local()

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

        def in_turn(item: T) -> R:
            self._member.joined = True
            with self._turn:
                return work(item)

        pool = ThreadPoolExecutor(self._width)
        try:
            futures = [pool.submit(in_turn, item) for item in items]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                finished(done)
            return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # those under way end when their venue closes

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
