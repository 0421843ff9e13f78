"""Langfuse's observations, as its API and its export give them, and as attributes of the spans that its SDKs send."""

from typing import Any

from agmr.interp.importers.calls import ModelCall, ToolRun, Work, asked_items, reply_items
from agmr.interp.importers.formats.chat import request_of
from agmr.interp.importers.formats.traces import SpanRecord, span_convention
from agmr.interp.importers.messages import with_system
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import Object, as_text, dig, first, text_at

_PREFIX = "langfuse.observation."


def _observation(record: Object) -> Work:
    kind, failed = text_at(record, "type").upper(), text_at(record, "level").upper() == "ERROR"
    asked, output = embedded_json(record.get("input")), embedded_json(record.get("output"))
    if kind != "GENERATION":
        id_ = dig(output, "tool_call_id") or dig(record, "metadata", "attributes", "gen_ai.tool.call.id")
        result = first(record, "output", *(("statusMessage", "status_message") if failed else ()))
        return ToolRun(text_at(record, "name"), as_text(id_), result, failed, certain=kind == "TOOL")
    beside = {key: item for part in (output, asked) if isinstance(part, dict) for key, item in part.items() if item}
    system, tools = request_of(beside)
    items = asked_items(first(asked, "messages", "input", "contents") or asked if isinstance(asked, dict) else asked)
    if items:
        tools = tools or [item["content"] for item in items if _is_definition(item)]
        items = with_system(system, [item for item in items if not _is_definition(item)])
    previous = beside.get("previous_response_id") or dig(record, "metadata", "previous_response_id")
    answered = reply_items(record.get("output"), plain=not failed)
    model = text_at(record, "model", "providedModelName", "provided_model_name")
    return ModelCall(items, answered, model, tools, failed, bool(previous)) if items or answered else None


@span_convention(rank=100)  # last, since it takes any span for a possible run of a tool
def langfuse_span(span: SpanRecord) -> Work:
    if "type" in span.fields and "attributes" not in span.fields:
        return _observation(span.fields)
    fields = {key.removeprefix(_PREFIX): value for key, value in span.attributes.items() if key.startswith(_PREFIX)}
    model = fields.get("model.name")
    record = {"type": "generation" if model else "span", "name": span.fields.get("name"), "model": model} | fields
    return _observation(record | {"level": "ERROR"} if span.failed else record)


def _is_definition(item: Any) -> bool:
    """The LangChain integration appends each tool's definition to the input, as a message of the role `tool`."""
    content = dig(item, "content") if dig(item, "role") == "tool" and not dig(item, "tool_call_id") else None
    return bool(dig(content, "function", "name") or dig(content, "input_schema") or dig(content, "parameters"))
