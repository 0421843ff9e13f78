"""A log as a judge reads it: JSON lines, so that no text in the log can pass for a step."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, groupby
from typing import Any

from agmr.interp.context.clip import clip, clip_message
from agmr.interp.context.rough import size
from agmr.interp.importers.text import embedded_json
from agmr.interp.records import Episode, Message, Segment
from agmr.interp.secrets import Secrets

_MESSAGE, _WINDOW, _LEAD_IN = 600, 6000, 2000  # tokens
_SHORTEST_QUOTE = 3  # characters


def cut(text: str, tokens: int) -> str:
    """Secrets are masked first, since no pattern would know what a cut leaves of one."""
    return text if clip(text, tokens) == text else clip(Secrets().masked(text), tokens)


def rule_lines(rules: Sequence[Segment]) -> str:
    fields = ({"rule": r.id, **({"under": r.heading} if r.heading else {}), "text": r.text} for r in rules)
    return "\n".join(json.dumps(described, ensure_ascii=False) for described in fields)


def in_parts(rules: Sequence[Segment]) -> list[list[Segment]]:
    """Runs of rules that each fit in one request."""
    ends = accumulate(size(rule.text) for rule in rules)
    parts = groupby(zip(rules, ends, strict=True), key=lambda pair: pair[1] // _WINDOW)
    return [[rule for rule, _ in part] for _, part in parts]


def windows(episode: Episode, steps: Sequence[int], brief: Mapping[int, str] = {}) -> Iterator[tuple[list[int], str]]:
    """Runs of the ascending `steps`, each with its text: the task, the turns just before the run, and the run.

    `brief` has, by a message's number, the line that stands in for it, which may be none.
    """
    numbers = {step.message: t for t, step in enumerate(episode.steps)}
    holders = {p.message for p in episode.placements if episode.messages[p.message].role != "tool"}
    said = [n for n, m in enumerate(episode.messages) if m.role != "system" and (n not in holders or n > 0)]
    said = [n for n in said if brief.get(n) != ""]

    @cache
    def line(n: int) -> str:
        return brief.get(n) or line_of(episode.messages[n], numbers.get(n))

    def between(start: int, end: int) -> list[int]:
        return said[bisect_left(said, start) : bisect_right(said, end)]

    def text(run: Sequence[int]) -> str:
        start = episode.steps[run[0]].message
        shown, earlier, room = between(start, episode.steps[run[-1]].message), between(0, start - 1), _LEAD_IN
        while earlier and (room := room - size(line(earlier[-1]))) > 0:
            shown.insert(0, earlier.pop())
        task = [line(n) for n in earlier if episode.messages[n].role == "user"][:1]
        return "\n".join([*task, *(['{"left out": "earlier turns"}'] if earlier else []), *map(line, shown)])

    run, used = list[int](), 0
    for t in steps:
        turns = between(
            episode.steps[run[-1]].message + 1 if run else episode.steps[t].message, episode.steps[t].message
        )
        used += sum(size(line(n)) for n in turns)
        if run and used > _WINDOW:
            yield run, text(run)
            run, used = [], size(line(episode.steps[t].message))
        run.append(t)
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


def line_of(message: Message, step: int | None, tokens: int = _MESSAGE) -> str:
    is_whole = clip_message(message, tokens) == message
    short = message if is_whole else clip_message(Secrets().masked(message), tokens)  # masked first, as in `cut`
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
