"""One episode. Above: the matrix, the transcript and the inspector. Below: the way from a wrong step to a new file."""

from dataclasses import replace
from pathlib import PurePath
from time import time
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html

from agmr.app.render.grid import shorten
from agmr.app.render.labels import counted
from agmr.app.results.episode import Result, provenance
from agmr.app.viewer import absent, aim, applying, causes, editor, job_bar, logs, verdict_cards
from agmr.app.viewer.findings import finding_line
from agmr.app.viewer.inspector import cell_of
from agmr.app.viewer.messages import for_browser
from agmr.app.viewer.shown import Shown
from agmr.app.viewer.site import Site, View, download_href
from agmr.app.viewer.widgets import TONES, card, chip, downloads, muted, node, planted, sender
from agmr.app.viewer.words import Words
from agmr.app.viewer.workbench import transcript_pane, workbench
from agmr.interp.heads.names import format_heads

_EXPORTS = {"JSON": "json", "CSV": "csv", "SVG": "svg", "PDF": "pdf", "HTML": "html", "Brief": "brief"}
_SENT = ("asked", "pointed", "to-steer", "to-edit")  # the stores that buttons made by `sender` write to


def layout(site: Site, view: View) -> Any:
    # The page offers every head, and fetches the chosen heads' cells by itself.
    shown = replace(Shown.of(site.store, view.get("episode", ""), {}), view=view)
    result, heading = shown.result, _heading(site, shown.result)
    if not (result.segments and result.steps):
        transcript = planted("bench", node("div", [transcript_pane()], data_episode=result.id))
        nothing = card("No matrix", html.P("This episode had no memory, or took no step."))
        return [heading, nothing, card("Transcript", transcript)]
    row, step = cell_of(result, view)
    cell = {"data_episode": result.id, "data_segment": result.segments[row].id, "data_step": step}
    bench = node("div", [workbench(shown)], **cell)
    upper = [heading, html.Div(id="findings"), html.Div(id="ablate-status"), planted("bench", bench)]
    if (other := _other_head(result, view)) is not None:
        upper.insert(1, other)
    if not result.episode.placements:
        lower, why = [], absent.absence(result, step, None, "page")
        upper.insert(-1, why)
    else:
        lower = [
            aim.layout(site, shown),
            causes.layout(result),
            editor.layout(site, result),
            html.Div(id="decide-status"),
            html.Div(id="verdicts"),
            applying.layout(site, result),
        ]
    stores = [dcc.Store(id="episode", data={"id": result.id}), *(dcc.Store(id=name) for name in _SENT)]
    return html.Div([*stores, html.Div(upper, className="screen"), *lower], key=f"{result.id} {time()}")


def register(app: Dash, site: Site) -> None:
    @app.callback(Output("findings", "children"), Input("episode", "data"), Input("changed", "data"))
    def explain(shown: dict[str, Any], _: float) -> list[Any]:
        result = site.store.get(shown["id"])
        words = Words(result.episode.memory)
        lines = [finding_line(finding, words, result.steps) for finding in result.findings]
        many = html.Small(counted(len(lines), "finding")) if lines[2:] else None
        count = len(verdict_cards.judged(site, shown["id"]))
        jump = html.Button(f"See the edit{'s' * (count > 1)} ↓", id="jump") if count else None
        return [planted("found", *lines), many, jump] if lines or count else []

    @app.callback(
        Output("ablate-status", "children"), Input("asked", "data"), Input("changed", "data"), State("episode", "data")
    )
    def measure(asked: dict[str, Any] | None, _: float, shown: dict[str, Any]) -> Any:
        if not asked or ctx.triggered_id != "asked":
            measuring = job_bar.outcome(site, "measure", source=shown["id"])
            return [job_bar.outcome(site, "ablate", "influence", "head", episode=shown["id"]), measuring]
        if asked["job"] == "head":
            return job_bar.launch(site, "head", {"episode": shown["id"], "head": asked["head"]})
        if asked["job"] == "measure":
            return logs.measure_again(site, site.store.get(shown["id"]), asked["step"], asked["segment"])
        return job_bar.launch(site, "ablate" if asked["job"] == "ablate" else "influence", {"episode": shown["id"]})

    # The output is left alone. Dash would take two callbacks with no output and the same input for one.
    app.clientside_callback(
        ClientsideFunction("agmr", "measured"),
        Output("episode", "clear_data"),
        Input("changed", "data"),
        prevent_initial_call=True,
    )
    app.clientside_callback(
        ClientsideFunction("agmr", "listed"), Output("episodes", "className"), Input("episodes", "rowData")
    )
    for module in (absent, aim, causes, editor, verdict_cards, applying):
        module.register(app, site)


def _other_head(result: Result, view: View) -> Any:
    """A link may name a head that the episode was not measured with."""
    measured = format_heads(result.utilization.heads).split(",")
    if not (head := next((name for name in view.get("heads", "").split(",") if name not in ("", *measured)), None)):
        return None
    button = sender("Measure it", "asked", {"job": "head", "head": head})
    said = [f"Head {head} was not measured on this episode, so these cells are not its own. ", button]
    return planted("other-head", node("p", said, class_="caveat"))


def _heading(site: Site, result: Result) -> Any:
    episode, tokens = result.episode, result.utilization.memory_tokens
    reward = "" if episode.reward is None else f", reward {episode.reward:.0%}"
    outcome = chip(f"{episode.outcome}{reward}", TONES.get(episode.outcome, "")) if reward else None
    steppers = [
        node("a", text, id=name, class_="button", data_episode=id_, hidden=True)
        for name, text, id_ in zip(
            ("newer", "older"), ("← Newer", "Older →"), site.store.neighbours(result.id), strict=True
        )
    ]
    links = downloads({label: download_href("episode", id=result.id, format=f) for label, f in _EXPORTS.items()})
    words, model = Words(episode.memory), result.model.name
    file = "" if words.is_trajectory else f" of {PurePath(episode.memory.name).name}"
    reader = f"attention of {model}, a proxy for your agent" if result.proxy else f"played by {model}"
    facts = [counted(len(result.steps), "step"), f"{words.count()}{file}, {counted(tokens, 'token')}", reader]
    more = f"Details and {counted(len(episode.notes), 'note')}" if episode.notes else "Details"
    about = [
        html.Summary([" · ".join(facts), html.Span(more, className="link")]),
        muted(f"Task: {shorten(episode.task.description, 2000)}") if episode.task.description else None,
        muted(f"{episode.task.id} · {episode.origin} · {result.id} · {for_browser(provenance(result))}"),
        *(muted(f"Note: {words.said(note, capital=False)}") for note in episode.notes),
    ]
    task = shorten(episode.task.description, 400) or episode.task.id
    name = html.H1([html.Span(task, title=task), outcome])
    parts = [
        html.Div([name, html.Div(links, id="exports"), planted("steppers", *steppers)], className="title"),
        html.Details(about, className="muted about", open=bool(result.steering)),
    ]
    return html.Section(parts, className="heading")
