"""A list of messages, bare or in a record with its tools and reward, perhaps as a request beside its response."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.formats.traces import reply_items
from agmr.interp.importers.messages import Log, is_message, read_messages, with_system
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import as_text, first, lowered

# SWE-agent has both `history` (messages) and `trajectory` (its own records), so the order matters.
_MESSAGE_KEYS = (
    "messages", "traj", "conversations", "conversation", "history", "loglines", "trajectory", "input", "items",
)  # fmt: skip
_NAME_KEYS = ("id", "episode_id", "task_id", "instance_id")


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def _opened(value: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """The record with its request's fields, and its messages with the reply."""
    record = lowered(value)
    record |= lowered(record["request"]) if isinstance(record.get("request"), dict) else {}
    items = next(filter(_is_chat, (embedded_json(record.get(key)) for key in _MESSAGE_KEYS)), None)
    replies = reply_items(first(record, "response", "output", "choices"), plain=False)
    if items is None and isinstance(record.get("input"), str) and replies:
        items = [{"role": "user", "content": record["input"]}]
    return record, items + replies if items else []


@log_format(lambda value: bool(_opened(value)[1]) if isinstance(value, dict) else _is_chat(value), generic=True)
def read_chat(value: Any, name: str, where: str) -> list[Log]:
    record, items = _opened(value) if isinstance(value, dict) else ({}, value)
    log = read_messages(with_system(first(record, "system", "instructions", "system_prompt"), items), name, where)
    tools, label = embedded_json(record.get("tools")), first(record, *_NAME_KEYS)
    declared = isinstance(tools, list) and tools and all(isinstance(tool, dict) for tool in tools)
    agent = log.agent or next((v for v in (record.get("model"), record.get("model_name")) if isinstance(v, str)), "")
    named = replace(log, name=name if label is None else f"{name}/{as_text(label)}", agent=agent)
    return [replace(named, reward=_reward(record, where), tools=as_text(tools) if declared else "")]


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
