"""Listing a store's episodes, through an index that spares reading the files that have not changed."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agmr.cache import hdf5
from agmr.cache.files import publish, read_record, safe_name, seal, skipping
from agmr.cache.hdf5 import Summary
from agmr.interp.errors import InputError, NewerFormatError, StoreError
from agmr.interp.records import Finding


@dataclass(frozen=True)
class Listing:
    """The episodes that open, newest first, and a message for each file that does not."""

    episodes: tuple[Summary, ...]
    damaged: tuple[str, ...]


@dataclass(frozen=True)
class _Saved:
    """Each summary with its file's stamp. It is disposable: whatever it lacks is read from the files."""

    entries: dict[str, tuple[str, Summary]]


class Index:
    def __init__(self, folder: Path, findings: Callable[[str], tuple[Finding, ...]]) -> None:
        self._folder, self._findings = folder, findings
        self._entries: dict[str, tuple[str, Summary]] | None = None

    @property
    def loaded(self) -> dict[str, tuple[str, Summary]]:
        """Each episode's stamp and summary, as last listed. It reads no file."""
        return self._entries or {}

    def listing(self) -> Listing:
        """A store in which every episode is of a newer format is refused."""
        known, entries, damaged, newer = self._known(), {}, list[str](), None
        findings = _stamps(self._folder / "findings", ".json")
        for id_, file_stamp in _stamps(self._folder / "episodes", ".h5").items():
            stamp, cached = f"{file_stamp}/{findings.get(id_, '')}", known.get(id_)
            try:
                entries[id_] = cached if cached and cached[0] == stamp else self._entry(id_, stamp, damaged)
            except (StoreError, InputError) as error:
                damaged.append(str(error))
                newer = error if isinstance(error, NewerFormatError) else newer
        if newer and not entries:
            raise newer
        self._entries = entries
        if entries != known:
            with suppress(StoreError):  # a read-only store still lists
                publish(self._folder / "index.json", seal(_Saved(entries)), replace=True)
        summaries = sorted((summary for _, summary in entries.values()), key=lambda s: -s.created)
        return Listing(tuple(summaries), tuple(sorted(damaged)))

    def _entry(self, episode_id: str, stamp: str, damaged: list[str]) -> tuple[str, Summary]:
        summary = hdf5.read_summary(self._folder / "episodes" / f"{safe_name(episode_id, 'an episode')}.h5")
        with skipping(damaged.append):
            return stamp, replace(summary, patterns=tuple(finding.pattern for finding in self._findings(episode_id)))
        return "", summary  # with no stamp, its damaged findings are named again next time

    def _known(self) -> dict[str, tuple[str, Summary]]:
        if self._entries is None:
            with suppress(StoreError):
                self._entries = read_record(_Saved, self._folder / "index.json").entries
        return self.loaded


def _stamps(folder: Path, suffix: str) -> dict[str, str]:
    """Each file's size and time, by its stem. A change in either makes the index read it again."""
    if not folder.is_dir():
        return {}
    with os.scandir(folder) as files:
        found = [(file.name, file.stat()) for file in files if file.name.endswith(suffix) and file.name[0] != "."]
    return {name.removesuffix(suffix): f"{status.st_size}-{status.st_mtime_ns}" for name, status in found}
