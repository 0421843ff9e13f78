"""Edits to one file, apart from any history: for an evaluator, and for programs that make their own patches."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agmr.app.memory.documents import PROMPT_NAME as PROMPT_NAME
from agmr.app.memory.documents import Document
from agmr.app.memory.history import file_patch
from agmr.app.memory.plan import as_written, edited
from agmr.app.memory.sources import Anchors, parts_of
from agmr.cache.kinds import Source
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_bytes
from agmr.interp.records import Analysis, Edit, Episode, Memory


@dataclass(frozen=True)
class MemoryDocument:
    """The bytes that hold a memory, with their own line ends and byte-order mark. A patch calls them `name`."""

    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path, root: str = os.curdir) -> MemoryDocument:
        path = Path(os.path.realpath(path)) if path.is_symlink() else path  # git would patch the link itself
        name = os.path.relpath(path, root)
        # git applies nothing outside its folder, so such a patch is for the file's own.
        return cls(path.name if name.startswith(f"..{os.sep}") else Path(name).as_posix(), read_bytes(path))

    @classmethod
    def of_prompt(cls, episode: Episode) -> MemoryDocument:
        holders = sorted({placement.message for placement in episode.placements})
        return cls(PROMPT_NAME, "\n\n".join(episode.messages[index].content for index in holders).encode())

    @classmethod
    def of_source(cls, source: Source) -> MemoryDocument:
        return cls(source.name, source.content.encode("latin-1"))

    @property
    def source(self) -> Source:
        return Source(self.name, self.content.decode("latin-1"))

    def edited(self, memory: Memory, edits: Sequence[Edit]) -> str:
        return self._edited(memory, edits).text

    def patch(self, memory: Memory, edits: Sequence[Edit]) -> bytes:
        return file_patch(self.name, self.content, self._edited(memory, edits).content)

    def _edited(self, memory: Memory, edits: Sequence[Edit]) -> Document:
        changes = [change for _, change in Anchors([memory.segments]).changes(edits)]
        return edited(Document(self.name, self.content), memory.segments, changes)


def memory_texts(analysis: Analysis, edits: Sequence[Edit], store: Store | None) -> tuple[str, str]:
    """The memory's whole text, without the edits and with them.

    It is that of the user's files as they are; or as they were analysed, if a file or an edit's block is gone.
    """
    parts, sides = parts_of(analysis, store), []
    changes = list(Anchors([part.segments for part in parts]).changes(edits))
    for number, part in enumerate(parts):
        own = [change for file, change in changes if file == number]
        try:
            before = Document(part.name, read_bytes(part.path)) if part.path else as_written(part, ())
            sides.append((before, edited(before, part.segments, own)))
        except InputError:
            if part.copy is None:
                raise
            sides.append((as_written(part, ()), as_written(part, own)))
    without, with_ = ("\n\n".join(pair[side].text.lstrip("\ufeff") for pair in sides) for side in (0, 1))
    return without, with_
