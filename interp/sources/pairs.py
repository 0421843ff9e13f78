"""A supervision set for the head score, from JSONL: one (prompt, key context) pair a line."""

from __future__ import annotations

from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.heads import Example
from agmr.interp.records import Message, Placement
from agmr.interp.sources.messages import lowered, read_messages
from agmr.interp.sources.text import json_values


def read_pairs(text: str, name: str, need_action: bool = True) -> list[Example]:
    """Each pair has `prompt` (text) or `messages`, the `key` that stands once in it, and the right `action`."""
    values = [
        (line, item)
        for line, value in json_values(text, name)
        for item in (value if isinstance(value, list) else [value])
    ]
    if not values:
        raise InputError(f"{name} holds no pairs")
    return [_example(value, f"{name}, line {line}", need_action) for line, value in values]


def _example(value: Any, where: str, need_action: bool) -> Example:
    pair = lowered(value) if isinstance(value, dict) else {}
    prompt, key, action = pair.get("messages", pair.get("prompt")), pair.get("key"), pair.get("action") or ""
    if not isinstance(prompt, str | list) or not isinstance(key, str) or not key.strip() or not isinstance(action, str):
        raise InputError(f'{where}: expected {{"prompt": text, "key": text in the prompt, "action": text}}')
    if need_action and not action.strip():
        raise InputError(f'{where}: the `action` reading needs an "action"; add one, or use --query last')
    messages = (Message("user", prompt),) if isinstance(prompt, str) else read_messages(prompt, "", where).messages
    key = key.strip()
    if (count := sum(message.content.count(key) for message in messages)) != 1:
        raise InputError(f"{where}: the key stands {count} times in the prompt, and must stand exactly once")
    index = next(i for i, message in enumerate(messages) if key in message.content)
    start = messages[index].content.index(key)
    placement = Placement("key", index, start, start + len(key), start + len(key))
    return Example((*messages, Message("assistant", action)), ((len(messages), placement),))
