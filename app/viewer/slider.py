"""The slider that steers a rule. Its stops are measured beforehand, so it answers at once."""

from typing import Any

from agmr.app.render.grid import shorten
from agmr.app.render.labels import action_label
from agmr.app.results.episode import Result
from agmr.app.viewer.widgets import node, numbers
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
    bars, panels = [], []
    for n, (stop, change) in enumerate(zip(sweep.stops, changes, strict=True)):
        chosen, bar = "chosen" * (n == at), [node("small", f"{change:+.2f}"), _bar(change, low, high)]
        bars.append(node("div", bar, data_stop=n, class_=chosen))
        panels.append(
            node("div", _said(sweep, stop, plain), data_stop=n, data_name=_name(stop), class_=f"stop {chosen}")
        )
    spoken = {"aria_label": f"Attention to {sweep.segment}", "aria_valuetext": _name(plain)}
    thumb = node("input", type="range", id="bias", min=0, max=len(changes) - 1, value=at, **spoken)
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
    figures = {"log p(taken)": f"{stop.taken:.2f}"}
    if stop.wanted is not None:
        figures |= {"log p(wanted)": f"{stop.wanted:.2f}", "is the likelier": "wanted" if stop.margin > 0 else "taken"}
    same = shared_prefix(stop.written, plain.written)
    written = [stop.written[:same], stop.written[same:] and node("mark", stop.written[same:]), "…" * stop.cut]
    title = node("h3", f"With {sweep.segment} {_name(stop)}, the model writes")
    return [title, node("div", written, class_="quote"), numbers(figures)]
