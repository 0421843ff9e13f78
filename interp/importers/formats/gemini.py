"""Gemini's `contents`, as the REST API or the Python SDK spells them, and Gemini CLI's session files."""

import re
from dataclasses import replace
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.failures import flagged
from agmr.interp.importers.messages import Transcript, call_block, result_block
from agmr.interp.importers.registry import dialect, log_format
from agmr.interp.importers.values import (
    ListedObject,
    Object,
    at,
    dig,
    first,
    has_rows,
    listed,
    objects_at,
    rows_in,
    text_at,
)

_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
_FIELDS = (
    "functionCall", "functionResponse", "function_call", "function_response", "executableCode", "executable_code",
    "codeExecutionResult", "code_execution_result", *_MEDIA,
)  # fmt: skip
_FOLDER = re.compile(r"\*\*Workspace Directories:\*\*\n +- (.+)")


@dialect
def gemini_part(part: Object) -> list[Any] | None:
    if "type" in part or "role" in part:
        return None
    if part.get("thought") is True:
        return [{"type": "thought"}]
    if part.keys() == {"parts"}:
        return [{"role": "user"} | part]
    field = next((key for key in _FIELDS if isinstance(part.get(key), dict)), None)
    if field is None:
        return None
    body, kind = part[field], field.replace("_", "").lower()
    if kind == "functioncall":
        return [call_block(body.get("name"), first(body, "args", "arguments"), body.get("id"))]
    if kind == "functionresponse":
        response = body.get("response")
        failed = isinstance(response, dict) and flagged(response)
        if isinstance(response, dict) and list(response) in (["output"], ["error"]):  # the API's two reserved keys
            (response,) = response.values()
        return [result_block(response, body.get("id"), failed, body.get("name"))]
    if kind == "executablecode":
        return [call_block("code_execution", {"code": body.get("code")}, None)]
    if kind == "codeexecutionresult":
        return [result_block(body.get("output"), None, body.get("outcome") not in (None, "OUTCOME_OK"))]
    return [{"type": "media"}]


@log_format(lambda value: has_rows(listed(value)[:1], "sessionId", "projectHash"))
def read_gemini_cli(value: Any, name: str, where: str) -> list[Log]:
    """One record, or a journal in which a message is written again when it changes. GEMINI.md is not recorded."""
    messages: dict[str, ListedObject] = {}
    transcript, answered, turns = Transcript(), set[str](), set[str]()
    for row in rows_in(value, where):
        written = {}
        if whole := row.get("messages") or dig(row, "$set", "messages"):
            written = {text_at(m, "id") or str(n): m for n, m in enumerate(rows_in(whole, row.place, "message"))}
            messages.clear()
        elif "$rewindTo" in row:
            while text_at(row, "$rewindTo") in messages:
                messages.popitem()
        elif "type" in row:
            written = {text_at(row, "id") or row.place: row}
        messages |= written
        turns.update(id_ for id_, message in written.items() if message.get("type") == "gemini")
    for row in messages.values():
        with at(row.place):
            _add(transcript, row, answered)
    transcript.unread["turn that was rewound or compressed away"] = len(turns - messages.keys())
    log = transcript.log(name, rules_role="system", errors_in_text=("tool",))
    context = next((m.content for m in log.messages if m.content.startswith("<session_context>")), "")
    folder = match[1] if (match := _FOLDER.search(context)) else ""
    log = replace(log, folder=folder, started=text_at(listed(value)[0], "startTime"))
    is_subagent = listed(value)[0].get("kind") == "subagent"
    return [log.spawned_by("the session that its folder is named for") if is_subagent else log]


def _add(transcript: Transcript, row: Object, answered: set[str]) -> None:
    """A result is kept with its call, and may be written once more as a user's message."""
    parts = [p for p in listed(row.get("content")) if str(dig(p, "functionResponse", "id")) not in answered]
    if row.get("type") == "gemini":
        calls = objects_at(row, "toolCalls")
        blocks = [call_block(call.get("name"), call.get("args"), call.get("id")) for call in calls]
        parts = [part for part in parts if part and not (calls and dig(part, "functionCall"))]
        transcript.add({"role": "assistant", "model": row.get("model"), "content": [*parts, *blocks]})
        for call in (call for call in calls if call.get("result") is not None or flagged(call)):
            transcript.add({"role": "tool", "id": call.get("id"), "content": call.get("result")})
            if flagged(call):
                transcript.mark_failed()
            answered.add(text_at(call, "id"))
    elif row.get("type") != "user":
        transcript.left_out["notice"] += 1
    elif parts:
        transcript.add({"role": "user", "content": parts})
