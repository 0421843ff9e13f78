"""Detect a log's format, and find its conversations however they are wrapped."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.messages import Log
from agmr.interp.importers.registry import reader_for
from agmr.interp.importers.text import json_values
from agmr.interp.importers.values import at

_JSON_START = re.compile(r'\s*(\{|\[\s*([\[\]{"]|$))')


def read_log_text(text: str, name: str, where: str = "") -> list[Log]:
    """Every conversation in a file's text. Errors call the file `where`, by default its name."""
    where = where or name
    if not text or text.isspace():
        raise InputError(f"{where} is empty")
    if not _JSON_START.match(text):
        if not reader_for(text):
            raise InputError(f"{where}, line 1: this is neither JSON nor ReAct text (lines with `Action:` or `> `)")
        return read_log_value(text, name, where)
    values = json_values(text, where)
    if len(values) == 1:
        return read_log_value(values[0][1], name, where)
    lines = [value for _, value in values]
    with at(where):
        is_one_log = reader_for(lines)
    if is_one_log:
        return read_log_value(lines, name, where)  # one message or span a line
    return _numbered([log for line, value in values for log in _required(value, name, f"{where}, line {line}")])


def read_log_value(value: Any, name: str, where: str = "") -> list[Log]:
    """Every conversation in parsed JSON."""
    return _numbered(_required(value, name, where or name))


def _required(value: Any, name: str, where: str) -> list[Log]:
    if logs := list(_find(value, name, where)):
        return logs
    keys = f" It has the keys {', '.join(list(value)[:8])}." if isinstance(value, dict) and value else ""
    raise InputError(
        f"{where}: found no conversation. Expected a list of messages with roles, bare or under a key such as "
        f"`messages`; an agent's session file; a trace; or ReAct text.{keys}"
    )


def _find(value: Any, name: str, where: str) -> Iterator[Log]:
    with at(where):
        read = reader_for(value)
    if read:
        yield from read(value, name, where)
    elif isinstance(value, list):
        found = [list(_find(item, name, f"{where}, item {n}")) for n, item in enumerate(value)]
        if any(found) and not all(found):
            raise InputError(f"{where}, item {found.index([])}: it holds no conversation, though other items do")
        yield from (log for logs in found for log in logs)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _find(item, f"{name}/{key}", f"{where}, under {key!r}")


def _numbered(logs: list[Log]) -> list[Log]:
    """Give conversations that share a name their place in the file."""
    unique = len({log.name for log in logs}) == len(logs)
    return logs if unique else [replace(log, name=f"{log.name}#{n}") for n, log in enumerate(logs)]
