"""The memory and the transcript. Their items carry a row or a step, by which viewer.js links them to the heatmap."""

from collections.abc import Iterator
from typing import Any

from agmr.app.viewer.widgets import node
from agmr.interp.records import Analysis, Episode

_FOLDED_FROM = 600  # characters


def panes(analysis: Analysis) -> dict[str, list[Any]]:
    """The items of each pane, by its element's id."""
    memory = [
        _item(s.id, [node("div", s.text), _text(s.observation, "muted"), node("small", s.source)], data_row=row)
        for row, s in enumerate(analysis.episode.memory.segments)
    ]
    return {"memory-pane": memory, "transcript-pane": list(_transcript(analysis.episode))}


def _transcript(episode: Episode) -> Iterator[Any]:
    steps = {step.message: t for t, step in enumerate(episode.steps)}
    for index, message in enumerate(episode.messages):
        calls = (f"{call.name}({call.arguments})" for call in message.tool_calls)
        text = "\n".join(filter(None, [message.content, *calls]))
        if (t := steps.get(index)) is None:
            yield _item(message.role, [_text(text, "muted")])
        else:
            yield _item(f"step {t}{' ✗' * episode.steps[t].rejected}", [node("div", text)], data_step=t)


def _item(label: str, body: list[Any], **attributes: int) -> Any:
    return node("div", [node("b", label), node("div", body)], class_="item", **attributes)


def _text(text: str, class_name: str) -> Any:
    if len(text) < _FOLDED_FROM:
        return node("div", text, class_=class_name)
    summary = node("summary", f"{' '.join(text[:120].split())}… ({len(text):,} characters)")
    return node("details", [summary, text], class_=class_name)
