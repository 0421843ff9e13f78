"""A list of messages, bare or in a record with its tools and reward, perhaps as a request beside its response."""

import math
from typing import Any

from pydantic import ValidationError

from agmr.interp.errors import InputError
from agmr.interp.importers.calls import reply_items
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.messages import is_message, read_messages, tool_definitions, with_system
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.validation import adapter
from agmr.interp.importers.values import Object, as_text, at, dig, first, lowered, shown

# SWE-agent has both `history` (messages) and `trajectory` (its own records), so the order matters.
_MESSAGE_KEYS = (
    "messages", "traj", "conversations", "conversation", "history", "loglines", "trajectory", "input", "items",
    "contents", "prompt",
)  # fmt: skip
_GEMINI_SYSTEM = ("systeminstruction", "system_instruction")
_NAME_KEYS = ("id", "episode_id", "task_id", "instance_id")
_REWARD_KEYS = ("reward", "success", "is_success", "resolved")
_REWARD_PLACES = ("info", "metadata", "reward_info")


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def _opened(value: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """The record with its request's fields, and its messages with the reply."""
    record = lowered(value)
    record |= lowered(record["request"]) if isinstance(record.get("request"), dict) else {}
    items = next(filter(_is_chat, (embedded_json(record.get(key)) for key in _MESSAGE_KEYS)), None)
    replies = reply_items(first(record, "response", "output", "choices", "candidates"), plain=False)
    if items is None and isinstance(asked := first(record, "input", "contents", "prompt"), str) and replies:
        items = [{"role": "user", "content": asked}]
    return record, items + replies if items else []


def _holds_chat(value: Any) -> bool:
    return bool(_opened(value)[1]) if isinstance(value, dict) else _is_chat(value)


@log_format(_holds_chat, generic=True, suffixes=[".traj"])
def read_chat(value: Any, name: str, where: str) -> list[Log]:
    record, items = _opened(value) if isinstance(value, dict) else ({}, value)
    (system, tools), label = request_of(record), first(record, *_NAME_KEYS)
    with at(where):
        items = with_system(system, items)
    agent = next((v for v in (record.get("model"), record.get("model_name")) if isinstance(v, str)), "")
    name += "" if label is None else f"/{as_text(label)}"
    reward = reward_of(record, where)
    return [read_messages(items, name, where, default_agent=agent, reward=reward, tools=tool_definitions(tools))]


def request_of(request: Object) -> tuple[Any, Any]:
    """The system prompt and the tools that stand beside a request's messages. Gemini's SDKs have them in `config`."""
    config = lowered(request["config"]) if isinstance(request.get("config"), dict) else {}
    record = {key: config[key] for key in (*_GEMINI_SYSTEM, "tools") if key in config and "contents" in request}
    record |= lowered(request)
    system = first(record, "system", "instructions", "system_prompt", *_GEMINI_SYSTEM)
    return dig(system, "parts") or system, record.get("tools") or dig(record, "toolconfig", "tools")


def reward_of(record: Object, where: str) -> float | None:
    places = (place for place in (record, *map(record.get, _REWARD_PLACES)) if isinstance(place, dict))
    value = next((found for place in places if (found := first(place, *_REWARD_KEYS)) is not None), "")
    try:
        reward = math.nan if value == "" else float(adapter(float | bool).validate_python(as_text(value).strip()))
    except ValidationError:
        raise InputError(f"{where}: the reward {shown(value)} is not a number") from None
    return reward if math.isfinite(reward) else None
