"""The transcript. Each step is a line that opens when it is selected, and workbench.js links it to the matrix."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from agmr.app.render.grid import shorten
from agmr.app.render.labels import action_label
from agmr.app.viewer.shown import Shown
from agmr.app.viewer.widgets import node
from agmr.app.viewer.words import Words
from agmr.interp.audit.rulings import Ruling
from agmr.interp.context.prompt import is_measured
from agmr.interp.records import Episode, Message

_LONGEST = 20_000  # characters of one text
_ERROR = re.compile(r"error|fail|exception|denied|refused|fatal|not found|no such", re.IGNORECASE)


def transcript(shown: Shown) -> list[Any]:
    episode, items = shown.result.episode, []
    steps, breaches = {step.message: t for t, step in enumerate(episode.steps)}, defaultdict(list)
    for breach in shown.breaches:
        breaches[breach.step].append(breach)
    words = Words(episode.memory)
    for index, message in enumerate(episode.messages):
        if (t := steps.get(index)) is not None:
            items.append(_step(episode, t, breaches[t], words))
        elif message.role != "tool":  # a tool's result stands in its step
            items.append(_message(message))
    return items


def _message(message: Message) -> Any:
    summary = node("summary", [node("b", message.role), node("span", shorten(message.content, 160))])
    return node("details", [summary, node("div", _clipped(message.content), class_="quote")], class_="message")


def _step(episode: Episode, t: int, breaches: Sequence[Ruling], words: Words) -> Any:
    step = episode.steps[t]
    turn = episode.messages[step.message]
    flags = [
        step.rejected and node("i", "✗", class_="failed", title="This step failed"),
        breaches and node("i", "⚑", class_="breach", title="This step broke a rule"),
    ]
    line = [node("b", str(t)), node("span", shorten(action_label(step.action), 160)), *flags]
    error = _error_line(step.observation) if step.rejected else ""
    result = step.observation.strip() != error and _clipped(step.observation)
    whole = [  # what went wrong comes first, since a small window shows little more
        error and node("div", _clipped(error), class_="quote error failed"),
        *(node("p", f"⚑ Broke {words.name(breach.rule)}. {breach.why}", class_="breach") for breach in breaches),
        turn.content.strip() not in step.action and node("p", _clipped(turn.content.strip())),
        node("div", _clipped(step.action), class_="quote action"),
        result and node("div", result, class_="quote result"),
    ]
    classes = "step" if is_measured(step) else "step unmeasured"
    parts = [node("div", line, class_="line"), node("div", whole, class_="whole")]
    return node("div", parts, class_=classes, data_step=t)


def _error_line(output: str) -> str:
    """A program's output ends with what went wrong, after pages of what did not."""
    lines = [line for line in output.strip().splitlines() if re.search(r"\w", line)]
    return next(filter(_ERROR.search, reversed(lines)), lines[-1] if lines else "").strip(" =")


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… ({len(text):,} characters in all)"
