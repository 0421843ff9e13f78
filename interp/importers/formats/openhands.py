"""OpenHands' events: those of its SDK (version 1), and the actions and observations of version 0.

They come as a list, under `history`, `events` or `items`, or as a folder `events` with one file for each.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.failures import flagged
from agmr.interp.importers.files import read_bytes
from agmr.interp.importers.formats.chat import reward_of
from agmr.interp.importers.messages import Transcript, call_block, result_block, tool_definitions
from agmr.interp.importers.registry import Parse, log_bundle, log_format, side_file
from agmr.interp.importers.tree import Node, branches
from agmr.interp.importers.values import (
    ListedObject,
    Object,
    as_text,
    at,
    dig,
    first,
    has_rows,
    listed,
    object_at,
    objects_at,
    rows_in,
    text_at,
)

_EVENT_FILE = re.compile(r"(?:event[-_])?(\d+)(?:[-_][\w-]+)?\.json")
_NOT_TURNS = ("recall", "change_agent_state", "null", "condensation_request")
_View = list[tuple[Any, Object]]  # the messages that the agent sees, each after its event's id


def _event_files(folder: Path) -> list[Path]:
    """An exported conversation has its files beside a meta.json, and not in `events`."""
    files = folder.glob("*.json" if folder.resolve().name == "events" else "event[-_]*.json")
    numbers = {file: int(match[1]) for file in files if (match := _EVENT_FILE.fullmatch(file.name))}
    return sorted(numbers, key=numbers.__getitem__)


@log_bundle(_event_files)
def unpack_events(folder: Path, parse: Parse) -> list[Any]:
    return [value for file in _event_files(folder) for value in parse(read_bytes(file), str(file))]


@side_file
def is_state(path: Path) -> bool:
    folders = (path.parent, path.parent / "events")
    return path.name in ("base_state.json", "meta.json") and any(map(_event_files, folders))


def _events(value: Any) -> list[Any]:
    events = first(value, "history", "events", "items") if isinstance(value, dict) else value
    marks = (
        ("source", "action", "args"),
        *(("source", "kind", key) for key in ("llm_message", "tool_call", "tool_name")),
    )
    return events if any(has_rows(events, *keys) for keys in marks) else []


@log_format(lambda value: bool(_events(value)))
def read_openhands(value: Any, name: str, where: str) -> Iterator[Log]:
    rows, record = rows_in(_events(value), where, "event"), value if isinstance(value, dict) else {}
    name += f"/{record['instance_id']}" if record.get("instance_id") else ""
    nodes = [Node(text_at(row, "id"), _parent(row), row.get("source") == "agent") for row in rows]
    path, _ = next(reversed(branches(nodes)), (list(range(len(rows))), []))
    main, *delegates = _by_agent([rows[n] for n in path])
    report = record["report"] if isinstance(record.get("report"), dict) else record
    log = replace(_log(main, name), reward=reward_of(report, where))
    yield log.noted(f"left out {len(rows) - len(path)} x event on an abandoned branch") if rows[len(path) :] else log
    for number, events in enumerate(delegates, 1):
        yield _log(events, f"{name}/agent-{number}").spawned_by(name)


def _parent(event: Object) -> str | None:
    """An event from before conversations were trees names none, and follows the one before it."""
    return None if event.get("parent_id") == "__root__" else text_at(event, "parent_id")


def _by_agent(rows: list[ListedObject]) -> list[list[ListedObject]]:
    """Version 0 writes a delegate's events between the action that starts it and the observation of its end."""
    agents: list[list[ListedObject]] = [[]]
    running = agents[:]
    for row in rows:
        if row.get("observation") == "delegate" and len(running) > 1:
            running.pop()
        running[-1].append(row)
        if row.get("action") == "delegate":
            agents.append([])
            running.append(agents[-1])
    return agents


def _log(rows: list[ListedObject], name: str) -> Log:
    transcript, tools, responses = Transcript(), "", set[str]()
    seen: _View = []
    for event in rows:
        with at(event.place):
            fields = object_at(event, "args") or event
            if event.get("kind") == "Condensation" or event.get("action") == "condensation":
                seen = _condensed(seen, fields)
                transcript.compact(item for _, item in seen)
            elif item := _sdk_item(event) if "kind" in event else _old_item(event, responses):
                tools = tool_definitions(fields.get("tools")) or tools
                transcript.add(item)
                seen.append((event.get("id"), item))
            elif "kind" in event:
                transcript.left_out[text_at(event, "kind")] += 1
    return transcript.log(name, tools=tools, errors_in_text=("tool",)).with_rules_in_system()


def _condensed(seen: _View, fields: Object) -> _View:
    forgotten = set(map(as_text, listed(fields.get("forgotten_event_ids"))))
    low, high = (fields.get(f"forgotten_events_{end}_id") for end in ("start", "end"))
    span = range(low, high + 1) if isinstance(low, int) and isinstance(high, int) else range(0)
    seen = [(id_, item) for id_, item in seen if not (as_text(id_) in forgotten or (type(id_) is int and id_ in span))]
    if fields.get("summary") and isinstance(offset := fields.get("summary_offset"), int):
        seen = [(id_, item) for id_, item in seen if id_ != "summary"]
        seen.insert(min(offset, len(seen)), ("summary", {"role": "user", "content": fields["summary"]}))
    return seen


def _sdk_item(event: Object) -> Object | None:
    kind, more = event["kind"], objects_at(event, "extended_content")
    if kind == "SystemPromptEvent":
        return {"role": "system", "content": [event.get("system_prompt"), event.get("dynamic_context")]}
    if kind == "MessageEvent":
        message = object_at(event, "llm_message")
        return message | {"content": [*listed(message.get("content")), *more]}
    if kind == "ActionEvent":  # the actions of one response are one turn
        turn = {"role": "assistant", "id": event.get("llm_response_id"), "content": event.get("thought")}
        return turn | {"tool_calls": [_sdk_call(event)]}
    if kind == "ObservationEvent":
        result = object_at(event, "observation")
        content = first(result, "content", "output")
        return _result([*listed(content), *more] if isinstance(content, list) else content, event, result, result)
    if kind in ("AgentErrorEvent", "UserRejectObservation"):
        return result_block(first(event, "error", "rejection_reason"), event.get("tool_call_id"), True)
    return None


def _sdk_call(event: Object) -> Object:
    """An event may have its tool's name only in `tool_name`, and the arguments only in `action`."""
    call = object_at(event, "tool_call")
    function = object_at(call, "function") or call
    action = {key: value for key, value in object_at(event, "action").items() if key != "kind"}
    name, id_ = function.get("name") or event.get("tool_name"), call.get("id") or event.get("tool_call_id")
    return call_block(name, function.get("arguments") or action, id_)


def _old_item(event: Object, responses: set[str]) -> Object | None:
    action, args, call = event.get("action"), object_at(event, "args"), object_at(event, "tool_call_metadata")
    if action in ("system", "message"):
        role = "system" if action == "system" else "assistant" if event.get("source") == "agent" else "user"
        return {"role": role, "content": args.get("content")}
    if action and action not in _NOT_TURNS and event.get("source") == "agent":
        response = object_at(call, "model_response")
        if not (choices := objects_at(response, "choices")):
            inputs = {key: value for key, value in args.items() if key != "thought"}
            block = call_block(call.get("function_name") or action, inputs, call.get("tool_call_id") or event.get("id"))
            return {"role": "assistant", "content": args.get("thought"), "tool_calls": [block]}
        if (id_ := as_text(choices)) in responses:  # each of its calls is an event, and has the whole response
            return None
        responses.add(id_)
        return object_at(choices[0], "message") | {"role": "assistant", "model": response.get("model")}
    kind, extras = event.get("observation"), object_at(event, "extras")
    if kind == "recall":
        notes = (note.get("content") for note in objects_at(extras, "microagent_knowledge"))
        texts = [text for text in (extras.get("repo_instructions"), *notes) if text]
        return {"role": "user", "content": "\n\n".join(map(as_text, texts))} if texts else None
    if kind in (None, "null", "agent_state_changed"):
        return None
    verdict = {"is_error": kind in ("error", "user_rejected") or extras.get("error") is True}
    return _result(event.get("content"), {"tool_call_id": event.get("cause")} | call, verdict, extras)


def _result(content: Any, call: Object, verdict: Object, run: Object) -> Object:
    """An exit code of -1 means that the command is still running."""
    code = run.get("exit_code") or dig(run, "metadata", "exit_code")
    failed = verdict.get("is_error") is True or (code not in (-1, "-1") and flagged({"exit_code": code}))
    return result_block(content, call.get("tool_call_id"), failed)
