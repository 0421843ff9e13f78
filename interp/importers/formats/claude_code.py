"""Claude Code's session files, and the `stream-json` output of `claude -p` and the Agent SDK.

A row holds one block of a turn and names its parent row. Only newer files record the system prompt and CLAUDE.md.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import EmptyLogError, Log
from agmr.interp.importers.messages import Transcript, is_message, tool_definitions
from agmr.interp.importers.registry import log_format, side_file
from agmr.interp.importers.tree import Node, branches
from agmr.interp.importers.values import (
    ListedObject,
    Object,
    as_text,
    at,
    dig,
    first_text,
    has_rows,
    listed,
    object_at,
    rows_in,
    text_at,
    word_at,
)

_LOCAL_OUTPUT = ("<local-command-stdout>", "<local-command-stderr>")
_CAVEATS = ("<local-command-caveat>", "Caveat: The messages below")
_CONTEXT = re.compile(r"Contents of .*:\n\n|<system-reminder>\n.*hook additional context: ")
_MARKS = (("parentUuid", "type"), ("leafUuid", "type"), ("parent_tool_use_id", "session_id"), ("snapshot", "messageId"))


@side_file
def is_side_file(path: Path) -> bool:
    """A sub-agent's description, the list of sessions, or a tool's output that was too long for the model."""
    return path.match("agent-*.meta.json") or path.match("sessions-index.json") or path.match("tool-results/*")


@log_format(lambda value: any(has_rows(listed(value), *keys) for keys in _MARKS))
def read_claude_code(value: Any, name: str, where: str) -> Iterator[Log]:
    rows = [row for row in rows_in(value, where) if _is_in_tree(row)]
    trees = [([rows[n] for n in path], [rows[n] for n in tree]) for path, tree in branches([*map(_node, rows)])]
    agents = [(path, tree) for path, tree in trees if not _is_warm_up(tree)]
    if not agents:
        cause = "only a warm-up call, which is no conversation" if trees else "no turn of the assistant"
        raise EmptyLogError(f"{where}: this Claude Code session has {cause}")
    logs = [(path[0], _log(_with_parallel_calls(path, tree), tree, name)) for path, tree in agents]
    callers = _callers(rows, [log for root, log in logs if not _thread(root)])
    for number, (root, log) in enumerate(logs):
        log = replace(log, folder=log.folder or first_text(rows, "cwd"))  # a stream names it once, before any agent
        if _thread(root):
            caller = callers.get(text_at(root, "parent_tool_use_id") or log.task or "")
            log = log.spawned_by(caller or f"the session {root.get('sessionId') or root.get('session_id')}")
            log = replace(log, name=f"{name}/agent-{text_at(root, 'agentId') or number}") if logs[1:] else log
        yield log


def _is_in_tree(row: ListedObject) -> bool:
    """The other rows are titles, snapshots of files and the like."""
    if "uuid" in row or "message" in row:
        return True
    if row.get("type") != "system" and is_message(row):
        raise InputError(f"{row.place}: a message of another format stands in a Claude Code session; split the file")
    return False


def _is_warm_up(tree: list[ListedObject]) -> bool:
    """Claude Code starts each sub-agent once with this word. One that goes on to use tools is read like any other."""
    return bool(_thread(tree[0])) and _text(tree[0]) == "Warmup" and not any(_ids(row, "id") for row in tree)


def _thread(row: Object) -> str:
    """Empty for the main agent."""
    return text_at(row, "parent_tool_use_id") or ((text_at(row, "agentId") or "side") if row.get("isSidechain") else "")


def _node(row: Object) -> Node:
    is_root = "parentUuid" in row and row["parentUuid"] is None and row.get("subtype") != "compact_boundary"
    parent = None if is_root else text_at(row, "parentUuid", "logicalParentUuid")
    return Node(text_at(row, "uuid"), parent, _is_turn(row), _thread(row))


def _is_turn(row: Object) -> bool:
    """Claude Code writes API errors and the like as turns of a model called <synthetic>."""
    made_up = row.get("isApiErrorMessage") or dig(row, "message", "model") == "<synthetic>"
    return word_at(row, "type") == "assistant" and not made_up


def _blocks(row: Object) -> list[Any]:
    return listed(dig(row, "message", "content"))


def _ids(row: Object, key: str) -> set[str]:
    return {text_at(block, key) for block in _blocks(row) if isinstance(block, dict)} - {""}


def _text(row: Object) -> str:
    opening = next(iter(_blocks(row)), None)
    text = opening.get("text") if isinstance(opening, dict) else opening
    return text.strip() if isinstance(text, str) else ""


def _turn_id(row: Object) -> str:
    return str(dig(row, "message", "id") or row.get("uuid") or id(row)) if _is_turn(row) else ""


def _with_parallel_calls(path: list[ListedObject], tree: list[ListedObject]) -> list[ListedObject]:
    """Calls made together fork the tree, so the rest of their turn and their results hang beside the branch."""
    on_path, turns = {row.place for row in path}, {*map(_turn_id, path)} - {""}
    waiting = {id_ for row in tree if _turn_id(row) in turns for id_ in _ids(row, "id")}
    waiting -= {id_ for row in path for id_ in _ids(row, "tool_use_id")}
    return [row for row in tree if row.place in on_path or _turn_id(row) in turns or _ids(row, "tool_use_id") & waiting]


def _log(rows: list[ListedObject], tree: list[ListedObject], name: str) -> Log:
    transcript, preserved = Transcript(), list[Object]()
    snapshots, recorded = _attachments(rows, "prompt_snapshot"), _attachments(rows, "instructions")
    system = next((found for snapshot in snapshots if (found := listed(snapshot.get("systemPrompt")))), [])
    files = _rule_files(recorded[0]) if recorded else []
    # The rule files stand before the task, and outlast every compaction.
    opening: list[Object] = [{"role": "system", "content": "\n\n".join(map(as_text, system))}] if system else []
    blocks = tuple((n, text.index(":\n\n") + 3, len(text)) for n, text in enumerate(files, len(opening)))
    opening += [{"role": "user", "content": text} for text in files]
    for message in opening:
        transcript.add(message)
    items = list(_items(rows, transcript, files))
    order = {text_at(row, "uuid"): n for n, row in enumerate(rows)}
    for row, item in zip(rows, items, strict=True):
        with at(row.place):
            if row.get("subtype") == "compact_boundary":
                span = dig(row, "compactMetadata", "preservedSegment") or {}
                head, tail = (order.get(str(dig(span, key))) for key in ("headUuid", "tailUuid"))
                preserved = [] if head is None or tail is None else [*filter(None, items[head : tail + 1])]
                if dig(span, "anchorUuid") == row.get("uuid") or not preserved:  # they stand before the summary
                    transcript.compact([*opening, *preserved])
                    preserved = []
            elif preserved and item:
                transcript.compact([*opening, item, *preserved])
                preserved = []
            elif item:
                transcript.add(item, is_step=not row.get("forkedFrom"))
    if abandoned := len({*map(_turn_id, tree)} - {*map(_turn_id, rows)} - {""}):
        transcript.left_out["turn on an abandoned branch"] = abandoned
    folder, started = first_text(rows, "cwd"), first_text(rows, "timestamp")
    tools = next(filter(None, (tool_definitions(snapshot.get("tools")) for snapshot in snapshots)), "")
    log = transcript.log(name, errors_in_text=(), tools=tools, folder=folder, started=started).with_task(_CONTEXT)
    if origin := next(filter(None, (dig(row, "forkedFrom", "sessionId") for row in rows)), None):
        log = log.noted(f"a fork of the session {origin}, whose turns are no steps here")
    return replace(log, rule_blocks=blocks, rules_role=None if recorded else "user")


def _attachments(rows: list[ListedObject], kind: str) -> list[Object]:
    return [row["attachment"] for row in rows if dig(row, "attachment", "type") == kind]


def _rule_files(attachment: Object) -> list[str]:
    """The text that the model gets for each file of an `instructions` or `nested_memory` attachment."""
    nested = {"path": attachment.get("path"), "content": dig(attachment, "content", "content")}
    files = (file for file in listed(attachment.get("files", nested)) if isinstance(dig(file, "content"), str))
    return [f"Contents of {text_at(file, 'path')}:\n\n{file['content']}" for file in files]


def _items(rows: list[ListedObject], transcript: Transcript, known_files: list[str]) -> Iterator[Object | None]:
    """Each row's message, if it has one. A turn's first row gets the blocks of all its rows."""
    turns: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        turns[_turn_id(row)] += _blocks(row)
    for row, following in zip_longest(rows, rows[1:]):
        with at(row.place):
            message = object_at(row, "message") if word_at(row, "type") in ("user", "assistant") else {}
        if turn := _turn_id(row):
            yield {**message, "role": "assistant", "content": turns.pop(turn)} if turn in turns else None
        elif word_at(row, "type") == "user" and not _is_local(row, following or {}):
            yield {**message, "role": "user"}
        elif attached := _attached(row.get("attachment"), known_files):
            yield {"role": "user", "content": attached}
        else:
            is_read = dig(row, "attachment", "type") in ("instructions", "prompt_snapshot")
            transcript.left_out.update([] if is_read or row.get("subtype") == "compact_boundary" else ["notice"])
            yield None


def _is_local(row: Object, following: Object) -> bool:
    """A command such as /status, which the program answered itself."""
    answer = _text(following) or text_at(following, "content")
    asked = _text(row).startswith("<command-") and answer.startswith(_LOCAL_OUTPUT)
    return asked or _text(row).startswith((*_LOCAL_OUTPUT, *_CAVEATS))


def _attached(attachment: Any, known_files: list[str]) -> Any:
    """What the user typed while the agent worked, what a hook told the model, or a new or changed rule file."""
    kind = dig(attachment, "type")
    if kind in ("nested_memory", "instructions"):
        return [text for text in _rule_files(attachment) if text not in known_files]
    if kind == "hook_additional_context" and (text := "\n".join(map(as_text, listed(attachment.get("content"))))):
        label = f"{text_at(attachment, 'hookName')} hook additional context".strip()
        return f"<system-reminder>\n{label}: {text}\n</system-reminder>"
    return attachment.get("prompt") if kind == "queued_command" else None


def _callers(rows: list[ListedObject], parents: list[Log]) -> dict[str, str]:
    """Where each tool call was made, by the call's id and by the prompt that it gave to a sub-agent."""
    places: dict[str, str] = {}
    for log in parents:
        turns = (m for n, m in enumerate(log.messages) if m.role == "assistant" and n not in log.repeated)
        places |= {call.id: f"{log.name}, step {n}" for n, turn in enumerate(turns) for call in turn.tool_calls}
    for block in (block for row in rows for block in _blocks(row)):
        if isinstance(prompt := dig(block, "input", "prompt"), str) and text_at(block, "id") in places:
            places[prompt] = places[text_at(block, "id")]
    return places
