"""A logged step as a request for the agent's next turn."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from agmr.interp.context.prompt import shown_at
from agmr.interp.endpoint.replies import Request
from agmr.interp.importers.text import embedded_json
from agmr.interp.records import Episode, Message

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def turn_request(episode: Episode, step: int, reminder: str = "") -> Request:
    """What the agent saw before the step. A `reminder` comes last, as a message from the user."""
    *shown, _ = shown_at(episode, episode.steps[step])[0]
    messages = list(_messages([*shown, *([Message("user", reminder)] if reminder else [])]))
    tools = [{"type": "function", "function": function} for function in _declared(episode) or _inferred(episode)]
    return {"messages": messages, "temperature": 1} | ({"tools": tools} if tools else {})


def _messages(shown: Sequence[Message]) -> Iterator[dict[str, Any]]:
    """The API wants each call answered once, right after it. Logs have calls with no result, and the reverse."""
    answered = set[int]()
    for n, message in enumerate(shown):
        if message.role == "assistant" and message.tool_calls:
            ids = [f"{n:06d}{k:03d}" for k in range(len(message.tool_calls))]  # nine characters, as Mistral needs
            calls = [
                {"id": id_, "type": "function", "function": {"name": call.name, "arguments": _object(call.arguments)}}
                for id_, call in zip(ids, message.tool_calls, strict=True)
            ]
            yield {"role": "assistant", "content": message.content, "tool_calls": calls}
            end = next((k for k in range(n + 1, len(shown)) if shown[k].role == "assistant"), len(shown))
            for id_, call in zip(ids, message.tool_calls, strict=True):
                results = (k for k in range(n + 1, end) if shown[k].role == "tool" and k not in answered)
                at = next((k for k in results if shown[k].tool_call_id in (call.id, "")), -1)
                answered.add(at)
                yield {"role": "tool", "tool_call_id": id_, "content": shown[at].content if at >= 0 else "No result."}
        elif n not in answered and message.content:
            yield {"role": "user" if message.role == "tool" else message.role, "content": message.content}


def _object(arguments: str) -> str:
    """Servers parse a call's arguments, and a logged call's need not be a JSON object."""
    return arguments if isinstance(embedded_json(arguments), dict) else json.dumps({"input": arguments})


def _declared(episode: Episode) -> list[dict[str, Any]]:
    """Each API has its own name for a tool's schema. A provider's built-in tool has no name, and is left out."""
    functions = [tool.get("function", tool) for tool in json.loads(episode.tools or "[]")]
    return [
        {
            "name": function["name"],
            "description": function.get("description") or "",
            "parameters": next(
                (function[key] for key in ("parameters", "input_schema", "inputSchema") if function.get(key)),
                {"type": "object", "properties": {}},
            ),
        }
        for function in functions
        if isinstance(function, dict) and "name" in function
    ]


def _inferred(episode: Episode) -> list[dict[str, Any]]:
    """Most logs do not record the tools, so they are told from the calls."""
    arguments: dict[str, dict[str, Any]] = {}
    for call in (call for message in episode.messages for call in message.tool_calls):
        for name, value in json.loads(_object(call.arguments)).items():
            kind = _TYPES.get(type(value), "string")
            arguments.setdefault(call.name, {})[name] = {"type": kind} | ({"items": {}} if kind == "array" else {})
        arguments.setdefault(call.name, {})
    return [
        {"name": name, "description": "", "parameters": {"type": "object", "properties": properties}}
        for name, properties in sorted(arguments.items())
    ]
