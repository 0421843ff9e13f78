"""OpenTelemetry's conventions for generative AI: messages in attributes, in numbered attributes or in span events."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from agmr.interp.importers.calls import ModelCall, ToolRun, Work, asked_items, reply_items
from agmr.interp.importers.formats.traces import SpanRecord, attributes_of, span_convention
from agmr.interp.importers.messages import with_system
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import Object, first, objects_at, text_at

_INDEXED = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,9})\.(?:tool_calls\.(\d{1,9})\.)?(\w+)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_NO_MODEL_CALL = ("invoke_agent", "create_agent", "invoke_workflow", "embeddings", "retrieval")


@span_convention(rank=1)
def genai_span(span: SpanRecord) -> Work:
    a, failed = span.attributes, span.failed
    operation = a.get("gen_ai.operation.name")
    if operation == "execute_tool":
        result = first(a, "gen_ai.tool.call.result", "gen_ai.output", "tool_response")
        return ToolRun(text_at(a, "gen_ai.tool.name"), text_at(a, "gen_ai.tool.call.id"), result, failed)
    if operation in _NO_MODEL_CALL:
        return None
    told, chosen = _from_events(objects_at(span.fields, "events"))
    asked = asked_items(embedded_json(first(a, "gen_ai.input.messages", "gen_ai.prompt")))
    asked = asked or _indexed(a, "prompt") or told
    answered = reply_items(first(a, "gen_ai.output.messages", "gen_ai.completion", "gen_ai.output"))
    answered = answered or _indexed(a, "completion") or chosen
    if not (asked or answered):
        return None
    items = with_system(embedded_json(a.get("gen_ai.system_instructions")), asked) if asked else None
    model = text_at(a, "gen_ai.response.model", "gen_ai.request.model")
    return ModelCall(items, answered, model, a.get("gen_ai.tool.definitions"), failed)


def _indexed(attributes: Object, side: str) -> list[Any]:
    """The older convention: `gen_ai.prompt.0.role`, `gen_ai.completion.0.tool_calls.0.name`."""
    messages: dict[int, Object] = defaultdict(dict)
    calls: dict[int, dict[int, Object]] = defaultdict(lambda: defaultdict(dict))
    for key, value in attributes.items():
        if (match := _INDEXED.fullmatch(key)) and match[1] == side:
            message = messages[int(match[2])]
            (calls[int(match[2])][int(match[3])] if match[3] else message)[match[4]] = value
    role = "user" if side == "prompt" else "assistant"
    return [
        {"role": role, **messages[n], "tool_calls": [call for _, call in sorted(calls[n].items())]}
        for n in sorted(messages)
    ]


def _from_events(events: Iterable[Object]) -> tuple[list[Any], list[Any]]:
    """The convention with one span event a message."""
    asked, answered = [], []
    for event in events:
        body = attributes_of(event.get("attributes"))
        if match := _MESSAGE_EVENT.fullmatch(text_at(event, "name")):
            asked.append({"role": match[1], **body})
        elif event.get("name") == "gen_ai.choice":
            message = embedded_json(body.get("message"))
            answered.append({"role": "assistant", **(message if isinstance(message, dict) else {"content": message})})
    return asked, answered[:1]
