"""Gemini's `contents`, as the REST API or the Python SDK spells them, and Gemini CLI's session files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.failures import flagged
from agmr.interp.importers.messages import Transcript, call_block, result_block
from agmr.interp.importers.registry import dialect, log_format
from agmr.interp.importers.values import (
    ListedObject,
    Object,
    as_text,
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
_CONTEXT = re.compile(r"\s*<session_context>")
_RULES = re.compile(r"^--- Context from: (.+) ---\n((?s:.*?))\n--- End of Context from: \1 ---$", re.MULTILINE)
_History = dict[str, ListedObject]  # messages by id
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
    """One record, or a journal. Only newer files record GEMINI.md, in a first message about the session."""
    transcript, opening = Transcript(), list[Object]()
    for number, (rows, copied) in enumerate(_histories(rows_in(value, where), transcript)):
        answered = set[str]()
        if number:  # the session's context stays where it first stood
            transcript.compact(opening)
        for id_, row in rows.items():
            is_context = _CONTEXT.match(as_text(next((dig(p, "text") or p for p in listed(row.get("content"))), "")))
            if is_context and opening:
                continue
            opening += [{"role": "user", "content": row["content"]}] if is_context else []
            with at(row.place):
                _add(transcript, row, answered, is_step=id_ not in copied)
    log = transcript.log(name, errors_in_text=("tool",), started=text_at(listed(value)[0], "startTime"))
    index, context = next(((n, m.content) for n, m in enumerate(log.messages) if _CONTEXT.match(m.content)), (0, ""))
    blocks = tuple((index, *match.span(2)) for match in _RULES.finditer(context))
    folder = match[1] if (match := _FOLDER.search(context)) else ""
    log = replace(log, folder=folder, rule_blocks=blocks, rules_role=None if blocks else "system").with_task(_CONTEXT)
    is_subagent = listed(value)[0].get("kind") == "subagent"
    return [log.spawned_by("the session that its folder is named for") if is_subagent else log]


def _histories(rows: list[ListedObject], transcript: Transcript) -> Iterator[tuple[_History, set[str]]]:
    """The messages before each compression and at the end, with the ids of those that a compression wrote or kept."""
    messages, copied = _History(), set[str]()
    for row in rows:
        after = messages
        if whole := row.get("messages") or dig(row, "$set", "messages"):
            after = {text_at(m, "id") or str(n): m for n, m in enumerate(rows_in(whole, row.place, "message"))}
        elif patch := row.get("$patch"):
            removed, order = ([*map(as_text, listed(dig(patch, key)))] for key in ("removeIds", "orderIds"))
            after = {id_: messages[id_] for id_ in order or messages if id_ in messages and id_ not in removed}
        elif "$rewindTo" in row:
            while text_at(row, "$rewindTo") in messages:
                transcript.unread["turn that was rewound"] += messages.popitem()[1].get("type") == "gemini"
        elif "type" in row:  # a message is written again when it changes
            messages[text_at(row, "id") or row.place] = row
        if after is not messages and any(
            messages[id_].get("type") == "gemini" for id_ in messages.keys() - after.keys()
        ):
            # Before a patch, the summary and the copies are written as messages that no model signed.
            while "$patch" in row and (last := next(reversed(messages))) in after and "model" not in messages[last]:
                del messages[last]
            yield messages, copied
            copied = set(after)
        messages = after
    yield messages, copied


def _add(transcript: Transcript, row: Object, answered: set[str], is_step: bool) -> None:
    """A result is kept with its call, and may be written once more as a user's message."""
    parts = [p for p in listed(row.get("content")) if str(dig(p, "functionResponse", "id")) not in answered]
    if row.get("type") == "gemini":
        calls = objects_at(row, "toolCalls")
        blocks = [call_block(call.get("name"), call.get("args"), call.get("id")) for call in calls]
        parts = [part for part in parts if part and not (calls and dig(part, "functionCall"))]
        transcript.add({"role": "assistant", "model": row.get("model"), "content": [*parts, *blocks]}, is_step)
        for call in (call for call in calls if call.get("result") is not None or flagged(call)):
            transcript.add({"role": "tool", "id": call.get("id"), "content": call.get("result")})
            if flagged(call):
                transcript.mark_failed()
            answered.add(text_at(call, "id"))
    elif row.get("type") != "user":
        transcript.left_out["notice"] += 1
    elif parts:
        transcript.add({"role": "user", "content": parts}, is_step)
