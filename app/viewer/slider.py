"""The slider that steers a rule. Its stops are measured beforehand, so it answers at once."""

from typing import Any

from agmr.app.render.grid import shorten
from agmr.app.render.labels import action_label
from agmr.app.results.episode import Result
from agmr.app.viewer.widgets import node, numbers
from agmr.app.viewer.words import Words, times
from agmr.interp.context.prompt import shared_prefix
from agmr.interp.evidence.sweep import Stop, Sweep

_NAMES: dict[float | None, str] = {None: "hidden", -2: "less", 0: "as logged", 1: "more", 2: "much more", 4: "most"}


def measured(wanted: str) -> str:
    """What a margin is the logarithm of."""
    if wanted:
        return f"the chance of “{shorten(action_label(wanted), 60)}”, against the action taken,"
    return "the chance of the action taken"


def slider(result: Result, sweep: Sweep) -> Any:
    """A bar for each stop, over the slider. Every stop's text is on the page, and fix.js shows the chosen one."""
    at, plain = next((n, stop) for n, stop in enumerate(sweep.stops) if stop.bias == 0)
    changes = [stop.margin - plain.margin for stop in sweep.stops]
    low, high = min(changes), max(changes)
    bars, panels, name = [], [], Words(result.episode.memory).name(sweep.segment)
    for n, (stop, change) in enumerate(zip(sweep.stops, changes, strict=True)):
        chosen, bar = "chosen" * (n == at), [node("small", times(change)), _bar(change, low, high)]
        bars.append(node("div", bar, data_stop=n, class_=chosen))
        panels.append(
            node("div", _said(name, stop, plain), data_stop=n, data_name=_name(stop), class_=f"stop {chosen}")
        )
    spoken = {"aria_label": f"Attention to {name}", "aria_valuetext": _name(plain)}
    thumb = node("input", type="range", id="bias", min=0, max=len(changes) - 1, value=at, **spoken)
    notes = [
        node("p", f"×2 means that {measured(sweep.wanted)} doubles.", class_="muted"),
        result.proxy
        and node("p", f"This is a proxy's behaviour: {result.model.name} did not write the log.", class_="caveat"),
    ]
    exact = (f"{'masked' if s.bias is None else f'{s.bias:+g}'}: {s.margin:+.2f}" for s in sweep.stops)
    margins = f"The margin in nats, by the bias on {sweep.segment}'s attention scores. {', '.join(exact)}."
    notes.append(node("details", [node("summary", "Details"), node("p", margins, class_="muted")], class_="details"))
    names = node("div", [node("small", _name(stop)) for stop in sweep.stops], class_="ticks")
    parts = [node("div", bars, class_="ticks response"), thumb, names, *panels, *notes]
    return node("div", parts, class_="sweep", style=f"--stops:{len(changes)}")


def _bar(change: float, low: float, high: float) -> Any:
    span = (high - low) or 1
    style = f"bottom:{(min(change, 0) - low) / span:.1%};height:{abs(change) / span:.1%}"
    return node("div", [node("i", class_="up" if change > 0 else "down", style=style)])


def _name(stop: Stop) -> str:
    return _NAMES[stop.bias]


def _said(rule: str, stop: Stop, plain: Stop) -> list[Any]:
    figures = {"the action taken": times(stop.taken - plain.taken)}
    if stop.wanted is not None and plain.wanted is not None:
        figures["the wanted action"] = times(stop.wanted - plain.wanted)
        figures["is the likelier"] = "wanted" if stop.margin > 0 else "taken"
    same = shared_prefix(stop.written, plain.written)
    written = [stop.written[:same], stop.written[same:] and node("mark", stop.written[same:]), "…" * stop.cut]
    title = node("h3", f"Attention to {rule}: {_name(stop)}. The model writes")
    return [title, node("div", written, class_="quote"), numbers(figures)]
