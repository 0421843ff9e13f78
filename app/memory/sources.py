"""The files that hold an episode's memory, and each edit's block in them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agmr.app.memory.access import allow, is_reachable
from agmr.app.memory.documents import PROMPT_NAME, Document
from agmr.app.memory.places import Change
from agmr.cache.rule_files import Copies, Copy
from agmr.cache.store import Store
from agmr.interp.context.edits import slots_after
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_bytes
from agmr.interp.records import ADDED, Analysis, Edit, Episode, Memory, Segment, digest

_IN_LOG = re.compile(r"system|message \d+")  # the sources of segments that came from no file


@dataclass(frozen=True)
class Part:
    """One file's share of an episode's memory: the known version in which its edits are anchored.

    `key` names the file's history: its place, or for an upload or a prompt its content. `copy` was kept at analysis,
    and holds `copied`, which differs from `segments` in an episode that was read again under edits.
    """

    name: str
    key: str
    path: Path | None
    segments: tuple[Segment, ...]
    copy: Document | None
    copied: tuple[Segment, ...]
    reachable: bool = True

    def read(self, name: str) -> Document:
        """The file as it is now, or the copy of one that is not on this machine."""
        if not self.reachable:
            raise InputError(f"{self.path} is outside this project, and only the store names it")
        if self.path:
            return Document(name, read_bytes(self.path))
        if self.copy is None:
            raise InputError("the store has no copy of this file")
        return replace(self.copy, name=name)


def copy_files(episodes: Sequence[Episode], store: Store) -> Copies:
    """A pipe cannot be read a second time, and is no file to edit."""
    names = dict.fromkeys(name for episode in episodes for name in _by_file(episode))
    paths = {name: Path(name) for name in names if name and Path(name).is_file()}
    for path in paths.values():
        allow(path, store)
    return Copies(
        tuple(Copy(name, store.files.place_of(p), read_bytes(p).decode("latin-1")) for name, p in paths.items())
    )


def parts_of(analysis: Analysis, store: Store | None) -> list[Part]:
    """In the memory's order. What came from no file belongs to the prompt."""
    source = analysis.episode.made_from  # the files were copied for the episode that a replay was made from
    first = store.get(source) if store and source and source in store else analysis
    stored = store.files.copies(first.id) if store else None
    copies, copied = {copy.name: copy for copy in (stored.files if stored else ())}, _by_file(first.episode)
    parts = []
    for name, segments in _by_file(analysis.episode).items():
        path, copy, place = None, None, ""
        if not name:
            copy = _prompt(first.episode, copied.get(name, ()))
        elif store and name in copies:
            copy, place = Document(name, copies[name].content.encode("latin-1")), copies[name].place
            path = store.files.path_of(place) if place else None
            place = store.files.place_of(path) if path else ""
        else:  # an older store has no place, and a copy of the first file only
            older = store.source(first.id) if store and name == first.episode.memory_file else None
            copy = Document(name, older.content.encode("latin-1")) if older else None
            if Path(name).is_file() or not copy:
                path = Path(os.path.realpath(name))
                place = store.files.place_of(path) if store else str(path)
        key = place or digest(name, copy.content.decode("latin-1") if copy else "")
        reachable = not (path and store) or is_reachable(path, store)
        parts.append(Part(name or PROMPT_NAME, key, path, segments, copy, copied.get(name, ()), reachable))
    return parts


class Anchors:
    """Turns edits to a memory into changes to its files."""

    def __init__(self, files: Sequence[Sequence[Segment]]) -> None:
        self._places = {s.id: (file, at, s) for file, blocks in enumerate(files) for at, s in enumerate(blocks)}
        self._memory = Memory("", "", tuple(s for blocks in files for s in blocks))
        self._end = (len(files) - 1, len(files[-1]) - 1, None) if files else (0, 0, None)

    def changes(
        self, edits: Sequence[Edit], entry: str = "", token: str = "", time: float = 0.0
    ) -> Iterator[tuple[int, Change]]:
        """Each with its file's number. A rule that is added at the end goes into the last file."""
        named, memory = dict.fromkeys(edit.segment for edit in edits if edit.segment), self._memory
        if named.keys() <= self._places.keys():  # only an edit to an added segment needs the whole memory, for its id
            memory = replace(memory, segments=tuple(self._places[id_][2] for id_ in named))
        for id_, slot in slots_after(memory, edits).items():
            file, at, old = self._places[id_] if id_ else self._end
            for n, new in enumerate(s for s in slot if s.id != id_):
                yield file, Change(entry, f"{token}/{id_}/{n}", at, "before" if id_ else "after", new, time)
            if old and (edited := next((s for s in slot if s.id == id_), None)) != old:
                yield file, Change(entry, f"{token}/{id_}", at, "instead", edited)


def _by_file(episode: Episode) -> dict[str, tuple[Segment, ...]]:
    """A segment that an edit added is in the file and the section of the next, or else of the last."""
    files, segments = defaultdict(list), episode.memory.segments
    known = next((s for s in reversed(segments) if s.source != ADDED), None)
    for segment in reversed(segments):
        known = known if known and segment.source == ADDED else segment
        name = known.source.rpartition(":")[0] if episode.memory_file else ""
        files["" if _IN_LOG.fullmatch(name) else name].append(replace(segment, heading=known.heading))
    return {name: tuple(reversed(blocks)) for name, blocks in reversed(files.items())}


def _prompt(episode: Episode, segments: Sequence[Segment]) -> Document:
    by_id = {segment.id: segment for segment in segments}
    blocks = [(by_id[span.segment], span) for span in episode.placements if span.segment in by_id]
    return Document.of_prompt([message.content for message in episode.messages], blocks)
