"""Read a chat completion: what the model answered, without its reasoning, and whether the answer is whole."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from agmr.interp.records import ToolCall

Request = dict[str, Any]
# The API's own two reasons for a whole answer, and the words that other servers have for them.
_FINISHED = {"", "stop", "tool_calls", "function_call", "tool_use", "eos", "eos_token", "end_turn", "stop_sequence"}
_ENDINGS = {"length": "it was cut off at the token limit", "content_filter": "a content filter withheld it"}


@dataclass(frozen=True)
class Completion:
    """`fault` says why this is no answer. The text of such a one may be half a thought, and must not be used."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    fault: str = ""


class _ReplyPart(BaseModel):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class _Function(BaseModel):
    name: str
    arguments: str | dict[str, Any] = "{}"


class _ToolCallReply(BaseModel):
    function: _Function


class _ReplyMessage(BaseModel):
    content: str | list[_ReplyPart] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCallReply] | None = None


class _ReplyChoice(BaseModel):
    message: _ReplyMessage
    finish_reason: str | None = None


class _Response(BaseModel):
    choices: list[_ReplyChoice] = Field(min_length=1)


def read_completion(body: str) -> Completion:
    """Raises ValueError for what is no chat completion."""
    choice = _Response.model_validate_json(body).choices[0]
    message = choice.message
    parts = message.content if isinstance(message.content, list) else [_ReplyPart(text=message.content)]
    text = "".join(part.text or "" for part in parts if part.type in ("text", "output_text"))
    refusal = message.refusal or "".join(part.refusal or "" for part in parts)
    functions = [call.function for call in message.tool_calls or ()]
    calls = tuple(
        ToolCall(f.name, f.arguments if isinstance(f.arguments, str) else json.dumps(f.arguments), f"sample{n:03d}")
        for n, f in enumerate(functions)
    )
    reason = (choice.finish_reason or "").lower()
    ending = "" if reason in _FINISHED else _ENDINGS.get(reason, f"it ended for the reason {reason!r}")
    return completion_of(text, calls, f"the model refused: {refusal}" if refusal else ending)


def completion_of(text: str, calls: tuple[ToolCall, ...] = (), fault: str = "") -> Completion:
    # A template may open the block itself, so that the reply only closes it.
    text = text.rpartition("</think>")[2].strip()
    if not fault and text.startswith("<think>"):
        fault = "it ended inside the model's reasoning"
    return Completion(text, calls, fault or ("" if text or calls else "it was empty"))


def json_objects(text: str) -> Iterator[Any]:
    """Each outermost object. Models wrap their JSON in prose or a code fence, which may have braces of its own."""
    decoder, at = json.JSONDecoder(strict=False), 0
    while (start := text.find("{", at)) >= 0:
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            at = max(error.pos, start + 1)  # an object inside a broken one is no answer
        else:
            yield value
