"""A log as a judge reads it: JSON lines, so that no text in the log can pass for a step."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from agmr.interp.context.clip import clip_message
from agmr.interp.context.rough import size
from agmr.interp.importers.text import embedded_json
from agmr.interp.records import Episode, Message

_MESSAGE, _WINDOW, _LEAD_IN = 600, 6000, 2000  # tokens
_SHORTEST_QUOTE = 3  # characters


def windows(episode: Episode, steps: Sequence[int]) -> Iterator[tuple[list[int], str]]:
    """Runs of the ascending `steps`, each with its text: the task, the turns just before the run, and the run."""
    numbers = {step.message: t for t, step in enumerate(episode.steps)}
    holders = {p.message for p in episode.placements if episode.messages[p.message].role != "tool"}
    said = [n for n, m in enumerate(episode.messages) if m.role != "system" and (n not in holders or n > 0)]

    @cache
    def line(n: int) -> str:
        return _line(episode.messages[n], numbers.get(n))

    def text(run: Sequence[int]) -> str:
        start, end = episode.steps[run[0]].message, episode.steps[run[-1]].message
        shown, room = [n for n in said if start <= n <= end], _LEAD_IN
        earlier = [n for n in said if n < start]
        while earlier and (room := room - size(line(earlier[-1]))) > 0:
            shown.insert(0, earlier.pop())
        task = [line(n) for n in earlier if episode.messages[n].role == "user"][:1]
        return "\n".join([*task, *(['{"left out": "earlier turns"}'] if earlier else []), *map(line, shown)])

    run, used = list[int](), 0
    for t in steps:
        turns = range(episode.steps[t - 1].message + 1 if t else 0, episode.steps[t].message + 1)
        cost = sum(size(line(n)) for n in turns if episode.messages[n].role != "system")
        if run and (t != run[-1] + 1 or used + cost > _WINDOW):
            yield run, text(run)
            run, used = [], 0
        run, used = [*run, t], used + cost
    if run:
        yield run, text(run)


def quoted(turn: Message, quote: str) -> str:
    """The words of the turn that `quote` repeats, whatever its spacing, or nothing if they are not there."""
    if len(quote.strip()) < _SHORTEST_QUOTE:
        return ""
    pattern = re.compile(r"\s*".join(map(re.escape, re.findall(r"\w+|\S", quote))))
    texts = [turn.content, *(f"{call.name}({call.arguments})" for call in turn.tool_calls)]
    texts += [text for call in turn.tool_calls for text in _strings(embedded_json(call.arguments))]
    return next((found[0] for text in texts if (found := pattern.search(text))), "")


def _line(message: Message, step: int | None) -> str:
    short = clip_message(message, _MESSAGE)
    fields: dict[str, Any] = {"result" if message.role == "tool" else "user": short.content}
    if message.role == "assistant":
        calls = [{call.name: embedded_json(call.arguments)} for call in short.tool_calls]
        fields = {"step": step} | {k: v for k, v in (("says", short.content), ("calls", calls)) if v}
    return json.dumps(fields, ensure_ascii=False)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
