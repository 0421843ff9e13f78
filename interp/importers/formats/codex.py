"""Codex's rollout files: Responses items, which are what the model saw, among events for the user interface."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.failures import flagged
from agmr.interp.importers.messages import Transcript
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.values import (
    ListedObject,
    Object,
    as_text,
    at,
    dig,
    first_text,
    listed,
    object_at,
    objects_at,
    rows_in,
    text_at,
)

_RULES = re.compile(
    r"^(?:# AGENTS\.md instructions.*?<INSTRUCTIONS>(.*)</INSTRUCTIONS>|<user_instructions>(.*)</user_instructions>)",
    re.DOTALL | re.MULTILINE,
)
_CONTEXT = re.compile(r"\s*(# AGENTS\.md instructions|<[a-z]+(_[a-z]+)+>)")  # what Codex says in the user's name
_UUID7 = re.compile(r"([0-9a-f]{8}-[0-9a-f]{4})-7")  # it starts with its time
_SAID = {"user_message": "user", "agent_message": "assistant"}
_Entry = tuple[str, str, Object]  # place, type, payload


def _is_rollout(value: Any) -> bool:
    rows = (row for row in listed(value) if isinstance(row, dict))
    return any(
        "record_type" in r or ("payload" in r and r.get("type") in ("session_meta", "response_item")) for r in rows
    )


@log_format(_is_rollout)
def read_codex(value: Any, name: str, where: str) -> list[Log]:
    transcript, rows = Transcript(), list(_rows(value, where))
    meta = next((payload for _, kind, payload in rows if kind == "session_meta"), {})
    recorded = {text_at(payload, "role") for _, kind, payload in rows if kind == "response_item"}
    # The events repeat the messages, and are needed only in a file that has no other record of them.
    rows = [
        (place, "response_item", {"role": role, "content": payload.get("message")})
        if kind == "event_msg" and (role := _SAID.get(text_at(payload, "type"))) and role not in recorded
        else (place, kind, payload)
        for place, kind, payload in rows
    ]
    if base := dig(meta, "base_instructions", "text"):
        rows.insert(0, (where, "response_item", {"role": "system", "content": base}))
    inherited = _inherited(rows_in(value, where), meta)
    _read(_without_rollbacks(rows, transcript), transcript, inherited)
    log = transcript.log(name, rules_role=None if "user" in recorded else "user", errors_in_text=("tool",))
    asked = [(n, m.content) for n, m in enumerate(log.messages) if m.role == "user"]
    rules = next(((n, *m.span(m.lastindex or 0)) for n, text in asked if (m := _RULES.search(text))), None)
    folder = first_text((payload for _, kind, payload in rows if kind in ("session_meta", "turn_context")), "cwd")
    started = first_text(listed(value), "timestamp")
    log = replace(log, rule_blocks=(rules,) if rules else (), folder=folder, started=started).with_task(_CONTEXT)
    if origin := meta.get("forked_from_id"):
        log = log.noted(
            f"a fork of the session {origin}, "
            + ("whose turns are no steps here" if inherited else "with no turn marked as a copy")
        )
    if not (spawned := dig(meta, "source", "subagent")):
        return [log]
    parent = dig(spawned, "thread_spawn", "parent_thread_id") or meta.get("parent_thread_id")
    return [log.spawned_by(f"the session {parent}") if parent else log.noted(f"a sub-agent for {as_text(spawned)}")]


def _rows(value: Any, where: str) -> Iterator[_Entry]:
    """The first releases wrote the items bare, after a header. A compaction's summary is no reply to the user."""
    for row in rows_in(value, where):
        with at(place := row.place):
            payload = object_at(row, "payload")
        if "type" in row and not any(dig(part, "metadata", "compaction_output") for part in (row, payload)):
            yield (place, text_at(row, "type"), payload) if "payload" in row else (place, "response_item", row)


def _inherited(rows: list[ListedObject], meta: Object) -> set[str]:
    """The places of the rows that a fork copied from its parent.

    Copies get new timestamps. They end at the header's ordinal, or at a turn whose id is newer than the fork's.
    """
    ends = []
    if isinstance(start := meta.get("subagent_history_start_ordinal"), int):
        ordinals = (row["ordinal"] if isinstance(row.get("ordinal"), int) else n for n, row in enumerate(rows))
        ends.append(sum(ordinal < start for ordinal in ordinals))
    if meta.get("forked_from_id") and (forked := _UUID7.match(text_at(meta, "id"))):
        turns = {
            n: id_[1] for n, row in enumerate(rows) if (id_ := _UUID7.match(as_text(dig(row, "payload", "turn_id"))))
        }
        ends += [next((n for n, time in turns.items() if time >= forked[1]), len(rows))] if turns else []
    return {row.place for row in rows[: min(ends, default=0)]}


def _is_prompt(item: Object) -> bool:
    opening = next(iter(listed(item.get("content"))), "")
    return item.get("role") == "user" and not _CONTEXT.match(as_text(dig(opening, "text") or opening))


def _without_rollbacks(rows: list[_Entry], transcript: Transcript) -> list[_Entry]:
    """Going back in a session takes back the user's last prompts, and all that followed them."""
    remaining, prompts = list[_Entry](), list[int]()
    for row in rows:
        _, kind, payload = row
        if payload.get("type") == "thread_rolled_back" and isinstance(count := payload.get("num_turns"), int):
            for _ in range(min(count, len(prompts))):
                del remaining[prompts.pop() :]
                transcript.left_out["prompt that was rolled back"] += 1
        else:
            prompts += [len(remaining)] if kind == "response_item" and _is_prompt(payload) else []
            remaining.append(row)
    return remaining


def _read(rows: list[_Entry], transcript: Transcript, inherited: set[str]) -> None:
    """Codex gives its opening context, with AGENTS.md, again after a compaction. It stays where it first stood."""
    failed = {text_at(payload, "call_id") for _, kind, payload in rows if kind == "event_msg" and _ended_badly(payload)}
    failed.discard("")
    opening, prompts, compacted = list[Object](), list[Object](), False

    def is_new(item: Object) -> bool:
        return not any(item.get("content") == earlier.get("content") for earlier in opening if item.get("role"))

    for place, kind, payload in rows:
        with at(place):
            if kind == "turn_context":
                transcript.agent = text_at(payload, "model") or transcript.agent
            elif kind == "compacted":
                summary = {"role": "user", "content": payload.get("message")}
                history = objects_at(payload, "replacement_history") or [*prompts, summary]
                transcript.compact([*opening, *filter(is_new, history)])
                compacted = True
            elif kind == "response_item" and (not compacted or is_new(payload)):
                if _is_prompt(payload):
                    prompts.append(payload)
                elif not prompts and payload.get("role") in ("system", "developer", "user"):
                    opening.append(payload)
                item = payload | {"is_error": True} if text_at(payload, "call_id") in failed else payload
                transcript.add(item, is_step=place not in inherited)


def _ended_badly(event: Object) -> bool:
    result = event.get("result")
    return flagged(event) or bool(dig(result, "Err") or dig(result, "Ok", "isError"))
