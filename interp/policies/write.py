"""What is worth keeping."""

from dataclasses import dataclass, replace

from agmr.interp.policies.entries import Entry, overlap, words
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Policy


@dataclass(frozen=True)
class ImportanceGate(Policy):
    """An entry's importance is its outcome times its novelty: the share of words that its nearest neighbour lacks."""

    min_importance: float = 0.3

    def write(self, entry: Entry, library: Library) -> Entry | None:
        known = max((overlap(words(entry.text), words(other.text)) for other in library.entries), default=0.0)
        importance = entry.importance * (1 - known)
        return replace(entry, importance=importance) if importance >= self.min_importance else None


@dataclass(frozen=True)
class ReadOnly(Policy):
    """Keeps no episode. In `eval`, the library then stays as it started, and no training task is played through it."""

    def write(self, entry: Entry, library: Library) -> None:
        return None
