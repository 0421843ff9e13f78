"""Edits as a patch against the user's own file, which is only ever read."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agmr.cache.store import Source
from agmr.interp.context.edits import apply_edits
from agmr.interp.context.splice import require_placed, splice
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_bytes
from agmr.interp.importers.locate import find_segments
from agmr.interp.importers.markdown import html_comments
from agmr.interp.importers.text import decode, encoding_of
from agmr.interp.records import Edit, Episode, Memory, Message, Segment

PROMPT_NAME = "system_prompt.md"
_IN_LOG = re.compile(r"system|message \d+")  # the sources of segments that came from no file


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
        """Segments are found by their text, so the file may have changed elsewhere since the log was made."""
        decode(self.content, self.name)  # for its errors
        old = self.content.decode(encoding_of(self.content))
        mark, body = old[: old.startswith("\ufeff")], old.removeprefix("\ufeff")
        spans = list(find_segments([Message("system", _without_comments(body, memory))], memory.segments))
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


def rule_files(episode: Episode) -> dict[str, Memory]:
    """Each file's part of the memory, if any of it came from another file than `episode.memory_file`."""
    parts: dict[str, list[Segment]] = {}
    for segment in episode.memory.segments if episode.memory_file else ():
        parts.setdefault(segment.source.rpartition(":")[0], []).append(segment)
    files = {name: own for name, own in parts.items() if name and not _IN_LOG.fullmatch(name)}
    if files.keys() <= {episode.memory_file}:
        return {}
    return {name: replace(episode.memory, segments=tuple(own)) for name, own in files.items()}


def edits_by_file(files: Mapping[str, Memory], edits: Sequence[Edit]) -> dict[str, list[Edit]]:
    """An edit belongs to its segment's file, and a rule that is added at the end to the last file."""
    owners = {segment.id: name for name, memory in files.items() for segment in memory.segments}
    owners[""] = list(files)[-1]
    grouped: dict[str, list[Edit]] = {}
    for edit in edits:
        if edit.segment not in owners:
            raise InputError(f"cannot {edit.kind} at {edit.segment}: that segment is in none of {', '.join(files)}")
        grouped.setdefault(owners[edit.segment], []).append(edit)
    return grouped


def patch_files(files: Mapping[str, Memory], edits: Sequence[Edit], instead: Path | None = None) -> bytes:
    """One patch for several files. It applies here, or else in the folder that holds them all."""
    grouped = edits_by_file(files, edits)
    if instead and len(grouped) > 1:
        raise InputError(f"--file names one file, but the edits are to {' and '.join(grouped)}")
    paths = {name: Path(name).resolve() for name in files}
    here = instead or all(paths[name].is_relative_to(Path.cwd()) for name in grouped)
    root = os.curdir if here else os.path.commonpath([path.parent for path in paths.values()])
    return b"".join(
        MemoryDocument.read(instead or paths[name], root).patch(files[name], own) for name, own in grouped.items()
    )


def _without_comments(text: str, memory: Memory) -> str:
    """HTML comments that are no part of a segment become spaces, so that offsets still hold."""
    rules = " ".join(word for segment in memory.segments for word in segment.text.split())
    characters = list(text)
    for start, end in html_comments(text):
        if " ".join(text[start:end].split()) not in rules:
            characters[start:end] = re.sub(r"\S", " ", text[start:end])
    return "".join(characters)
