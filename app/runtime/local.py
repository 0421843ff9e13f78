"""The pool of one process: its slots share one model's weights, and their forward passes are batched."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, nullcontext, suppress
from queue import Empty, LifoQueue
from typing import TypeVar

from agmr.app.runtime.pool import Pool, Slot
from agmr.interp.protocols import Environment, Model

T = TypeVar("T")
_CLOSING_SECONDS = 2


class LocalPool(Pool):
    """The first slot gets `env`, which stays the caller's. Those from `make_env` are closed with the pool."""

    def __init__(
        self, model: Model, batch: int, make_env: Callable[[], Environment], env: Environment | None = None
    ) -> None:
        super().__init__()
        self._models, self._envs, self._closed = ExitStack(), ExitStack(), False
        models = self._models.enter_context(model.lanes(batch)) if hasattr(model, "lanes") else [model]
        slots = [Slot(lane, lambda: self._envs.enter_context(closing(make_env()))) for lane in models]
        if env is not None:
            slots[0].env = env
        self.width = len(slots)
        # Last in, first out: a slot's environment is made only when the slots in use are not enough.
        self._free: LifoQueue[Slot] = LifoQueue()
        for slot in reversed(slots):
            self._free.put(slot)

    def do(self, work: Callable[[Slot], T]) -> T:
        if self._closed:
            raise CancelledError
        slot = self._free.get()
        try:
            with getattr(slot.model, "turn", nullcontext)():
                return work(slot)
        finally:
            self._free.put(slot)

    def close(self) -> None:
        self._closed = True
        with self._envs:
            self._models.close()
            with suppress(Empty):  # episodes stop at their next pass, and should leave their environments first
                for _ in range(self.width):
                    self._free.get(timeout=_CLOSING_SECONDS)
        super().close()
