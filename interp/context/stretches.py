"""Any log in one shape: its rules as the system prompt, then a stretch of its turns. Every step is in one stretch."""

from collections.abc import Iterator
from dataclasses import replace

from agmr.interp.context.clip import clip_message
from agmr.interp.context.rough import message_size
from agmr.interp.records import Episode, Message, Placement

_STRETCH = 3072  # tokens of turns
_RESULT, _SAID = 96, 384  # the tokens that a tool's result keeps, and any other message


def stretches(log: Episode) -> Iterator[Episode]:
    """Their steps, end to end, are the log's. Each begins with the user's last request and the turn before it."""
    (system, placements), turns = _rules(log), [step.message for step in log.steps]
    shown = {n: _shown(log, n) for n, message in enumerate(log.messages) if message.role != "system"}
    start = 0
    while start < len(turns):
        first, stop, size = turns[start - 1] if start else 0, start + 1, 0
        while stop < len(turns):
            size += sum(message_size(shown[n]) for n in range(turns[stop - 1] + 1, turns[stop] + 1) if n in shown)
            if size > _STRETCH:
                break
            stop += 1
        asked = [n for n in range(first) if log.messages[n].role == "user"][-1:]
        kept = [n for n in (*asked, *range(first, turns[stop - 1] + 1)) if n in shown]
        steps = tuple(replace(s, message=kept.index(s.message) + 1, dropped=()) for s in log.steps[start:stop])
        yield Episode(log.task, log.memory, (system, *(shown[n] for n in kept)), placements, steps)
        start = stop


def _rules(log: Episode) -> tuple[Message, tuple[Placement, ...]]:
    text, placements, heading = "", [], ""
    for rule in log.memory.segments:
        text += f"# {rule.heading}\n" if rule.heading not in ("", heading) else ""
        placements.append(Placement(rule.id, 0, len(text), end := len(text) + len(rule.text), end))
        text, heading = f"{text}{rule.text}\n", rule.heading
    return Message("system", text.removesuffix("\n")), tuple(placements)


def _shown(log: Episode, n: int) -> Message:
    """The message without the rules that it held, and cut short."""
    message = log.messages[n]
    for p in sorted((p for p in log.placements if p.message == n), key=lambda p: -p.start):
        message = replace(message, content=message.content[: p.start] + message.content[p.tail :])
    return clip_message(message, _RESULT if message.role == "tool" else _SAID)
