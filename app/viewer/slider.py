"""The slider that steers a rule. Its stops are measured beforehand, so it answers at once."""

from typing import Any

from agmr.app.render.grid import shorten
from agmr.app.render.labels import action_label
from agmr.app.results.episode import Result
from agmr.app.viewer.widgets import node
from agmr.interp.context.prompt import shared_prefix
from agmr.interp.evidence.sweep import Stop, Sweep


def margin_name(wanted: str) -> str:
    if wanted:
        return f"the lead of “{shorten(action_label(wanted), 60)}” over the action taken"
    return "the log-probability of the action taken"


def slider(result: Result, sweep: Sweep) -> Any:
    """A bar for each stop, over the slider. Every stop's text is on the page, and fix.js shows the chosen one."""
    at, plain = next((n, stop) for n, stop in enumerate(sweep.stops) if stop.bias == 0)
    changes = [stop.margin - plain.margin for stop in sweep.stops]
    low, high = min(changes), max(changes)
    bars = [
        node(
            "div", [node("small", f"{change:+.2f}"), _bar(change, low, high)], data_stop=n, class_="chosen" * (n == at)
        )
        for n, change in enumerate(changes)
    ]
    thumb = node(
        "input",
        type="range",
        id="bias",
        min=0,
        max=len(changes) - 1,
        value=at,
        aria_label=f"Attention to {sweep.segment}",
        aria_valuetext=_name(plain),
    )
    panels = [
        node(
            "div",
            _said(sweep, stop, plain),
            data_stop=n,
            data_name=_name(stop),
            class_="stop chosen" if n == at else "stop",
        )
        for n, stop in enumerate(sweep.stops)
    ]
    notes = [
        node("p", f"Bars are changes of {margin_name(sweep.wanted)}, in nats.", class_="muted"),
        result.proxy
        and node("p", f"This is a proxy's behaviour: {result.model.name} did not write the log.", class_="caveat"),
    ]
    names = node("div", [node("small", _name(stop)) for stop in sweep.stops], class_="ticks")
    parts = [node("div", bars, class_="ticks response"), thumb, names, *panels, *notes]
    return node("div", parts, class_="sweep", style=f"--stops:{len(changes)}")


def _bar(change: float, low: float, high: float) -> Any:
    span = (high - low) or 1
    style = f"bottom:{(min(change, 0) - low) / span:.1%};height:{abs(change) / span:.1%}"
    return node("div", [node("i", class_="up" if change > 0 else "down", style=style)])


def _name(stop: Stop) -> str:
    return "masked" if stop.bias is None else f"{stop.bias:+g}" if stop.bias else "as logged"


def _said(sweep: Sweep, stop: Stop, plain: Stop) -> list[Any]:
    numbers = {"log p(taken)": stop.taken, "log p(wanted)": stop.wanted}
    figures = [node("div", [node("b", f"{v:.2f}"), node("small", k)]) for k, v in numbers.items() if v is not None]
    if stop.wanted is not None:
        figures.append(
            node("div", [node("b", "wanted" if stop.margin > 0 else "taken"), node("small", "is the likelier")])
        )
    same = shared_prefix(stop.written, plain.written)
    written = [stop.written[:same], stop.written[same:] and node("mark", stop.written[same:]), "…" * stop.cut]
    return [
        node("h3", f"With {sweep.segment} {_name(stop)}, the model writes"),
        node("div", written, class_="quote"),
        node("div", figures, class_="numbers"),
    ]
