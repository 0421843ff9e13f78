"""Versioned memories: immutable versions, and an append-only log that says which is current."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from time import time

from agmr.cache.files import publish, read_record, safe_name, seal
from agmr.interp.errors import InputError, ParentMovedError, StoreError
from agmr.interp.records import Memory, Trial, Verdict


@dataclass(frozen=True)
class LogEntry:
    """An entry that commits an edit has its evidence: the loop's `trial`, or the `verdict` that a user acted on."""

    number: int
    version: str
    parent: str
    reason: str
    created: float
    trial: Trial | None = None
    verdict: Verdict | None = None


class Memories:
    def __init__(self, root: Path) -> None:
        self._root = root

    def names(self) -> list[str]:
        return list(self.counts())

    def counts(self) -> dict[str, int]:
        """The length of each memory's log, by name."""
        return dict(sorted(Counter(entry.parents[1].name for entry in self._root.glob("*/log/[0-9]*.json")).items()))

    def holders(self, version: str) -> list[str]:
        """The memories that have had this version."""
        paths = self._root.glob(f"*/versions/{safe_name(version, 'a version')}.json")
        return sorted(name for path in paths if self._entries(name := path.parents[1].name))

    def log(self, name: str) -> list[LogEntry]:
        """The memory's history, oldest first."""
        return [read_record(LogEntry, path) for path in self._entries(name, required=True)]

    def entry(self, name: str, number: int) -> LogEntry | None:
        path = self._folder(name) / "log" / f"{number:06d}.json"
        return read_record(LogEntry, path) if path.exists() else None

    def get(self, name: str, version: str | None = None) -> Memory:
        """The current version, or the one named by a log number or by the start of its hash."""
        if version is None:
            wanted = read_record(LogEntry, self._entries(name, required=True)[-1]).version
        else:
            wanted = self._resolve(name, version)
        path = self._version_path(name, wanted)
        memory = read_record(Memory, path)
        if memory.version != wanted:
            raise StoreError(f"{path} is damaged: its content is not that of version {wanted}")
        return memory

    def commit(self, memory: Memory, parent: str, reason: str, evidence: Trial | Verdict | None = None) -> LogEntry:
        """Make `memory` current, if `parent` still is. A new memory has the parent ""."""
        entries = self._entries(memory.name)
        last = read_record(LogEntry, entries[-1]) if entries else None
        if (last.version if last else "") == parent:
            publish(self._version_path(memory.name, memory.version), seal(memory))
            trial, verdict = (evidence, None) if isinstance(evidence, Trial) else (None, evidence)
            entry = LogEntry(last.number + 1 if last else 1, memory.version, parent, reason, time(), trial, verdict)
            if publish(self._folder(memory.name) / "log" / f"{entry.number:06d}.json", seal(entry)):
                return entry
        raise ParentMovedError(f"the memory {memory.name} has changed since version {parent or 'none'}")

    def put(self, memory: Memory, reason: str) -> LogEntry:
        """Make `memory` current, whatever is now."""
        return self.commit(memory, self.get(memory.name).version if self._entries(memory.name) else "", reason)

    def rollback(self, name: str, version: str | None = None) -> LogEntry:
        """Restore a version, by default the one before the last change. It is a new entry, so nothing is lost."""
        last = self.log(name)[-1]
        if version is None and not last.parent:
            raise InputError(f"the memory {name} has only one version, so there is nothing to roll back to")
        target = self.get(name, version or last.parent)
        return self.commit(replace(target, name=name), last.version, f"rollback to {target.version}")

    def _resolve(self, name: str, version: str) -> str:
        log = self.log(name)
        matches = {e.version for e in log if str(e.number) == version}
        matches = matches or {e.version for e in log if len(version) >= 4 and e.version.startswith(version)}
        if len(matches) != 1:
            raise InputError(
                f"{version!r} does not name one version of {name}: give a log number from 1 to {len(log)}, "
                "or at least four characters of a hash"
            )
        return matches.pop()

    def _folder(self, name: str) -> Path:
        return self._root / safe_name(name, "a memory")

    def _version_path(self, name: str, version: str) -> Path:
        return self._folder(name) / "versions" / f"{safe_name(version, 'a version')}.json"

    def _entries(self, name: str, required: bool = False) -> list[Path]:
        entries = sorted((self._folder(name) / "log").glob("[0-9]*.json"))
        if required and not entries:
            raise InputError(f"the store has no memory {name!r}; `agmr memory list` shows those that it has")
        return entries
