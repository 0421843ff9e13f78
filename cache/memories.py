"""Versioned memories: immutable versions, and an append-only log that says which is current."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from time import time

from agmr.cache.files import last_number, log_paths, numbered, publish, read_record, safe_name, seal
from agmr.interp.errors import InputError, ParentMovedError, StoreError
from agmr.interp.records import Memory, Verdict


@dataclass(frozen=True)
class LogEntry:
    """An entry that commits some edits, or `undoes` them, has their `verdict`."""

    number: int
    version: str
    parent: str
    reason: str
    created: float
    verdict: Verdict | None = None
    undoes: bool = False


class Memories:
    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> list[str]:
        return list(self.counts())

    def counts(self) -> dict[str, int]:
        """The length of each memory's log, by name."""
        return dict(sorted(Counter(entry.parents[1].name for entry in self.root.glob("*/log/[0-9]*.json")).items()))

    def holders(self, version: str) -> list[str]:
        """The memories that have had this version."""
        paths = self.root.glob(f"*/versions/{safe_name(version, 'a version')}.json")
        return sorted(name for path in paths if last_number(self._log(name := path.parents[1].name)))

    def log(self, name: str) -> list[LogEntry]:
        """The memory's history, oldest first."""
        self.last(name)
        return [read_record(LogEntry, path) for path in log_paths(self._log(name))]

    def last(self, name: str) -> LogEntry:
        if (entry := self._last(name)) is None:
            raise InputError(f"the store has no memory {name!r}; `agmr memory list` shows those that it has")
        return entry

    def entry(self, name: str, number: int) -> LogEntry | None:
        path = numbered(self._log(name), number)
        return read_record(LogEntry, path) if path.exists() else None

    def get(self, name: str, version: str | None = None) -> Memory:
        """The current version, or the one named by a log number or by the start of its hash."""
        wanted = self.last(name).version if version is None else self._resolve(name, version)
        path = self._version_path(name, wanted)
        memory = read_record(Memory, path)
        if memory.version != wanted:
            raise StoreError(f"{path} is damaged: its content is not that of version {wanted}")
        return memory

    def commit(
        self, memory: Memory, parent: str, reason: str, verdict: Verdict | None = None, undoes: bool = False
    ) -> LogEntry:
        """Make `memory` current, if `parent` still is. A new memory has the parent ""."""
        last = self._last(memory.name)
        if (last.version if last else "") == parent:
            publish(self._version_path(memory.name, memory.version), seal(memory))
            entry = LogEntry(last.number + 1 if last else 1, memory.version, parent, reason, time(), verdict, undoes)
            if publish(numbered(self._log(memory.name), entry.number), seal(entry)):
                return entry
        raise ParentMovedError(f"the memory {memory.name} has changed since version {parent or 'none'}")

    def put(self, memory: Memory, reason: str) -> LogEntry:
        """Make `memory` current, whatever is now."""
        return self.commit(memory, last.version if (last := self._last(memory.name)) else "", reason)

    def rollback(self, name: str, version: str | None = None) -> LogEntry:
        """Restore a version, by default the one before the last change. It is a new entry, so nothing is lost."""
        last = self.last(name)
        if version is None and not last.parent:
            raise InputError(f"the memory {name} has only one version, so there is nothing to roll back to")
        target = self.get(name, version or last.parent)
        return self.commit(replace(target, name=name), last.version, f"rollback to {target.version}")

    def _resolve(self, name: str, version: str) -> str:
        if (entry := self.entry(name, int(version)) if version.isdecimal() else None) and str(entry.number) == version:
            return entry.version
        if re.fullmatch("[0-9a-f]{16}", version) and self._version_path(name, version).exists():
            return version
        log = self.log(name)
        matches = {e.version for e in log if len(version) >= 4 and e.version.startswith(version)}
        if len(matches) != 1:
            raise InputError(
                f"{version!r} does not name one version of {name}: give a log number from 1 to {len(log)}, "
                "or at least four characters of a hash"
            )
        return matches.pop()

    def _folder(self, name: str) -> Path:
        return self.root / safe_name(name, "a memory")

    def _version_path(self, name: str, version: str) -> Path:
        return self._folder(name) / "versions" / f"{safe_name(version, 'a version')}.json"

    def _log(self, name: str) -> Path:
        return self._folder(name) / "log"

    def _last(self, name: str) -> LogEntry | None:
        return self.entry(name, last_number(self._log(name)))
