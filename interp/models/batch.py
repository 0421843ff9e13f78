"""Several episodes at once on one set of weights.

Each episode has a thread and a lane: a BatchedEngine with its own KV cache. The lanes' new tokens are laid end
to end and go through the model in one pass, with no padding. Only attention is computed lane by lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from threading import Condition, Thread, current_thread
from typing import Any, TypeVar

import torch

from agmr.interp.models.engine import Bias
from agmr.interp.models.fused import FusedEngine, attending
from agmr.interp.models.kv import Shelf

T = TypeVar("T")
_PATIENCE = 3.0  # seconds that a pass waits for a lane whose environment is slow


@dataclass(frozen=True)
class _Chunk:
    lane: BatchedEngine
    ids: torch.Tensor
    wanted: list[int]


class Batcher:
    """One thread does all the lanes' passes, so torch keeps to its share of the cores."""

    def __init__(self, hf: Any, windows: Sequence[int | None]) -> None:
        self.hf, self.shelf, self._windows = hf, Shelf(), windows
        self._changed = Condition()
        self._jobs: list[tuple[_Chunk | Callable[[], Any], Future[Any]]] = []
        self._busy, self.closed = 0, False
        self._thread = Thread(target=self._serve, args=(torch.get_num_threads(),), daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Lanes that are at work get a CancelledError."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        self._thread.join()

    @contextmanager
    def awaited(self) -> Iterator[None]:
        """Within the block, a pass waits for one more lane."""
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def alone(self, call: Callable[[], T]) -> T:
        return call() if self.is_serving() else self._submit(call)

    def together(self, chunk: _Chunk) -> torch.Tensor:
        return self._submit(chunk)  # type: ignore[no-any-return]

    def is_serving(self) -> bool:
        return current_thread() is self._thread

    def _count(self, change: int) -> None:
        with self._changed:
            self._busy += change
            self._changed.notify_all()

    def _submit(self, job: _Chunk | Callable[[], Any]) -> Any:
        result: Future[Any] = Future()
        with self._changed:
            if self.closed:
                raise CancelledError
            self._jobs.append((job, result))
            self._changed.notify_all()
        return result.result()

    def _serve(self, threads: int) -> None:
        torch.set_num_threads(threads)
        while jobs := self._next_jobs():
            first = jobs[0][0]
            try:
                with torch.inference_mode():
                    values = [first()] if callable(first) else self._pass([j for j, _ in jobs if not callable(j)])
            except Exception as error:
                for _, result in jobs:
                    result.set_exception(error)
            else:
                for (_, result), value in zip(jobs, values, strict=True):
                    result.set_result(value)
        for _, result in self._jobs:
            result.set_exception(CancelledError())

    def _next_jobs(self) -> list[tuple[_Chunk | Callable[[], Any], Future[Any]]]:
        """A job that runs alone, or else every lane's chunk. Nothing, once closed."""

        def ready() -> bool:
            return self.closed or len(self._jobs) >= self._busy or any(callable(job) for job, _ in self._jobs)

        with self._changed:
            self._changed.wait_for(lambda: self.closed or self._jobs)
            self._changed.wait_for(ready, _PATIENCE)
            if self.closed:
                return []
            jobs = [job for job in self._jobs if callable(job[0])][:1] or self._jobs
            self._jobs = [job for job in self._jobs if all(job is not taken for taken in jobs)]
            return jobs

    def _pass(self, chunks: Sequence[_Chunk]) -> Sequence[torch.Tensor]:
        device, sizes = self.hf.device, [len(c.ids) for c in chunks]
        positions = [range(c.lane.length, c.lane.length + len(c.ids)) for c in chunks]
        masks = {window: [_visible(span, window, device) for span in positions] for window in set(self._windows)}

        def attention(index: int, *states: torch.Tensor, mask: object, **how: Any) -> torch.Tensor:
            parts = (state.split_with_sizes(sizes, dim=2) for state in states)
            lanes = zip(chunks, masks[self._windows[index]], *parts, strict=True)
            return torch.cat([c.lane.extend(index, part, visible, **how) for c, visible, *part in lanes], dim=1)

        wanted = [end - len(c.ids) + row for c, end in zip(chunks, accumulate(sizes), strict=True) for row in c.wanted]
        with attending(attention):
            logits = self.hf(
                input_ids=torch.cat([c.ids for c in chunks])[None],
                position_ids=torch.tensor([[p for span in positions for p in span]], device=device),
                attention_mask=torch.ones(1, 1, 1, 1, dtype=torch.bool, device=device),  # so that none is built
                use_cache=False,
                logits_to_keep=wanted,
            ).logits[0]
        return logits.split([len(c.wanted) for c in chunks])  # type: ignore[no-any-return]


def _visible(positions: range, window: int | None, device: torch.device) -> torch.Tensor | None:
    if len(positions) == 1 and positions.stop <= (window or positions.stop):
        return None  # the commonest case: one new token, which sees everything
    keys = torch.arange(positions.stop, device=device)
    back = keys[positions.start :, None] - keys
    return ((back >= 0) & (back < window) if window else back >= 0)[None, None]


class BatchedEngine(FusedEngine):
    def __init__(self, batcher: Batcher) -> None:
        super().__init__(batcher.hf)
        self._batcher, self._opening = batcher, False

    @property
    def length(self) -> int:
        return len(self._ids)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One episode, or one other piece of work."""
        self._opening = True
        with self._batcher.awaited():
            yield

    def logits(self, ids: Sequence[int], positions: Sequence[int]) -> Iterator[torch.Tensor]:
        opening, self._opening = self._opening, False
        if opening and not self.steering:
            return iter(self._batcher.alone(partial(self._open, ids, positions)))
        return super().logits(ids, positions)

    def extend(self, index: int, states: Sequence[torch.Tensor], mask: torch.Tensor | None, **how: Any) -> torch.Tensor:
        """One layer's attention for this lane's part of a pass."""
        query, key, value = states
        key, value = self._cache.update(key, value, index)
        return self._attention(index, query, key, value, mask, **how)

    def _open(self, ids: Sequence[int], positions: Sequence[int]) -> list[torch.Tensor]:
        """First prompts take turns, so that of several with one memory only the first reads it."""
        self._rewind(ids, positions[0], self.layers)
        if found := self._batcher.shelf.longest(ids[: positions[0]], over=len(self._ids)):
            self._ids, self._cache = list(ids[: found[0]]), found[1]
        blocks = list(super().logits(ids, positions))
        self._batcher.shelf.put(self._ids, self._cache)
        return blocks

    def _take_external(self, ids: Sequence[int]) -> None:
        self._batcher.alone(partial(super()._take_external, ids))

    def _attention(self, *arguments: Any, **how: Any) -> torch.Tensor:
        if self._batcher.closed:  # a pass can take a CPU many seconds, so Ctrl-C does not wait for its end
            raise CancelledError
        return super()._attention(*arguments, **how)

    def _forward(self, wanted: list[int], bias: Bias | None, **inputs: Any) -> torch.Tensor:
        if bias or self._depth < self.layers or self._batcher.is_serving():
            return self._batcher.alone(partial(super()._forward, wanted, bias, **inputs))
        return self._batcher.together(_Chunk(self, inputs["input_ids"][0], wanted))
