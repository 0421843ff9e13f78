"""The tool items of OpenAI's Responses API, and whole responses kept among messages, as mini-swe-agent keeps them."""

from typing import Any

from agmr.interp.importers.failures import flagged
from agmr.interp.importers.messages import call_block, result_block
from agmr.interp.importers.registry import dialect
from agmr.interp.importers.values import Object, dig, first, listed, objects_at, text_at

_CLIENT_TOOLS = ("shell", "local_shell", "apply_patch", "computer", "tool_search")
_SERVER_TOOLS = ("mcp", "web_search", "file_search", "code_interpreter", "image_generation")
_CALLS = {f"{tool}_call": tool for tool in (*_CLIENT_TOOLS, *_SERVER_TOOLS)}
_OUTPUTS = (*(f"{tool}_call_output" for tool in _CLIENT_TOOLS), "tool_search_output")


@dialect
def tool_item(item: Object) -> list[Any] | None:
    """The item of a tool that the server runs holds its result too."""
    kind = item.get("type")
    if not isinstance(kind, str) or (kind not in _CALLS and kind not in _OUTPUTS):
        return None
    id_ = first(item, "call_id", "id")
    if kind in _OUTPUTS:
        output = first(item, "output", "tools")
        if kind == "shell_call_output" and isinstance(output, list):
            runs = objects_at(item, "output")
            failed = any(flagged(run) or dig(run, "outcome", "type") == "timeout" for run in runs)
            text = "\n".join(filter(None, (text_at(run, key) for run in runs for key in ("stdout", "stderr"))))
            return [result_block(text, id_, failed or flagged(item))]
        return [result_block([{"type": "image"}] if kind == "computer_call_output" else output, id_, flagged(item))]
    inputs = {key: item[key] for key in ("actions", "queries", "code", "revised_prompt") if item.get(key)}
    call = call_block(item.get("name") or _CALLS[kind], inputs or first(item, "arguments", "action", "operation"), id_)
    if _CALLS[kind] in _CLIENT_TOOLS:
        return [call]
    return [call, result_block(first(item, "error", "output", "outputs", "results"), id_, flagged(item))]


@dialect
def whole_response(item: Object) -> list[Any] | None:
    if item.get("object") != "response" or not isinstance(item.get("output"), list):
        return None
    outputs = objects_at(item, "output")
    parts = (listed(output.get("content")) if output.get("type") == "message" else [output] for output in outputs)
    return [{"role": "assistant", "model": item.get("model"), "content": [block for part in parts for block in part]}]
