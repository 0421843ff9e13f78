"""The output of `opencode export`. AGENTS.md is not recorded."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.messages import Transcript
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.values import Object, at, dig, first, has_rows, object_at, objects_at, rows_in, text_at

_YEAR_3000 = 32_503_680_000_000  # in milliseconds


@log_format(lambda value: has_rows(dig(value, "messages"), "info", "parts"))
def read_opencode(value: Any, name: str, where: str) -> list[Log]:
    """A fork copies its parent's messages with their times, so they are older than the session."""
    rows, transcript = rows_in(value["messages"], where, "message"), Transcript()
    items, tail_start = dict[str, Object](), ""
    created = _created(value) or _created(rows[0])
    for row in rows:
        with at(row.place):
            info, parts = object_at(row, "info"), objects_at(row, "parts")
            item: Object = {"role": info.get("role"), "parts": list(_ui_parts(parts, transcript))}
            transcript.agent = text_at(info, "modelID") or transcript.agent
            items[text_at(info, "id") or row.place] = item
            if marker := next((part for part in parts if part.get("type") == "compaction"), None):
                tail_start = text_at(marker, "tail_start_id")
            elif info.get("summary") is True and not info.get("error"):
                kept = [*items.values()][[*items].index(tail_start) :] if tail_start in items else [item]
                transcript.compact(message for message in kept if message["parts"])
            elif any(part["type"] != "step-start" for part in item["parts"]):
                transcript.add(item, is_step=not 0 < _created(row) < created)
    started = datetime.fromtimestamp(created / 1000, UTC).isoformat() if created else ""
    folder, parent = (dig(value, "info", key) for key in ("directory", "parentID"))
    log = transcript.log(name, rules_role="system", errors_in_text=(), folder=str(folder or ""), started=started)
    return [log.with_task().spawned_by(f"the session {parent}") if parent else log.with_task()]


def _created(record: Object) -> int:
    time = dig(record, "info", "time", "created")
    return time if isinstance(time, int) and 0 < time < _YEAR_3000 else 0


def _ui_parts(parts: list[Object], transcript: Transcript) -> Iterator[Object]:
    """The parts as those of the Vercel AI SDK's UI messages, which is how OpenCode sends them."""
    for part in parts:
        if (kind := text_at(part, "type")) == "tool":
            run = object_at(part, "state")
            failed = run.get("status") == "error" or dig(run, "metadata", "exit") not in (None, 0)
            state = "output-error" if failed else "output-available" if "output" in run else "input-available"
            call = {"type": "dynamic-tool", "toolName": part.get("tool"), "toolCallId": part.get("callID")}
            yield call | {"state": state, "input": run.get("input"), "output": first(run, "output", "error")}
        elif kind in ("text", "step-start") and not part.get("ignored"):
            yield {"type": kind, "text": part.get("text")}
        elif kind not in ("step-finish", "compaction"):
            transcript.left_out[f"{kind} part"] += 1
