"""A named group of stored memories, as the loop sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from agmr.cache.files import safe_name
from agmr.cache.memories import Memories
from agmr.cache.runs import Run
from agmr.interp.edits import describe_edits
from agmr.interp.errors import ParentMovedError
from agmr.interp.records import Memory, Trial


class StoredBank:
    """The memories named `<bank>.<name>`. Trials go to the run's folder."""

    def __init__(self, memories: Memories, name: str, run: Run) -> None:
        self._memories, self._run = memories, run
        self.prefix = f"{safe_name(name, 'a bank')}."

    def memories(self) -> list[Memory]:
        return [self._memories.get(name) for name in self._memories.names() if name.startswith(self.prefix)]

    def seed(self, memories: Iterable[Memory]) -> None:
        """Add those that the bank lacks. One that it has may have been refined since, and stays."""
        for memory in memories:
            self.add(memory, "seeded from a training task's gold path")

    def copy(self, other: StoredBank, prepared: Callable[[Memory], Memory]) -> None:
        """Seed this bank with another's memories, each as `prepared` makes it."""
        own = {memory.name.removeprefix(self.prefix) for memory in self.memories()}
        seeds = (replace(memory, name=memory.name.removeprefix(other.prefix)) for memory in other.memories())
        self.seed(prepared(seed) for seed in seeds if seed.name not in own)

    def add(self, memory: Memory, reason: str) -> str:
        name = self.prefix + memory.name
        with suppress(ParentMovedError):
            self._memories.commit(replace(memory, name=name), "", reason)
        return name

    def update(self, memory: Memory, reason: str) -> None:
        self._memories.put(memory, reason)

    def settle(self, trial: Trial, edited: Memory) -> None:
        if trial.committed:
            self._memories.commit(
                edited, trial.parent, f"{trial.finding.pattern}: {describe_edits(trial.edits)}", trial
            )
        self._run.add_trial(trial)
