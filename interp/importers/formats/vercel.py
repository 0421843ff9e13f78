"""The Vercel AI SDK: model messages, the UI messages that a chat app stores, and telemetry spans."""

from typing import Any

from agmr.interp.importers.calls import ModelCall, ToolRun, Work, asked_items
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.formats.chat import read_chat
from agmr.interp.importers.formats.traces import SpanRecord, span_convention
from agmr.interp.importers.messages import call_block, result_block
from agmr.interp.importers.registry import dialect, log_format
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import Object, dig, first, has_rows, listed, object_at, objects_at, text_at

_FAILURES = ("error-text", "error-json", "execution-denied", "output-error", "output-denied", "tool-error")
_OUTPUTS = ("text", "json", "content", *_FAILURES)


def _is_ui_message(item: Any) -> bool:
    parts = dig(item, "parts")
    typed = has_rows(parts, "type", "text") or has_rows(parts, "type", "state") or has_rows(parts, "toolInvocation")
    return typed and "role" in item


def _is_ui_chat(value: Any) -> bool:
    items = value.get("messages") if isinstance(value, dict) else value
    return isinstance(items, list) and any(_is_ui_message(item) and "id" in item for item in items)


@log_format(_is_ui_chat)
def read_ui_messages(value: Any, name: str, where: str) -> list[Log]:
    """The server adds the system prompt, so a stored chat seldom has one."""
    return [log.with_rules_in_system() for log in read_chat(value, name, where)]


@dialect
def ui_message(item: Object) -> list[Any] | None:
    """One assistant message holds all the steps of a reply, and a tool's part holds both its call and its result."""
    if item.get("role") != "assistant" or not _is_ui_message(item):
        return None
    steps: list[tuple[list[Object], list[Object]]] = [([], [])]
    for part in objects_at(item, "parts"):
        kind, tool = text_at(part, "type"), object_at(part, "toolInvocation") or part
        if kind == "step-start" or (kind == "text" and steps[-1][1]):
            steps.append(([], []))
        said, results = steps[-1]
        if "state" in tool and "toolCallId" in tool:
            name, id_ = tool.get("toolName") or kind.removeprefix("tool-"), tool["toolCallId"]
            said.append(call_block(name, first(tool, "input", "args", "rawInput"), id_))
            if tool["state"] in ("result", "output-available", *_FAILURES):
                content = first(tool, "output", "result", "errorText") if "approval" not in tool else _answer(tool)
                results.append(result_block(content, id_, tool["state"] in _FAILURES))
        elif kind != "step-start":
            said.append(part)
    return [{"role": "assistant", "content": [*said, *results]} for said, results in steps if said]


def _answer(tool: Object) -> Any:
    return dig(tool, "approval", "reason") if tool["state"] == "output-denied" else first(tool, "output", "errorText")


@dialect
def model_part(part: Object) -> list[Any] | None:
    kind = part.get("type")
    if "toolName" not in part or kind not in (None, "tool-call", "tool-result", "tool-error"):
        return None
    if kind in (None, "tool-call"):
        call = call_block(part["toolName"], first(part, "input", "args"), part.get("toolCallId"))
        return [call] if kind or "toolCallId" in part else None
    output = first(part, "output", "result", "error")
    failed = kind in _FAILURES or part.get("isError") is True
    if dig(output, "type") in _OUTPUTS:
        output, failed = first(output, "value", "reason"), failed or output["type"] in _FAILURES
    return [result_block(output, part.get("toolCallId"), failed, part["toolName"])]


@span_convention(rank=3)
def vercel_span(span: SpanRecord) -> Work:
    a, failed = span.attributes, span.failed
    if "ai.toolCall.name" in a:
        name, id_ = text_at(a, "ai.toolCall.name"), text_at(a, "ai.toolCall.id")
        return ToolRun(name, id_, a.get("ai.toolCall.result"), failed)
    if not (asked := asked_items(embedded_json(a.get("ai.prompt.messages")))):
        return None
    text = first(a, "ai.response.text", "ai.response.object")
    calls = listed(embedded_json(a.get("ai.response.toolCalls")))
    answered = [{"role": "assistant", "content": text, "tool_calls": calls}] if text or calls else []
    return ModelCall(asked, answered, text_at(a, "ai.response.model", "ai.model.id"), a.get("ai.prompt.tools"), failed)
