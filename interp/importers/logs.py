"""Detect a log's format, and find its conversations however they are wrapped."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import EmptyLogError, Log
from agmr.interp.importers.files import read_bytes
from agmr.interp.importers.registry import Unpacker, known_formats
from agmr.interp.importers.text import Caveat, CutOffError, decode, encoding_of, guess_notes, json_values, line_at
from agmr.interp.importers.values import at

_JSON_START = re.compile(r'\s*(\{|\[\s*([\[\]{"]|$))')
_NOTHING = re.compile(r"\s*(\[\s*\]\s*|\{\s*\}\s*)?")


def origin_of(path: Path) -> str:
    """Every conversation of an agent has a folder of the same name, inside one that has the conversation's."""
    return f"{path.resolve().parent.name}/{path.resolve().name}" if path.is_dir() else path.name


def read_log_file(path: Path) -> list[Log]:
    """Every conversation in a file, an archive, or a folder that is one log."""
    _, unpack = known_formats().bundle_at(path)
    logs, notes = _read_bundle(path, unpack) if unpack else _read_lines(path)
    turns = [message for log in logs for message in log.messages if message.role == "assistant"]
    if turns and not any(turn.content or turn.tool_calls for turn in turns):
        notes.append(Caveat(f"{origin_of(path)}: no turn has text or a tool call in a field that agmr knows"))
    return [log.noted(*dict.fromkeys(notes)) for log in logs]


def read_log_value(value: Any, name: str, where: str = "") -> list[Log]:
    """Every conversation in parsed JSON. Errors call it `where`, by default its name."""
    return _numbered(_required(value, name, where or name))


def _read_bundle(path: Path, unpack: Unpacker) -> tuple[list[Log], list[Caveat]]:
    name, notes = origin_of(path), list[Caveat]()

    def parse(content: bytes, place: str) -> list[Any]:
        text = decode(content, place, encoding := encoding_of(content))
        if not text.strip():
            raise InputError(f"{place} is blank, so a part of the log is missing")
        notes.extend(guess_notes(name, encoding, text))
        return [value for _, value in json_values(text, place)]

    return read_log_value(unpack(path, parse), name, str(path)), notes


def _read_lines(path: Path) -> tuple[list[Log], list[Caveat]]:
    """A log that is still being written, or whose writer was killed, is read up to its last whole line."""
    content, name, where = read_bytes(path), origin_of(path), str(path)
    encoding = encoding_of(content)
    try:
        text = decode(content, where, encoding)
        return _read_text(text, name, where), guess_notes(name, encoding, text)
    except CutOffError as cut:
        try:
            logs = _read_text(text := cut.whole_lines, name, where)
        except InputError:
            raise cut from None
        if not any(log.has_turns for log in logs):  # the lost line may have been the only turn
            raise
        note = Caveat(f"{name}, line {line_at(text, len(text))}: the last line is cut off, and was not read")
        return logs, [note, *guess_notes(name, encoding, text)]


def _read_text(text: str, name: str, where: str) -> list[Log]:
    if _NOTHING.fullmatch(text):
        raise EmptyLogError(f"{where} is empty")
    if not _JSON_START.match(text):
        if not known_formats().reader_for(text):
            raise InputError(f"{where}, line 1: this is neither JSON nor ReAct text (lines with `Action:` or `> `)")
        return read_log_value(text, name, where)
    values = json_values(text, where)
    if len(values) == 1:
        return read_log_value(values[0][1], name, where)
    lines = [value for _, value in values]
    with at(where):
        is_one_log = known_formats().reader_for(lines)
    if is_one_log:
        return read_log_value(lines, name, where)  # one message or span a line
    return _numbered([log for line, value in values for log in _required(value, name, f"{where}, line {line}", True)])


def _required(value: Any, name: str, where: str, is_part: bool = False) -> list[Log]:
    if logs := (_find_in_part if is_part else _find)(value, name, where):
        return logs
    keys = f" It has the keys {', '.join(list(value)[:8])}." if isinstance(value, dict) and value else ""
    raise InputError(
        f"{where}: found no conversation. Expected a list of messages with roles, bare or under a key such as "
        f"`messages`; an agent's session file; a trace; or ReAct text.{keys}"
    )


def _find(value: Any, name: str, where: str) -> list[Log]:
    with at(where):
        read = known_formats().reader_for(value)
    if read:
        return list(read(value, name, where))
    if isinstance(value, dict):
        parts = (_find_in_part(item, f"{name}/{key}", f"{where}, under {key!r}") for key, item in value.items())
        return [log for logs in parts for log in logs]
    items = enumerate(value if isinstance(value, list) else ())
    found = [_find_in_part(item, name, f"{where}, item {n}") for n, item in items]
    if any(found) and not all(found):
        raise InputError(f"{where}, item {found.index([])}: it holds no conversation, though other items do")
    return [log for logs in found for log in logs]


def _find_in_part(value: Any, name: str, where: str) -> list[Log]:
    """One empty part does not show that the whole file is empty."""
    try:
        return _find(value, name, where)
    except EmptyLogError as error:
        raise InputError(str(error)) from None


def _numbered(logs: list[Log]) -> list[Log]:
    """Give conversations that share a name their place in the file."""
    unique = len({log.name for log in logs}) == len(logs)
    return logs if unique else [replace(log, name=f"{log.name}#{n}") for n, log in enumerate(logs)]
