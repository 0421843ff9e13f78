"""Edits as a patch against the user's own file, which is only ever read."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agmr.cache.store import Source
from agmr.interp.context.edits import apply_edits
from agmr.interp.context.splice import require_placed, splice
from agmr.interp.errors import InputError
from agmr.interp.importers.episodes import find_segments
from agmr.interp.importers.files import read_bytes
from agmr.interp.importers.text import decode, encoding_of
from agmr.interp.records import Edit, Episode, Memory, Message

PROMPT_NAME = "system_prompt.md"


@dataclass(frozen=True)
class MemoryDocument:
    """The bytes that hold a memory, with their own line ends and byte-order mark. A patch calls them `name`."""

    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path) -> MemoryDocument:
        name = os.path.relpath(path)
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
        """Segments are found by their text, so the file may have changed elsewhere since the log was made."""
        decode(self.content, self.name)  # for its errors
        old = self.content.decode(encoding_of(self.content))
        mark, body = old[: old.startswith("\ufeff")], old.removeprefix("\ufeff")
        spans = list(find_segments([Message("system", body)], memory.segments))
        require_placed(memory, spans, edits, self.name)
        return mark + splice(body, spans, memory, apply_edits(memory, edits))[0]

    def patch(self, memory: Memory, edits: Sequence[Edit]) -> bytes:
        """A unified diff that `git apply` takes."""
        encoding = encoding_of(self.content)
        if encoding.startswith(("utf-16", "utf-32")):
            raise InputError(f"{self.name} is saved as {encoding}, which git treats as binary; save it as UTF-8")
        if self.name.lower().endswith((".json", ".jsonl")):
            raise InputError(f"{self.name} is JSON, and a patch is for a text file; export the edits as JSON")
        edited = self.edited(memory, edits)
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (self.content.decode(encoding), edited))
        hunks = list(difflib.unified_diff(old, new))[2:]
        body = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in hunks)
        try:
            return os.fsencode(f"--- a/{self.name}\t\n+++ b/{self.name}\t\n") + body.encode(encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self.name} is saved as {encoding}, which lacks {body[error.start]!r}; save it as UTF-8"
            ) from error
