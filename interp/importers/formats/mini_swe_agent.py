"""What mini-swe-agent adds to chat messages: a last entry that says why it stopped, and its own format errors."""

from typing import Any

from agmr.interp.importers.registry import dialect
from agmr.interp.importers.values import Object, dig


@dialect
def mini_message(item: Object) -> list[Any] | None:
    if item.get("role") == "exit":
        return [{"type": "exit"}]
    return [item | {"is_error": True}] if dig(item, "extra", "interrupt_type") == "FormatError" else None
