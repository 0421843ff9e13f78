"""The results of the tools that Anthropic's servers run, such as web search and code execution."""

from typing import Any

from agmr.interp.importers.failures import flagged
from agmr.interp.importers.messages import result_block
from agmr.interp.importers.registry import dialect
from agmr.interp.importers.values import Object, listed, text_at


@dialect
def server_result(block: Object) -> list[Any] | None:
    kind = block.get("type")
    if not isinstance(kind, str) or not kind.endswith("_tool_result") or kind == "mcp_tool_result":
        return None
    parts = [part for part in listed(block.get("content")) if isinstance(part, dict)]
    failed = flagged(block) or any(text_at(part, "type").endswith("_error") or flagged(part) for part in parts)
    readable = [{key: value for key, value in part.items() if not key.startswith("encrypted_")} for part in parts]
    return [result_block(readable or block.get("content"), block.get("tool_use_id"), failed)]
