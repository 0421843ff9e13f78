"""Which changes have reached each file: by an apply, or by a patch that the user applied."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from agmr.app.memory.lines import was_patched
from agmr.cache.decisions import Application, Mark, Written
from agmr.cache.store import Store

_OPEN_OFFERS = 8  # each costs a diff of the file
_DOWNLOAD = "download:"  # starts a place that is no path


class Marks:
    def __init__(self, log: Mapping[int, Application]) -> None:
        self._log, self._tokens = log, defaultdict[str, set[str]](set)
        self._offers = defaultdict[str, list[tuple[Written, list[Mark]]]](list)
        for entry in log.values():
            for file in entry.files:
                if marks := [mark for mark in entry.marks if mark.place == file.place]:
                    self._offers[file.place].append((file, marks))
            for mark in () if entry.files else entry.marks:
                (self._tokens[mark.place].add if mark.applied else self._tokens[mark.place].discard)(mark.token)
                self._offers[mark.place].clear()

    def recorded(self, place: str) -> set[str]:
        return self._tokens[place]

    def held(self, place: str, content: bytes) -> set[str]:
        """Those, and what the latest patch or unfinished write that shows in the file has changed."""
        now, offers = content.decode("latin-1"), self._offers[place][: -_OPEN_OFFERS - 1 : -1]
        marks = next((marks for file, marks in offers if was_patched(file.before, file.after, now)), [])
        return self._tokens[place] - {mark.token for mark in marks} | {mark.token for mark in marks if mark.applied}

    def last_apply(self, places: Collection[str] | None) -> int:
        """The number of the latest apply, to any of these files, that has not been undone; or 0."""
        undone = {entry.undoes for entry in self._log.values()}
        applies = ((n, entry) for n, entry in self._log.items() if n not in undone and not entry.offered)
        return max(
            (n for n, e in applies if any(places is None or file.place in places for file in e.files)), default=0
        )


def downloads(store: Store) -> list[dict[str, tuple[bytes, bytes]]]:
    """The patches for files that are out of reach, oldest first: each file before and after, by its history's key."""
    return [
        {f.place.removeprefix(_DOWNLOAD): (f.before.encode("latin-1"), f.after.encode("latin-1")) for f in entry.files}
        for entry in store.decisions.applications().values()
        if entry.files and entry.files[0].place.startswith(_DOWNLOAD)
    ]


def record_download(store: Store, files: Mapping[str, tuple[bytes, bytes]]) -> None:
    if files and downloads(store)[-1:] != [files]:
        sides = (Written(_DOWNLOAD + key, *(side.decode("latin-1") for side in both)) for key, both in files.items())
        store.decisions.add(Application(tuple(sides), offered=True))


def written(store: Store, path: Path, before: bytes, after: bytes) -> Written:
    return Written(store.files.place_of(path), before.decode("latin-1"), after.decode("latin-1"))


def offer(store: Store, path: Path, before: bytes, after: bytes, marks: tuple[Mark, ...]) -> None:
    entry = Application((written(store, path, before, after),), marks, offered=True)
    if entry != next(reversed(store.decisions.applications().values()), None):
        store.decisions.add(entry)
