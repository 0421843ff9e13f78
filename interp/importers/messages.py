"""One conversation's messages, in any vendor's dialect, as Message records.

OpenAI chat messages and Responses items, Anthropic blocks, ShareGPT turns, LangChain dumps and OpenTelemetry parts
differ in names and not in kind, so one reader takes them all, even mixed.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.text import embedded_json
from agmr.interp.records import Message, Role, ToolCall

_ROLE_NAMES: dict[Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "ai", "model", "bot", "chatgpt", "function_call", "tool_call"),
    "tool": ("tool", "function", "observation", "ipython", "function_response", "tool_response", "tool_result"),
}
_ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in names}
_ROLE_KEYS = ("role", "from")
_CONTENT_KEYS = ("content", "value", "parts", "text")
_TEXT_BLOCKS = ("text", "input_text", "output_text", "refusal")
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call", "custom_tool_call")
_RESULT_BLOCKS = (
    "tool_result",
    "mcp_tool_result",
    "tool_call_response",
    "function_call_output",
    "custom_tool_call_output",
)
_Object = dict[str, Any]


@dataclass(frozen=True)
class Log:
    """A conversation as its file gave it. `errors` are the messages that the file marks as a tool's failure."""

    name: str
    messages: tuple[Message, ...]
    errors: frozenset[int] = frozenset()
    notes: tuple[str, ...] = ()
    reward: float | None = None
    agent: str = ""
    tools: str = ""


def lowered(value: _Object) -> _Object:
    return {key.strip().lower(): item for key, item in value.items()}


def first(value: _Object, *keys: str) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    item = _unwrapped(value)
    typed = _kind(item) in (*_CALL_BLOCKS, *_RESULT_BLOCKS) or (_kind(item) in _ROLES and "content" in item)
    return typed or any(key in item for key in _ROLE_KEYS)


def read_messages(items: Iterable[Any], name: str, where: str) -> Log:
    reader = _Reader()
    for number, item in enumerate(items):
        try:
            reader.read(item)
        except InputError as error:
            raise InputError(f"{where}, message {number}: {error}") from None
    notes = tuple(f"left out {count} x {what}" for what, count in reader.left_out.items())
    return Log(name, tuple(reader.messages), frozenset(reader.errors), notes, agent=reader.agent)


def _kind(item: _Object) -> str:
    return str(item.get("type") or "").strip().lower()


def _unwrapped(value: _Object) -> _Object:
    """Log lines, completion choices and LangChain's dumps keep the message one level down."""
    item = lowered(value)
    inner = first(item, "message", "data", "kwargs", "payload")
    if isinstance(inner, dict) and not any(key in item for key in _ROLE_KEYS):
        return {"type": item.get("type"), **lowered(inner)}
    return item


class _Reader:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.errors: set[int] = set()
        self.left_out: Counter[str] = Counter()
        self.agent = ""
        self._turn: object = None  # the id of the assistant turn that a further line may continue

    def read(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise InputError(f"expected an object with a role, found {as_text(value)[:40] or 'null'!r}")
        item = _unwrapped(value)
        kind = _kind(item)
        if kind in (*_CALL_BLOCKS, *_RESULT_BLOCKS) and not any(key in item for key in _ROLE_KEYS):
            # A Responses item: a call belongs to the assistant turn before it.
            return self._add("assistant" if kind in _CALL_BLOCKS else "tool", [item], [], joins=kind in _CALL_BLOCKS)
        if not is_message(item):
            if not kind:
                raise InputError(f"it has no role; its keys are {', '.join(item) or 'none'}")
            self.left_out[f"{kind} entry"] += 1
            return None
        said = str(first(item, *_ROLE_KEYS) or kind).strip().lower()
        if said not in _ROLES:
            raise InputError(f"unknown role {said!r}; expected system, user, assistant or tool")
        content, role = first(item, *_CONTENT_KEYS, "refusal"), _ROLES[said]
        calls = _listed(embedded_json(first(item, "tool_calls", "function_call")))
        if said in _CALL_BLOCKS:  # ShareGPT keeps the call in the turn's text
            content, calls = None, _listed(embedded_json(content))
        if role == "tool" and not any(_kind(b) in _RESULT_BLOCKS for b in _listed(content) if isinstance(b, dict)):
            content = {**item, "type": "tool_result", "content": content}
        for key in ("reasoning_content", "audio"):
            self.left_out.update([f"{key} field"] if item.get(key) else [])
        if role == "assistant" and isinstance(item.get("model"), str):
            self.agent = item["model"]
        joins = role == "assistant" and item.get("id") is not None and item["id"] == self._turn
        self._add(role, _listed(content), [_call(call) for call in calls], joins, as_text(item.get("name")))
        self._turn = item.get("id") if role == "assistant" else None
        return None

    def _add(self, role: Role, blocks: list[Any], calls: list[ToolCall], joins: bool, name: str = "") -> None:
        texts, results = [], 0
        for block in blocks:
            kind = _kind(block) if isinstance(block, dict) else ""
            if kind in _RESULT_BLOCKS:
                self._result(block)
                results += 1
            elif kind in _CALL_BLOCKS:
                # LangChain lists a call both as a block and under tool_calls.
                calls += [call for call in [_call(block)] if not call.id or call.id not in [c.id for c in calls]]
            else:
                texts += self._texts(block)
        if calls and role != "assistant":
            raise InputError(f"a {role} message has tool calls; only the assistant makes them")
        if results and not (texts or calls):
            return
        if joins and self.messages and self.messages[-1].role == "assistant":
            earlier = self.messages.pop()
            texts, calls = [*filter(None, [earlier.content]), *texts], [*earlier.tool_calls, *calls]
        self.messages.append(Message(role, "\n".join(texts), tuple(calls), name=name))

    def _texts(self, block: Any) -> list[str]:
        if not isinstance(block, dict):
            return [] if block is None else [as_text(block)]
        kind = _kind(block)
        if kind in _TEXT_BLOCKS or (not kind and isinstance(block.get("text"), str)):
            return [as_text(first(block, "text", "content", "refusal"))]
        if not kind:
            return [as_text(block)]
        self.left_out[f"{kind} block"] += 1
        return []

    def _result(self, block: _Object) -> None:
        content = first(block, "content", "output", "response", "result")
        # A list of typed blocks is content; any other JSON is the tool's own data.
        blocks = isinstance(content, list) and any(isinstance(b, dict) and _is_block(_kind(b)) for b in content)
        text = "\n".join(text for part in content for text in self._texts(part)) if blocks else as_text(content)
        id_ = first(block, "tool_call_id", "tool_use_id", "call_id", "tool_call_ids", "id")
        message = Message(
            "tool", text, tool_call_id=as_text(next(iter(_listed(id_)), "")), name=as_text(block.get("name"))
        )
        asked = (call for m in reversed(self.messages) for call in m.tool_calls if call.id == message.tool_call_id)
        if block.get("is_error") is True or block.get("status") == "error":
            self.errors.add(len(self.messages))
        self.messages.append(replace(message, name=message.name or next((call.name for call in asked), "")))


def _is_block(kind: str) -> bool:
    return kind in (*_TEXT_BLOCKS, "image", "image_url", "input_image", "input_file", "document", "search_result")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _call(value: Any) -> ToolCall:
    function = value.get("function") or value.get("custom") or value if isinstance(value, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError(f"a tool call needs a name, but this one is {as_text(value)[:60]!r}")
    arguments = first(function, "arguments", "input", "args", "parameters")
    return ToolCall(function["name"], as_text(arguments) or "{}", as_text(first(value, "call_id", "id")))
