"""Entries as Markdown, and back. What a plain file cannot say of an entry goes in a comment around it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import cast

from agmr.interp.errors import InputError
from agmr.interp.importers.markdown import heading_lines
from agmr.interp.importers.memories import cut
from agmr.interp.importers.validation import validated
from agmr.interp.policies.entries import Entry, Kind, entry_id

FILES: dict[Kind, str] = {"procedural": "AGENTS.md", "semantic": "MEMORY.md", "episodic": "EPISODES.md"}
_MARKED = re.compile(r"^[ \t]*<!-- agmr (\{.*\}) -->[ \t]*\n((?s:.*?))\n[ \t]*<!-- /agmr -->[ \t]*$", re.MULTILINE)
_MARK = re.compile(r"^([ \t]*)(\\*<!-- /?agmr )", re.MULTILINE)
_STRAY = re.compile(r"^[ \t]*<!-- /?agmr ", re.MULTILINE)


def kind_of(name: str) -> Kind:
    """By the file's name. Any other file holds facts."""
    file_name = PurePath(name).name.lower()
    kinds: dict[str, Kind] = {file.lower(): kind for kind, file in FILES.items()}
    return "procedural" if file_name in ("claude.md", "gemini.md") else kinds.get(file_name, "semantic")


def read_entries(text: str, name: str) -> list[Entry]:
    """Text that people wrote around the comments is cut as in any memory file."""
    marked, kind = list(_MARKED.finditer(text)), kind_of(name)
    # A marked entry is blanked and not cut out, so that the text after it keeps its heading and its place.
    plain = _MARKED.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
    if stray := _STRAY.search(plain):
        raise InputError(f"{_place(text, stray.start(), name)}: an agmr comment has lost its other half")
    found = [(match.start(), _marked(match, kind, _place(text, match.start(), name))) for match in marked]
    for piece in cut(plain):
        body = plain[piece.start : piece.tail]
        found.append((piece.start, Entry(entry_id(piece.heading + body), body, kind, heading=piece.heading)))
    return unique([entry for _, entry in sorted(found, key=lambda pair: pair[0])])


def unique(entries: Sequence[Entry]) -> list[Entry]:
    """A repeated id gets a number."""
    by_id: dict[str, Entry] = {}
    for entry in entries:
        id_ = next(id_ for n in range(len(entries)) if (id_ := f"{entry.id}-{n}" if n else entry.id) not in by_id)
        by_id[id_] = replace(entry, id=id_)
    return list(by_id.values())


def write_entries(entries: Sequence[Entry], name: str) -> str:
    """Text that reads back as these entries, with as few comments as that allows."""
    sparing = "".join(_blocks(entries, kind_of(name), sparing=True))
    return sparing if read_entries(sparing, name) == list(entries) else "".join(_blocks(entries, None, sparing=False))


def _blocks(entries: Sequence[Entry], kind: Kind | None, sparing: bool) -> Iterator[str]:
    above = ""
    for entry in entries:
        yield from (f"{line}\n\n" for line in heading_lines(entry.heading, above))
        above = entry.heading
        plain = Entry(entry_id(entry.heading + entry.text), entry.text, kind or "semantic", heading=entry.heading)
        if sparing and entry == plain and not _MARK.search(entry.text):
            yield f"{entry.text}\n\n"
        else:
            details = {"id": entry.id, "kind": entry.kind, **entry.details()}
            comment = json.dumps(details, ensure_ascii=False).replace(">", "\\u003e")
            body = _MARK.sub(r"\1\\\2", entry.text)
            yield f"<!-- agmr {comment} -->\n{body}\n<!-- /agmr -->\n\n"


def _marked(match: re.Match[str], kind: Kind, where: str) -> Entry:
    if _STRAY.search(match[2]):
        raise InputError(f"{where}: an agmr comment has lost its other half")
    try:
        details = json.loads(match[1])
    except ValueError as error:
        raise InputError(f"{where}: bad JSON in an agmr comment: {error}") from None
    text = _MARK.sub(lambda mark: mark[1] + mark[2].removeprefix("\\"), match[2])
    return cast(Entry, validated(Entry, {"id": entry_id(text), "kind": kind, **details, "text": text}, where))


def _place(text: str, at: int, name: str) -> str:
    return f"{name}, line {text.count(chr(10), 0, at) + 1}"
