"""Conversations from a trace, which records single model calls and tool runs.

A call whose input goes on from the calls before it extends their conversation; any other starts a new one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, dropwhile
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.messages import is_message, read_messages, tool_definitions
from agmr.interp.importers.text import Caveat, embedded_json
from agmr.interp.importers.values import as_text, dig, first, listed
from agmr.interp.records import Message


@dataclass(frozen=True)
class ModelCall:
    """`asked` is None where a trace omits the repeated input. A call that `continues` has only its new input."""

    asked: list[Any] | None
    answered: list[Any]
    model: str
    tools: Any = None
    failed: bool = False
    continues: bool = False


@dataclass(frozen=True)
class ToolRun:
    """One that is not `certain` is a span of no stated kind, which counts only if a call of its name is open."""

    name: str
    id: str
    result: Any
    failed: bool
    certain: bool = True


Work = ModelCall | ToolRun | None


@dataclass(frozen=True)
class Span:
    trace: str
    id: str
    parent: str
    start: str
    work: Work


def asked_items(value: Any) -> list[Any] | None:
    items = listed(value)
    if not value:
        return None
    return items if any(map(is_message, items)) else [{"role": "user", "content": as_text(value)}]


def reply_items(output: Any, plain: bool = True) -> list[Any]:
    """A model's answer as messages. With `plain`, anything that is no message counts as the assistant's text."""
    value = embedded_json(output)
    if isinstance(value, dict) and (value.get("object") == "response" or not is_message(value)):
        value = first(value, "choices", "candidates", "output", "messages") or value
    items = value if isinstance(value, list) else [value]
    if items and isinstance(content := dig(items[0], "content"), dict) and "parts" in content:
        return [{"role": "model"} | content]  # a candidate of Gemini's
    if any(map(is_message, items)):
        return items[:1] if isinstance(items[0], dict) and "finish_reason" in items[0] else items  # one of the choices
    if items and all(isinstance(item, dict) and "tool.name" in item for item in items):
        calls = [{"name": item["tool.name"], "arguments": item.get("tool.args")} for item in items]
        return [{"role": "assistant", "tool_calls": calls}]
    if dig(value, "tool_calls"):
        return [{"role": "assistant"} | value]
    return [{"role": "assistant", "content": as_text(output)}] if plain and output else []


def conversations(spans: Iterable[Span], name: str, where: str) -> Iterator[Log]:
    """A side call, such as one for a title, is left out. A conversation inside a tool's run is a sub-agent's."""
    traces: dict[str, _Trace] = defaultdict(lambda: _Trace(where))
    for span in spans:
        traces[span.trace].spans.append(span)
    found = [{talk: talk.log(name, where) for talk in trace.read()} for trace in traces.values()]
    instructed = any(log.has_system for logs in found for log in logs.values())
    chosen: dict[_Talk, Log] = {}
    for logs in found:
        acts = any(map(_uses_tools, logs.values()))
        for talk, log in logs.items():
            lone = talk.turns <= 1 and not (_uses_tools(log) or talk.caller)
            if not (lone and (acts or (instructed and not log.has_system))):
                chosen[talk] = log
    notes = [f"left out {count} x side call"] if (count := sum(map(len, found)) - len(chosen)) else []
    if count := sum(trace.unread for trace in traces.values()):
        notes.append(Caveat(f"{name}: did not read {count} x model call whose input is not recorded"))
    names = {talk: f"{name}#{n}" if len(chosen) > 1 else name for n, talk in enumerate(chosen)}
    for n, (talk, log) in enumerate(chosen.items()):
        log = replace(log, name=names[talk]).noted(*([] if n else notes))
        yield log.spawned_by(names[talk.caller[0]], talk.caller[1]) if talk.caller and talk.caller[0] in names else log


@dataclass(eq=False)
class _Talk:
    """A conversation so far. `key` is a hash of what was said in it, and `failed` counts turns from 0."""

    caller: tuple[_Talk, int] | None
    items: list[Any] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)  # of tool runs since the last model call
    key: int = 0
    turns: int = 0
    failed: set[int] = field(default_factory=set)
    agent: str = ""
    tools: Any = None

    def log(self, name: str, where: str) -> Log:
        items = [*self.items, *self.results]
        log = read_messages(items, name, where, agent=self.agent, tools=tool_definitions(self.tools))
        turns = (index for index, message in enumerate(log.messages) if message.role == "assistant")
        return replace(log, errors=log.errors | {index for n, index in enumerate(turns) if n in self.failed})


class _Trace:
    def __init__(self, where: str) -> None:
        self.spans: list[Span] = []
        self.unread = 0
        self._where = where
        self._talks: dict[_Talk, None] = {}  # the one that went on last comes last
        self._by_key: dict[int, _Talk] = {}
        self._calls: dict[str, tuple[_Talk, int]] = {}  # who made a tool call and in which turn, by its id and name
        self._inside: dict[str, tuple[_Talk, int] | None] = {}  # the tool call that a span is part of

    def read(self) -> Iterator[_Talk]:
        # Times are ISO text or nanoseconds since 1970, and both sort as text.
        for span in sorted(self.spans, key=lambda span: span.start):
            caller = self._inside.get(span.parent) if span.parent else None
            if isinstance(span.work, ModelCall):
                self._model_call(span.work, caller)
            self._inside[span.id] = (self._tool_run(span.work) if isinstance(span.work, ToolRun) else None) or caller
        return iter(self._talks)

    def _tool_run(self, run: ToolRun) -> tuple[_Talk, int] | None:
        made = self._calls.get(run.id) or self._calls.get(run.name)
        if not made and run.certain and self._talks:
            made = (last := next(reversed(self._talks))), last.turns - 1
        if made:
            talk, turn = made
            talk.failed.update([turn] if run.failed else [])
            if run.certain:
                talk.results.append({"role": "tool", "name": run.name, "id": run.id, "content": run.result})
        return made

    def _model_call(self, call: ModelCall, caller: tuple[_Talk, int] | None) -> None:
        items = [*(call.asked or ()), *call.answered]
        messages = read_messages(items, "", self._where).messages
        opening = next((message for message in messages if message.role != "system"), None)
        answers_call = opening is not None and opening.role == "tool"
        if self._talks and (call.asked is None or call.continues or answers_call):
            made = self._calls.get(opening.tool_call_id) if opening else None
            talk = made[0] if made else next(reversed(self._talks))
            items = list(dropwhile(lambda item: dig(item, "role") in ("system", "developer"), items))
            messages = tuple(dropwhile(lambda message: message.role == "system", messages))
            talk.items += items if answers_call else [*talk.results, *items]
        elif call.asked is None:
            self.unread += 1
            return
        else:
            earlier = (self._by_key[key] for key in reversed(_keys(messages, 0)) if key in self._by_key)
            talk = next(earlier, None) or _Talk(caller)
            self._by_key.pop(talk.key, None)
            talk.items, talk.key, talk.turns, talk.agent, talk.tools = items, 0, 0, call.model, call.tools
        self._by_key.pop(talk.key, None)
        talk.key, talk.results = _keys(messages, talk.key)[-1], []
        self._by_key[talk.key] = talk
        self._talks[talk] = self._talks.pop(talk, None)
        for turn in (message for message in messages if message.role == "assistant"):
            self._calls |= {key: (talk, talk.turns) for c in turn.tool_calls for key in (c.id, c.name) if key}
            talk.turns += 1
        talk.failed.update([talk.turns - 1] if call.failed and call.answered else [])


def _keys(messages: Sequence[Message], start: int) -> list[int]:
    """A hash of each prefix. Results and arguments are left out, since a tracer may write them in two ways."""
    said = ((m.role, m.content.strip(), *(call.name for call in m.tool_calls)) for m in messages if m.role != "tool")
    return list(accumulate(said, lambda key, words: hash((key, words)), initial=start))


def _uses_tools(log: Log) -> bool:
    return bool(log.tools) or any(message.tool_calls for message in log.messages)
