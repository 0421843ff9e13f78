"""Edits as a patch against the user's own file, which is only ever read."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agmr.app.files import read_bytes
from agmr.interp.edits import apply_edits
from agmr.interp.errors import InputError
from agmr.interp.records import Edit, Memory, Message
from agmr.interp.sources.episodes import find_segments
from agmr.interp.sources.text import decode, encoding_of
from agmr.interp.splice import require_placed, splice


@dataclass(frozen=True)
class EditedFile:
    """A file's text before and after, with its own line ends and byte-order mark."""

    old: str
    new: str
    encoding: str


def edited_file(memory: Memory, edits: Sequence[Edit], path: Path) -> EditedFile:
    """Segments are found by their text, so the file may have changed elsewhere since the log was made."""
    content = read_bytes(path)
    decode(content, str(path))  # for its errors
    encoding = encoding_of(content)
    old = content.decode(encoding)
    mark, body = old[: old.startswith("\ufeff")], old.removeprefix("\ufeff")
    spans = list(find_segments([Message("system", body)], memory.segments))
    require_placed(memory, spans, edits, str(path))
    return EditedFile(old, mark + splice(body, spans, memory, apply_edits(memory, edits))[0], encoding)


def unified_patch(memory: Memory, edits: Sequence[Edit], path: Path) -> bytes:
    """A patch that `git apply` takes in the current folder."""
    file = edited_file(memory, edits, path)
    if file.encoding not in ("utf-8", "cp1252"):
        raise InputError(f"{path} is saved as {file.encoding}, which git treats as binary; save it as UTF-8")
    name = os.path.relpath(path)
    if name.startswith(f"..{os.sep}"):
        name = path.name  # git applies nothing outside its folder, so this patch is for the file's own
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (file.old, file.new))
    hunks = list(difflib.unified_diff(old, new))[2:]
    body = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in hunks)
    try:
        encoded = body.encode(file.encoding)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{path} is saved as {file.encoding}, which lacks {body[error.start]!r}; save it as UTF-8"
        ) from error
    name = Path(name).as_posix()
    return os.fsencode(f"--- a/{name}\t\n+++ b/{name}\t\n") + encoded
