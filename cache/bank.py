"""A named group of stored memories, and the copy of it that the loop works on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from agmr.cache.files import safe_name
from agmr.cache.memories import Memories
from agmr.cache.runs import NewVersion
from agmr.interp.context.edits import describe_edits
from agmr.interp.errors import ParentMovedError, map_past_waits
from agmr.interp.records import Memory, Verdict


class DraftBank:
    """Writes nothing: it notes its `changes`, for a stored bank to apply."""

    def __init__(self, prefix: str = "", memories: Sequence[Memory] = (), counts: Mapping[str, int] = {}) -> None:
        self.prefix, self._memories = prefix, {memory.name: memory for memory in memories}
        self._counts = Counter(counts)  # the length of each memory's log
        self.changes: list[NewVersion] = []

    def memories(self) -> list[Memory]:
        return list(self._memories.values())

    def add(self, memory: Memory, reason: str) -> str:
        if (name := self.prefix + memory.name) not in self._memories:
            self.update(replace(memory, name=name), reason)
        return name

    def update(self, memory: Memory, reason: str, verdict: Verdict | None = None) -> None:
        parent = self._memories.get(memory.name)
        self._counts[memory.name] += 1
        self.changes.append(
            NewVersion(memory, self._counts[memory.name], parent.version if parent else "", reason, verdict)
        )
        self._memories[memory.name] = memory

    def commit(self, edited: Memory, verdict: Verdict) -> None:
        pattern = f"{verdict.finding.pattern}: " if verdict.finding else ""
        self.update(edited, pattern + describe_edits(verdict.edits), verdict)


class StoredBank:
    """The memories named `<bank>.<name>`."""

    def __init__(self, memories: Memories, name: str) -> None:
        self._memories = memories
        self.prefix = f"{safe_name(name, 'a bank')}."

    def memories(self) -> list[Memory]:
        return [self._memories.get(name) for name in self._memories.names() if name.startswith(self.prefix)]

    def draft(self, memories: Sequence[Memory]) -> DraftBank:
        """A copy to work on, of the `memories` that were just read from here."""
        return DraftBank(self.prefix, memories, self._memories.counts())

    def seed(self, memories: Iterable[Memory]) -> None:
        """Add those that the bank lacks. One that it has may have been refined since, and stays."""
        for memory in memories:
            with suppress(ParentMovedError):
                named = replace(memory, name=self.prefix + memory.name)
                self._memories.commit(named, "", "seeded from a training task's gold path")

    def copy(self, other: StoredBank, prepared: Callable[[Memory], Memory]) -> None:
        """Seed this bank with another's memories, each as `prepared` makes it."""
        present = {memory.name.removeprefix(self.prefix) for memory in self.memories()}
        seeds = (replace(memory, name=memory.name.removeprefix(other.prefix)) for memory in other.memories())
        map_past_waits(lambda seed: self.seed([prepared(seed)]), (seed for seed in seeds if seed.name not in present))

    def apply(self, changes: Iterable[NewVersion]) -> bool:
        """Whether a draft's changes still fitted. Applying them twice does nothing more."""
        for change in changes:
            if not self._has(change):
                try:
                    self._memories.commit(change.memory, change.parent, change.reason, change.verdict)
                except ParentMovedError:
                    return False
        return True

    def _has(self, change: NewVersion) -> bool:
        """Whether the log's entry of that number is this change."""
        entry = self._memories.entry(change.memory.name, change.number)
        return entry is not None and (entry.parent, entry.version) == (change.parent, change.memory.version)
