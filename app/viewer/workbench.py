"""The frame of the episode page's upper half: the controls, and the places of the matrix, transcript and inspector.

A control's `name` is its parameter in the URL. workbench.js keeps the two in step, and fetches what they ask for.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agmr.app.render.labels import counted
from agmr.app.results.episode import Result
from agmr.app.viewer.shown import LAYERS, SCALES, SORTS, Shown
from agmr.app.viewer.site import View
from agmr.app.viewer.widgets import node, sender
from agmr.interp.context.prompt import is_measured
from agmr.interp.heads.names import format_heads

_KEYS = {
    "← ↑ → ↓": "Move the selected cell",
    "f and F": "Next and previous failed step",
    "b and B": "Next and previous breach",
    "Enter": "Fix the selected step",
    "/": "Search the rules",
    "+ − 0": "Zoom in, out, and to all steps",
    "[ and ]": "The newer or older episode",
}


def workbench(shown: Shown) -> Any:
    zoom = [("out", "−", "Zoom out"), ("in", "+", "Zoom in"), ("fit", "Fit", "Show all steps")]
    keys = node("dl", [part for key, does in _KEYS.items() for part in (node("dt", key), node("dd", does))])
    foot = [
        node("div", id="legend"),
        node("div", id="offer"),
        node("button", "Fold all", id="fold"),
        node("div", [_button(text, label, data_zoom=to) for to, text, label in zoom], class_="joined"),
        node("details", [node("summary", "Keys"), keys], class_="menu up"),
    ]
    matrix = node("div", id="matrix", tabindex=0, role="group", aria_label="Rules by steps. Arrow keys move the cell.")
    header = node(
        "header", [node("h2", "Transcript"), _jump("failed", "✗", "failed step"), _jump("breaches", "⚑", "breach")]
    )
    panels = [
        node("section", [matrix, node("footer", foot)], class_="panel", id="utilization"),
        node("section", [header, transcript_pane()], class_="panel", id="log"),
        node("aside", id="inspector", class_="panel", aria_live="polite"),
    ]
    return node("div", [_controls(shown), node("div", panels, class_="panels")], id="workbench")


def transcript_pane() -> Any:
    label = "Transcript. Up and down move the step."
    return node("div", id="transcript-pane", tabindex=0, role="group", aria_label=label)


def unmeasured(shown: Shown) -> list[Any]:
    """A button that measures the cells that the chosen layer lacks."""
    result = shown.result
    if not result.episode.placements or result.steering:
        return []
    if shown.layer == "ablation" and not result.is_ablated:
        cost = "Masks each rule in turn: a pass over the episode for each"
        return [sender("Measure ablation", "asked", {"job": "ablate"}, id="ablate", title=cost, class_="primary")]
    if (shown.layer == "influence" or shown.order == "influence") and _lacks_influence(result):
        cost = "A backward pass for each step"
        return [sender("Measure influence", "asked", {"job": "influence"}, title=cost, class_="primary")]
    return []


def _lacks_influence(result: Result) -> bool:
    measured = [is_measured(step) for step in result.steps]
    return not result.influence or bool(np.isnan(result.influence.margins[measured]).any())


def _controls(shown: Shown) -> Any:
    view, steps = shown.view, shown.result.steps
    measured = sum(map(is_measured, steps))
    which = {"measured": f"{measured} measured", "all": f"All {counted(len(steps), 'step')}"}
    controls = [
        _search("q", "Search rules", view),
        _select("sort", "Order of the rules", SORTS, shown.order),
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
    return node("details", [node("summary", "Heads"), node("div", boxes)], id="heads", class_="menu")


def _box(kind: str, name: str, value: str, text: str, checked: bool) -> Any:
    return node("label", [node("input", type=kind, name=name, value=value, checked=checked), text])


def _jump(kind: str, sign: str, noun: str) -> Any:
    back = _button("‹", f"Previous {noun}", data_jump=kind, data_by=-1)
    onward = _button([node("i", sign), node("span"), "›"], f"Next {noun}", data_jump=kind, data_by=1)
    return node("div", [back, onward], id=f"jump-{kind}", class_="joined", hidden=True)


def _button(content: Any, label: str, **attributes: Any) -> Any:
    return node("button", content, aria_label=label, title=label, **attributes)
