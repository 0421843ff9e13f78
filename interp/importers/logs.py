"""Detect a log's format, and find its conversations however they are wrapped."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers import react, traces
from agmr.interp.importers.messages import Log, as_text, first, is_message, lowered, read_messages
from agmr.interp.importers.text import embedded_json, json_values

# SWE-agent has both `history` (messages) and `trajectory` (its own records), so the order matters.
_MESSAGE_KEYS = (
    "messages",
    "traj",
    "conversations",
    "conversation",
    "history",
    "loglines",
    "trajectory",
    "input",
    "items",
)
_NAME_KEYS = ("id", "episode_id", "task_id", "instance_id")
_JSON_START = re.compile(r'\s*(\{|\[\s*([\[\]{"]|$))')


def read_log_text(text: str, name: str) -> list[Log]:
    """Every conversation in a file's text."""
    if not text.strip():
        raise InputError(f"{name} is empty")
    if not _JSON_START.match(text):
        if not react.is_react(text):
            raise InputError(f"{name}, line 1: this is neither JSON nor ReAct text (lines with `Action:` or `> `)")
        return _numbered(react.read_react(text, name))
    values = json_values(text, name)
    if len(values) == 1:
        return read_log_value(values[0][1], name)
    lines = [value for _, value in values]
    if any(map(is_message, lines)) or traces.is_trace(lines):
        return read_log_value(lines, name)  # one message or span a line
    return _numbered([log for line, value in values for log in _required(value, name, f"{name}, line {line}")])


def read_log_value(value: Any, name: str) -> list[Log]:
    """Every conversation in parsed JSON."""
    return _numbered(_required(value, name, name))


def _required(value: Any, name: str, where: str) -> list[Log]:
    if logs := list(_find(value, name, where)):
        return logs
    keys = f" It has the keys {', '.join(list(value)[:8])}." if isinstance(value, dict) and value else ""
    raise InputError(
        f"{where}: found no conversation. Expected a list of messages with roles, bare or under a key such as "
        f"`messages`; a Langfuse or OpenTelemetry trace; or ReAct text.{keys}"
    )


def _find(value: Any, name: str, where: str) -> Iterator[Log]:
    if traces.is_trace(value):
        yield from traces.read_traces(value, name, where)
    elif isinstance(value, list):
        if any(map(is_message, value)):
            yield read_messages(value, name, where)
            return
        found = [list(_find(item, name, f"{where}, item {n}")) for n, item in enumerate(value)]
        if any(found) and not all(found):
            raise InputError(f"{where}, item {found.index([])}: it holds no conversation, though other items do")
        yield from (log for logs in found for log in logs)
    elif isinstance(value, dict):
        if (log := _episode(lowered(value), name, where)) is not None:
            yield log
            return
        for key, item in value.items():
            yield from _find(item, f"{name}/{key}", f"{where}, under {key!r}")
    elif isinstance(value, str) and react.is_react(value):
        yield from react.read_react(value, name)


def _episode(record: dict[str, Any], name: str, where: str) -> Log | None:
    """A record that holds one conversation, perhaps as a request beside its response."""
    request = record.get("request")
    record = record | lowered(request) if isinstance(request, dict) else record
    candidates = (embedded_json(record.get(key)) for key in _MESSAGE_KEYS)
    items = next((c for c in candidates if isinstance(c, list) and any(map(is_message, c))), None)
    replies = traces.reply_items(first(record, "response", "output", "choices"), plain=False)
    if items is None and isinstance(record.get("input"), str) and replies:
        items = [{"role": "user", "content": record["input"]}]
    if items is None:
        return None
    log = read_messages(
        traces.with_system(first(record, "system", "instructions", "system_prompt"), items + replies), name, where
    )
    tools = embedded_json(record.get("tools"))
    label = first(record, *_NAME_KEYS)
    return replace(
        log,
        name=name if label is None else f"{name}/{as_text(label)}",
        reward=_reward(record, where),
        agent=log.agent or next((v for v in (record.get("model"), record.get("model_name")) if isinstance(v, str)), ""),
        tools=as_text(tools) if isinstance(tools, list) and tools and all(isinstance(t, dict) for t in tools) else "",
    )


def _reward(record: Mapping[str, Any], where: str) -> float | None:
    keys = ("reward", "success", "is_success", "resolved")
    places = [
        record,
        *(record[key] for key in ("info", "metadata", "reward_info") if isinstance(record.get(key), dict)),
    ]
    value = next((found for place in places if (found := first(dict(place), *keys)) is not None), None)
    if value is None or value == "":
        return None
    try:
        reward = float({"true": 1, "false": 0}.get(str(value).strip().lower(), value))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{where}: the reward {as_text(value)[:40]!r} is not a number") from None
    return reward if math.isfinite(reward) else None


def _numbered(logs: list[Log]) -> list[Log]:
    """Give conversations that share a name their place in the file."""
    unique = len({log.name for log in logs}) == len(logs)
    return logs if unique else [replace(log, name=f"{log.name}#{n}") for n, log in enumerate(logs)]
