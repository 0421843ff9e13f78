"""Amazon Bedrock's Converse API, whose blocks are named by their one key, and Bedrock's model invocation logs."""

from collections.abc import Iterable
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.failures import flagged
from agmr.interp.importers.formats.chat import read_chat
from agmr.interp.importers.messages import call_block, result_block
from agmr.interp.importers.registry import dialect, log_format
from agmr.interp.importers.values import Object, as_text, dig, first, has_rows, listed, object_at, objects_at

_LEFT_OUT = ("image", "document", "video", "audio", "reasoningContent", "searchResult")


@dialect
def converse_block(block: Object) -> list[Any] | None:
    if len(block) != 1 or not isinstance(body := next(iter(block.values())), dict):
        return None
    (kind,) = block
    if kind == "toolUse":
        return [call_block(body.get("name"), body.get("input"), body.get("toolUseId"))]
    if kind == "toolResult":
        return [result_block([*map(_part, objects_at(body, "content"))], body.get("toolUseId"), flagged(body))]
    if kind == "guardContent":
        return [object_at(body, "text") or {"type": "image"}]
    if kind == "citationsContent":
        return listed(body.get("content"))
    return [] if kind == "cachePoint" else [{"type": kind}] if kind in _LEFT_OUT else None


def _part(part: Object) -> Object:
    content = first(part, "text", "json")
    return {"type": "document"} if content is None else {"type": "text", "text": as_text(content)}


@log_format(lambda value: has_rows(dig(value, "input", "inputBodyJson", "messages"), "role"))
def read_invocation(value: Any, name: str, where: str) -> Iterable[Log]:
    request, response = value["input"]["inputBodyJson"], dig(value, "output", "outputBodyJson")
    return read_chat({"request": request, "response": response, "model": value.get("modelId")}, name, where)
