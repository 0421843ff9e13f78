"""The frame of the episode page's upper half: the controls, and the places of the matrix, transcript and inspector.

A control's `name` is its parameter in the URL. workbench.js keeps the two in step, and fetches what they ask for.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agmr.app.render.grid import MARK
from agmr.app.render.labels import counted
from agmr.app.results.episode import Result
from agmr.app.viewer.shown import LAYERS, SCALES, SORTS, Shown
from agmr.app.viewer.site import View
from agmr.app.viewer.widgets import node, sender
from agmr.app.viewer.words import Words
from agmr.interp.context.prompt import is_measured
from agmr.interp.heads.names import format_heads

_KEYS = {
    "← ↑ → ↓": "Move the selected cell",
    "f and F": "Next and previous failed step",
    "b and B": "Next and previous breach",
    "Enter": "Fix the selected step",
    "/": "Search the rows. Escape clears a search",
    "+ − 0": "Zoom in, out, and to all steps",
    "[ and ]": "The newer or older episode",
}
_CELL = "A cell is how much attention a rule (row) got as the model wrote a step (column)"
_MEANINGS = {
    "raw": f"{_CELL}: the matrix C. An average token gets 1.",
    "per-token": f"{_CELL}, for each of its tokens. An average token gets 1.",
    "share": f"{_CELL}, as a share of what all rules got.",
    "influence": "A cell is whether more attention to a rule (row) would work for or against a step's action (column).",
    "ablation": "A cell is how much less likely a step's action (column) becomes when a rule (row) is hidden.",
}


def workbench(shown: Shown) -> Any:
    zoom = [("out", "−", "Zoom out"), ("in", "+", "Zoom in"), ("fit", "Fit", "Show all steps")]
    keys = node("dl", [part for key, does in _KEYS.items() for part in (node("dt", key), node("dd", does))])
    foot = [
        node("div", id="legend"),
        node("button", "Fold all", id="fold"),
        node("div", [_button(text, label, data_zoom=to) for to, text, label in zoom], class_="joined"),
        node("details", [node("summary", "Keys"), keys], class_="menu up"),
    ]
    matrix = node("div", id="matrix", tabindex=0, role="group", aria_label="Rules by steps. Arrow keys move the cell.")
    top = node("header", [node("p", id="meaning"), node("div", id="offer")])
    header = node(
        "header", [node("h2", "Transcript"), _jump("failed", "✗", "failed step"), _jump("breaches", "⚑", "breach")]
    )
    panels = [
        node("section", [top, matrix, node("div", id="key"), node("footer", foot)], class_="panel", id="utilization"),
        node("section", [header, transcript_pane()], class_="panel", id="log"),
        node("aside", id="inspector", class_="panel", aria_live="polite"),
    ]
    return node("div", [_controls(shown), node("div", panels, class_="panels")], id="workbench")


def transcript_pane() -> Any:
    label = "Transcript. Up and down move the step."
    return node("div", id="transcript-pane", tabindex=0, role="group", aria_label=label)


def meaning(shown: Shown) -> str:
    """What a cell is, in one sentence; or that the chosen order waits for a measurement."""
    result, words = shown.result, Words(shown.result.episode.memory)
    if shown.order in LAYERS and shown.order not in shown.layers:
        return words.of(f"The rules are still in the file's order, since {shown.order} is not measured yet.")
    said = words.of(_MEANINGS[shown.scale if shown.layer == "attention" else shown.layer])
    if shown.layer == "influence" and result.influence and any(result.influence.wanted):
        said += " Where you named a wanted action, it is for or against that."
    return said if shown.layer in shown.layers else f"{said} It is not measured yet."


def unmeasured(shown: Shown) -> list[Any]:
    """A button that measures the cells that the chosen layer or order lacks."""
    result, needed = shown.result, (shown.layer, shown.order)
    if not result.episode.placements or result.steering:
        return []
    if "ablation" in needed and not result.is_ablated:
        cost = "Hides each rule in turn: a pass over the episode for each"
        return [sender("Measure ablation", "asked", {"job": "ablate"}, id="ablate", title=cost, class_="primary")]
    if "influence" in needed and _lacks_influence(result):
        cost = "A backward pass for each step"
        return [sender("Measure influence", "asked", {"job": "influence"}, title=cost, class_="primary")]
    return []


def key(shown: Shown) -> list[Any]:
    """An entry for each kind of mark that is drawn."""
    findings, words = [mark for mark in shown.grid.marks if mark.colour == MARK], Words(shown.result.episode.memory)
    entries = [
        ("failed", "✗", "the step failed", any(step.rejected for step in shown.result.steps)),
        ("breach", "⚑", "a rule was broken", shown.breaches),
        (
            "shortened",
            "*",
            "read from an excerpt of the log",
            any(shown.result.steps[t].shortened for t in shown.steps),
        ),
        ("outline", "", "a finding", any(mark.faulty for mark in findings)),
        ("outline dotted", "", "the rule that should have won", any(not mark.faulty for mark in findings)),
        ("blank", "", "not in the prompt, or not measured", np.isnan(shown.grid.values).any()),
        ("bars", "", "attention at the selected step", True),
        ("influence", "", "influence there", "influence" in shown.layers),
    ]
    return [
        node("span", [node("i", sign, class_=name), words.of(text)]) for name, sign, text, drawn in entries if drawn
    ]


def _lacks_influence(result: Result) -> bool:
    measured = [is_measured(step) for step in result.steps]
    return not result.influence or bool(np.isnan(result.influence.margins[measured]).any())


def _controls(shown: Shown) -> Any:
    view, steps = shown.view, shown.result.steps
    measured = sum(map(is_measured, steps))
    which = {"measured": f"{measured} measured", "all": f"All {counted(len(steps), 'step')}"}
    words = Words(shown.result.episode.memory)
    controls = [
        _search("q", "Search memory" if words.is_trajectory else "Search rules", view),
        _select("sort", words.of("Order of the rules"), SORTS, shown.order),
        _choice("layer", "What the cells show", LAYERS, shown.layer),
        _choice("scale", "Scale of attention", SCALES, shown.scale),
        _heads(shown),
        node("span", class_="gap"),
        measured < len(steps) and _select("steps", "Steps in the matrix", which, view.get("steps", "measured")),
        _search("find", "Search steps", view),
    ]
    return node("div", controls, id="controls-bar")


def _search(name: str, label: str, view: View) -> Any:
    return node("input", type="search", name=name, value=view.get(name), placeholder=label, aria_label=label)


def _select(name: str, label: str, options: Mapping[str, str], chosen: str) -> Any:
    items = [node("option", text, value=value, selected=value == chosen) for value, text in options.items()]
    return node("select", items, name=name, aria_label=label, title=label)


def _choice(name: str, label: str, options: Mapping[Any, str], chosen: str) -> Any:
    radios = [_box("radio", name, value, text, value == chosen) for value, text in options.items()]
    return node("div", radios, id=name, class_="choice", role="radiogroup", aria_label=label, title=label)


def _heads(shown: Shown) -> Any:
    names = [format_heads([head]) for head in shown.result.utilization.heads]
    chosen = set(names).intersection(shown.view.get("heads", "").split(",")) or set(names)
    boxes = [_box("checkbox", "heads", name, name, name in chosen) for name in names]
    about = node(
        "p", "The cells average the ticked attention heads, named as layer-head. One stays ticked.", class_="muted"
    )
    return node("details", [node("summary", "Heads"), node("div", [about, *boxes])], id="heads", class_="menu")


def _box(kind: str, name: str, value: str, text: str, checked: bool) -> Any:
    return node("label", [node("input", type=kind, name=name, value=value, checked=checked), text])


def _jump(kind: str, sign: str, noun: str) -> Any:
    back = _button("‹", f"Previous {noun}", data_jump=kind, data_by=-1)
    onward = _button([node("i", sign), node("span"), "›"], f"Next {noun}", data_jump=kind, data_by=1)
    return node("div", [back, onward], id=f"jump-{kind}", class_="joined", hidden=True)


def _button(content: Any, label: str, **attributes: Any) -> Any:
    return node("button", content, aria_label=label, title=label, **attributes)
