"""Langfuse and OpenTelemetry GenAI traces, which record model calls and not conversations.

A call whose input goes on from the calls before it extends their conversation; any other starts a new one.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.messages import Log, is_message, read_messages, with_system
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import as_text, first
from agmr.interp.records import Message

_Object = dict[str, Any]
_INDEXED = re.compile(r"gen_ai\.(prompt|completion)\.(\d+)\.(?:tool_calls\.(\d+)\.)?(\w+)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


@dataclass(frozen=True)
class _Call:
    """A model call or, with no `model`, a tool's result. `asked` is None where a trace omits the repeated input."""

    trace: str
    start: Any
    asked: list[Any] | None
    answered: list[Any]
    model: str | None
    tools: Any = None


def is_trace(value: Any) -> bool:
    return next(_records(value), None) is not None


@log_format(is_trace)
def read_traces(value: Any, name: str, where: str) -> Iterator[Log]:
    by_trace = defaultdict(list)
    for record in _records(value):
        if call := _span(record) if "attributes" in record else _observation(record):
            by_trace[call.trace].append(call)
    logs = [log for calls in by_trace.values() for log in _conversations(calls, name, where)]
    if not logs:
        raise InputError(
            f"{where}: this trace records no model call's messages. Turn on content capture in the tracer."
        )
    return iter(logs)


def reply_items(output: Any, plain: bool = True) -> list[Any]:
    """A model's answer as messages. With `plain`, anything that is no message counts as the assistant's text."""
    value = embedded_json(output)
    if isinstance(value, dict) and not is_message(value):
        value = first(value, "choices", "output", "messages") or value
    items = value if isinstance(value, list) else [value]
    if any(map(is_message, items)):
        return items[:1] if "finish_reason" in items[0] else items  # further choices are alternatives
    if items and all(isinstance(item, dict) and "tool.name" in item for item in items):
        calls = [{"name": item["tool.name"], "arguments": item.get("tool.args")} for item in items]
        return [{"role": "assistant", "tool_calls": calls}]
    return [{"role": "assistant", "content": as_text(output)}] if plain and output else []


def _records(value: Any) -> Iterator[_Object]:
    """The spans or observations, under the keys that exporters put them."""
    if isinstance(value, list):
        for item in value:
            yield from _records(item)
    elif isinstance(value, dict):
        if ("attributes" in value and value.keys() & {"context", "traceId", "trace_id"}) or (
            "type" in value and value.keys() & {"traceId", "trace_id"} and value.keys() & {"startTime", "start_time"}
        ):
            yield value
            return
        for key in (
            "spans",
            "resourceSpans",
            "scopeSpans",
            "resource_spans",
            "scope_spans",
            "observations",
            "trace",
            "data",
        ):
            yield from _records(value.get(key))


def _observation(record: _Object) -> _Call | None:
    trace, start = as_text(first(record, "traceId", "trace_id")), first(record, "startTime", "start_time")
    kind = as_text(record["type"]).upper()
    if kind == "TOOL":
        return _Call(
            trace, start, None, [{"role": "tool", "name": record.get("name"), "content": record.get("output")}], None
        )
    if kind != "GENERATION":
        return None
    asked, output = embedded_json(record.get("input")), embedded_json(record.get("output"))
    beside = {key: item for part in (output, asked) if isinstance(part, dict) for key, item in part.items() if item}
    items = _asked(first(asked, "messages", "input") or asked if isinstance(asked, dict) else asked)
    items = items and with_system(first(beside, "system", "instructions"), items)
    return _Call(
        trace, start, items, reply_items(record.get("output")), as_text(record.get("model")), beside.get("tools")
    )


def _asked(value: Any) -> list[Any] | None:
    items = value if isinstance(value, list) else [value]
    return (
        None if not value else items if any(map(is_message, items)) else [{"role": "user", "content": as_text(value)}]
    )


def _span(record: _Object) -> _Call | None:
    context = record["context"] if isinstance(record.get("context"), dict) else record
    trace = as_text(first(context, "trace_id", "traceId"))
    start = first(record, "start_time", "startTimeUnixNano", "start_time_unix_nano")
    events = [event for event in record.get("events") or () if isinstance(event, dict)]
    a = _attributes(record["attributes"])
    for event in events:
        a = {key: item for key, item in _attributes(event.get("attributes")).items() if key.startswith("gen_ai.")} | a
    operation = a.get("gen_ai.operation.name")
    if operation == "execute_tool":
        result = first(a, "gen_ai.tool.call.result", "gen_ai.output")
        reply = {
            "role": "tool",
            "name": a.get("gen_ai.tool.name"),
            "id": a.get("gen_ai.tool.call.id"),
            "content": result,
        }
        return _Call(trace, start, None, [reply], None)
    if operation in ("invoke_agent", "create_agent", "embeddings"):
        return None
    told, chosen = _from_events(events)
    asked = _asked(embedded_json(first(a, "gen_ai.input.messages", "gen_ai.prompt"))) or _indexed(a, "prompt") or told
    answered = reply_items(first(a, "gen_ai.output.messages", "gen_ai.completion", "gen_ai.output"))
    answered = answered or _indexed(a, "completion") or chosen
    if not (asked or answered):
        return None
    items = with_system(embedded_json(a.get("gen_ai.system_instructions")), asked) if asked else None
    model = as_text(first(a, "gen_ai.response.model", "gen_ai.request.model"))
    return _Call(trace, start, items, answered, model, embedded_json(a.get("gen_ai.tool.definitions")))


def _attributes(value: Any) -> _Object:
    """An SDK writes a mapping; OTLP a list of typed values."""
    if isinstance(value, list):
        return {str(item.get("key")): _otlp(item.get("value")) for item in value if isinstance(item, dict)}
    return value if isinstance(value, dict) else {}


def _otlp(value: Any) -> Any:
    if not isinstance(value, dict) or len(value) != 1:
        return value or None
    ((kind, inner),) = value.items()
    values = inner.get("values") or [] if isinstance(inner, dict) else []
    return _attributes(values) if kind == "kvlistValue" else list(map(_otlp, values)) if kind == "arrayValue" else inner


def _indexed(attributes: _Object, side: str) -> list[Any]:
    """The older convention: `gen_ai.prompt.0.role`, `gen_ai.completion.0.tool_calls.0.name`."""
    messages: dict[int, _Object] = defaultdict(dict)
    calls: dict[int, dict[int, _Object]] = defaultdict(lambda: defaultdict(dict))
    for key, value in attributes.items():
        if (match := _INDEXED.fullmatch(key)) and match[1] == side:
            message = messages[int(match[2])]
            (calls[int(match[2])][int(match[3])] if match[3] else message)[match[4]] = value
    role = "user" if side == "prompt" else "assistant"
    return [
        {"role": role, **messages[n], "tool_calls": [call for _, call in sorted(calls[n].items())]}
        for n in sorted(messages)
    ]


def _from_events(events: Iterable[_Object]) -> tuple[list[Any], list[Any]]:
    """The convention with one span event a message."""
    asked, answered = [], []
    for event in events:
        body = _attributes(event.get("attributes"))
        if match := _MESSAGE_EVENT.fullmatch(as_text(event.get("name"))):
            asked.append({"role": match[1], **body})
        elif event.get("name") == "gen_ai.choice":
            message = embedded_json(body.get("message"))
            answered.append({"role": "assistant", **(message if isinstance(message, dict) else {"content": message})})
    return asked, answered[:1]


def _conversations(calls: list[_Call], name: str, where: str) -> list[Log]:
    logs: list[Log] = []
    # Times are ISO text or nanoseconds since 1970, and both sort as text.
    for call in sorted(calls, key=lambda call: as_text(call.start)):
        log = read_messages([*(call.asked or ()), *call.answered], name, where)
        tools = call.tools if isinstance(call.tools, list) and all(isinstance(t, dict) for t in call.tools) else None
        log = replace(log, agent=call.model or "", tools=as_text(tools or None))
        if call.asked is None:
            if logs:
                last = logs[-1]
                logs[-1] = replace(last, messages=last.messages + log.messages, notes=last.notes + log.notes)
        elif (earlier := next((n for n, old in enumerate(logs) if _continues(log, old)), None)) is not None:
            del logs[earlier]
            logs.append(log)
        else:
            logs.append(log)
    return logs


def _continues(new: Log, old: Log) -> bool:
    def said(messages: Iterable[Message]) -> list[tuple[str, str, list[str]]]:
        return [(m.role, m.content.strip(), [call.name for call in m.tool_calls]) for m in messages if m.role != "tool"]

    before = said(old.messages)
    return said(new.messages)[: len(before)] == before
