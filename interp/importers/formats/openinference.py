"""OpenInference spans, as Arize Phoenix keeps them. Attributes are nested, or flat with dots, or some of each."""

from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.calls import ModelCall, ToolRun, Work, asked_items, reply_items
from agmr.interp.importers.formats.chat import request_of
from agmr.interp.importers.formats.traces import SpanRecord, span_convention
from agmr.interp.importers.messages import with_system
from agmr.interp.importers.text import MAX_DEPTH, embedded_json
from agmr.interp.importers.values import Object, as_text, dig, first, object_at, text_at


@span_convention(rank=2)
def openinference_span(span: SpanRecord) -> Work:
    stated = span.attributes.get("openinference.span.kind") or dig(span.attributes, "openinference", "span", "kind")
    if (kind := as_text(stated or span.fields.get("span_kind")).upper()) not in ("LLM", "TOOL"):
        return None
    a, failed = _nested(span.attributes), span.failed
    output = dig(a, "output", "value")
    if kind == "TOOL":
        id_ = dig(a, "tool", "id") or dig(a, "tool_call", "id")
        return ToolRun(as_text(dig(a, "tool", "name") or span.fields.get("name")), as_text(id_), output, failed)
    llm, request = object_at(a, "llm"), embedded_json(dig(a, "input", "value"))
    asked = [_message(item) for item in _entries(llm, "input_messages", "message")]
    if not asked and isinstance(request, dict) and (items := asked_items(first(request, "messages", "contents"))):
        asked = with_system(request_of(request)[0], items)
    # The output items of one Responses call are listed as messages of their own, and are one turn.
    turn = f"{len(asked)} {output}"
    answered = [_message(item) | {"id": turn} for item in _entries(llm, "output_messages", "message")]
    if not (asked or answered):
        return None
    tools = [tool.get("json_schema") for tool in _entries(llm, "tools", "tool")]
    answered = answered or reply_items(output, plain=not failed)
    return ModelCall(asked or None, answered, text_at(llm, "model_name"), tools, failed)


def _message(message: Object) -> Object:
    calls = _entries(message, "tool_calls", "tool_call")
    if message.get("function_call_name"):
        calls.append({"name": message["function_call_name"], "arguments": message.get("function_call_arguments_json")})
    parts = [part for part in _entries(message, "contents", "message_content") if part.get("type") != "tool_use"]
    role = "tool" if message.get("tool_call_id") else message.get("role") or "assistant"
    return message | {"role": role, "content": message.get("content") or parts, "tool_calls": calls}


def _entries(value: Object, key: str, wrapper: str) -> list[Object]:
    """A list whose items each have their fields under `wrapper`."""
    numbered = object_at(value, key)
    return [object_at(object_at(numbered, n), wrapper) for n in sorted(numbered, key=lambda n: (len(n), n))]


def _nested(flat: Object) -> Object:
    """`{"a.0.b": 1}` and `{"a": [{"b": 1}]}` both become `{"a": {"0": {"b": 1}}}`. Content stays as it is."""
    tree: Object = {}

    def put(path: list[str], value: Any) -> None:
        if len(path) > MAX_DEPTH:
            raise InputError(f"an attribute is nested deeper than the limit of {MAX_DEPTH}")
        if isinstance(value, dict | list) and path[-1] not in ("value", "content", "arguments", "json_schema"):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                put([*path, *str(key).split(".")], item)
        elif value is not None:
            node = tree
            for key in path[:-1]:
                if not isinstance(node.get(key), dict):
                    node[key] = {}
                node = node[key]
            node[path[-1]] = value

    for key, value in flat.items():
        put(key.split("."), value)
    return tree
