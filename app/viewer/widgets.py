"""The pieces that pages are built from. Users' text only ever becomes a text node: nothing reads it as markup."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any

import plotly.graph_objects as go
from dash import dcc, html, stringify_id

from agmr.app.render.figures import CONFIG
from agmr.app.viewer.messages import for_browser
from agmr.interp.context.edits import changed_lines
from agmr.interp.errors import AgmrError
from agmr.interp.records import Memory

TONES = {"success": "good", "failure": "bad", "committed": "good", "rolled back": "bad"}


def notice(title: str, *body: Any) -> Any:
    return html.Section([html.H2(title), html.P(list(body))], className="card notice")


def card(title: Any, *body: Any, **attributes: Any) -> Any:
    return html.Section([html.H2(title), *body], className="card", **attributes)


def heading(title: Any, links: Mapping[str, str], *below: Any) -> Any:
    """The top of a page, with its downloads."""
    return html.Section(
        [html.Div([html.H1(title), downloads(links) if links else None], className="title"), *below],
        className="heading",
    )


def buttons(*controls: Any, **attributes: Any) -> Any:
    return html.Div(list(controls), className="buttons", **attributes)


def stage(number: int, title: str, *body: Any, **attributes: Any) -> Any:
    """A card in the numbered way from a wrong step to a changed file."""
    return card([html.Span(str(number), className="number"), title], *body, **attributes)


def chip(text: str, tone: str = "") -> Any:
    return html.Span(text, className=f"chip {tone}")


def muted(*text: Any) -> Any:
    return html.P(list(text), className="muted")


def caveat(text: str) -> Any:
    return html.P(for_browser(text), className="caveat") if text else None


def problem(error: object) -> Any:
    """A file's name at the start keeps its case."""
    text = re.sub(r"^[a-z]+ ", lambda word: word[0].capitalize(), for_browser(str(error)))
    return html.P(text, className="problem", role="alert")


def reporting(action: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that returns part of a page: an error of agmr's is shown in that part's place."""

    @wraps(action)
    def attempt(*arguments: Any, **named: Any) -> Any:
        try:
            return action(*arguments, **named)
        except AgmrError as error:
            return problem(error)

    return attempt


def field(label: str, control: Any, class_name: str = "") -> Any:
    """A control with an id gets the label as its name, for those who cannot see the two together."""
    id_ = getattr(control, "id", None)
    named = html.Label(label, htmlFor=stringify_id(id_) if id_ else None, className="label")
    return html.Div([named, control], className=f"field {class_name}")


def downloads(links: Mapping[str, str]) -> Any:
    anchors = [html.A(label, href=target, download="") for label, target in links.items()]
    return html.Div([html.Span("Download", className="label"), *anchors], className="downloads")


def graph(figure: go.Figure, **attributes: Any) -> Any:
    config: Any = CONFIG
    style = {"height": f"{figure.layout.height}px"}
    return dcc.Graph(figure=figure, config=config, responsive=True, style=style, **attributes)


def table(rows: Sequence[Mapping[str, Any]]) -> Any:
    head = html.Thead(html.Tr([html.Th(name) for name in rows[0]]))
    return html.Table([head, html.Tbody([html.Tr([html.Td(cell) for cell in row.values()]) for row in rows])])


def diff(before: Memory, after: Memory) -> Any:
    tones = {"-": "removed", "+": "added", " ": ""}
    lines = [
        html.Div([html.Span(f"{sign} {id_}", className="gutter"), html.Span(text)], className=tones[sign])
        for sign, id_, text in changed_lines(before, after)
    ]
    return html.Div(lines, className="diff") if lines else None


def unified(text: str) -> Any:
    """A unified diff, without the lines that name its files."""
    tones = {"-": "removed", "+": "added", "@": "hunk"}
    lines = re.sub(r"(?m)^--- a/.*\n\+\+\+ b/.*\n", "", text).removesuffix("\n").split("\n")
    rows = [html.Div(line, className=tones.get(line[:1])) for line in lines]
    return html.Div(rows, className="diff") if text else None


def with_sidebar(entries: Iterable[tuple[str, str, str, bool]], *body: Any) -> Any:
    """Each entry is a title, a line about it, its address, and whether it is the one shown."""
    links = [
        dcc.Link([html.B(title), html.Small(about)], href=target, className="current" if shown else "")
        for title, about, target, shown in entries
    ]
    return html.Div([html.Aside(links, className="sidebar"), html.Div(list(body))], className="with-sidebar")


def node(tag: str, children: Any = (), **attributes: Any) -> list[Any]:
    """An element that base.js builds by itself. Dash takes about a millisecond for each of its own components.

    An attribute that is None or False is left out.
    """
    given = ((name, value) for name, value in attributes.items() if value is not None and value is not False)
    names = {name.rstrip("_").replace("_", "-"): value for name, value in given}
    return [tag, names, [children] if isinstance(children, str) else [child for child in children if child]]


def numbers(figures: Mapping[str, str]) -> list[Any]:
    """A row of figures, each over its name."""
    return node("div", [node("div", [node("b", v), node("small", k)]) for k, v in figures.items()], class_="numbers")


def planted(id_: str, *nodes: Any) -> Any:
    """A place on a Dash page for elements made by `node`."""
    data = {"id": id_, "nodes": list(filter(None, nodes))}
    return html.Div([dcc.Store(id={"tree": id_}, data=data), html.Div(id=id_)])


def sender(text: str, store: str, data: Mapping[str, Any], **attributes: Any) -> list[Any]:
    """A button made by `node`, which puts `data` in the Dash store with that id."""
    return node("button", text, data_send=json.dumps([store, data]), **attributes)
