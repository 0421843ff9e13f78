"""One episode. Above: the matrix, the transcript and the inspector. Below: the way from a wrong step to a new file."""

import json
from dataclasses import replace
from pathlib import PurePath
from time import time
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html

from agmr.app.render.grid import shorten
from agmr.app.render.labels import counted
from agmr.app.results.episode import Result, finding_text, provenance
from agmr.app.viewer import aim, applying, causes, editor, job_bar, logs, verdict_cards
from agmr.app.viewer.inspector import cell_of
from agmr.app.viewer.shown import Shown
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.widgets import TONES, card, chip, downloads, muted, node, planted
from agmr.app.viewer.workbench import transcript_pane, workbench
from agmr.interp.records import Finding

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
    if not result.episode.placements:
        why = html.P("The memory was not in this episode's prompt, so an edit would change nothing.")
        lower = [card("Nothing to fix", why, id="refine")]
    else:
        lower = [
            aim.layout(site, shown),
            causes.layout(result),
            editor.layout(site, result),
            html.Div(id="decide-status"),
            html.Div(id="verdicts"),
            applying.layout(result.id),
        ]
    stores = [dcc.Store(id="episode", data={"id": result.id}), *(dcc.Store(id=name) for name in _SENT)]
    return html.Div([*stores, html.Div(upper, className="screen"), *lower], key=f"{result.id} {time()}")


def register(app: Dash, site: Site) -> None:
    @app.callback(Output("findings", "children"), Input("episode", "data"), Input("changed", "data"))
    def explain(shown: dict[str, Any], _: float) -> list[Any]:
        lines = [_finding(finding) for finding in site.store.get(shown["id"]).findings]
        count = len(verdict_cards.judged(site, shown["id"]))
        jump = html.Button(f"See the edit{'s' * (count > 1)} ↓", id="jump") if count else None
        return [planted("found", *lines), jump] if lines or count else []

    @app.callback(
        Output("ablate-status", "children"), Input("asked", "data"), Input("changed", "data"), State("episode", "data")
    )
    def measure(asked: dict[str, Any] | None, _: float, shown: dict[str, Any]) -> Any:
        if not asked or ctx.triggered_id != "asked":
            measuring = job_bar.outcome(site, "measure", source=shown["id"])
            return [job_bar.outcome(site, "ablate", "influence", episode=shown["id"]), measuring]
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
    for module in (aim, causes, editor, verdict_cards, applying):
        module.register(app, site)


def _finding(finding: Finding) -> Any:
    """Its chip leads to its cell."""
    cell = {"step": finding.step, "segment": next(iter(finding.segments), None)}
    named = json.dumps({name: value for name, value in cell.items() if value is not None})
    name = node("button", finding.pattern, class_="chip mark", data_cell=named, title="Show it in the matrix")
    return node("p", [name, finding_text(finding)], class_="finding")


def _heading(site: Site, result: Result) -> Any:
    episode, tokens = result.episode, result.utilization.memory_tokens
    reward = "" if episode.reward is None else f", reward {episode.reward:.0%}"
    outcome = chip(f"{episode.outcome}{reward}", TONES.get(episode.outcome, "")) if reward else None
    newer, older = site.store.neighbours(result.id)
    steppers = [
        dcc.Link(text, href=href(episode=id_), id=name, className="button")
        for name, text, id_ in (("newer", "← Newer", newer), ("older", "Older →", older))
        if id_
    ]
    links = downloads({label: download_href("episode", id=result.id, format=f) for label, f in _EXPORTS.items()})
    facts = [
        counted(len(result.steps), "step"),
        f"{counted(len(result.segments), 'rule')} of {PurePath(episode.memory.name).name}, {counted(tokens, 'token')}",
        f"{'a proxy, ' * result.proxy}{result.model.name}",
    ]
    more = f"Details and {counted(len(episode.notes), 'note')}" if episode.notes else "Details"
    about = [
        html.Summary([" · ".join(facts), html.Span(more, className="link")]),
        muted(f"{episode.origin} · {result.id} · {provenance(result)}"),
        *(muted(f"Note: {note}") for note in episode.notes),
    ]
    name = html.H1([html.Span(episode.task.id, title=episode.task.id), outcome])
    parts = [
        html.Div([name, html.Div(links, id="exports"), *steppers], className="title"),
        html.P(shorten(episode.task.description, 400), className="task"),
        html.Details(about, className="muted about", open=bool(result.steering)),
    ]
    return html.Section(parts, className="heading")
