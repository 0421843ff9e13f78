"""A model's heads: those in use, what the controls found, every head's score, and the way to one head's matrix."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np
from dash import ALL, Dash, Input, Output, State, ctx, dcc, html

from agmr.app.render.charts import control_chart, head_map
from agmr.app.render.labels import counted
from agmr.app.results.episode import Result
from agmr.app.results.head_ranking import Heads
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.widgets import (
    buttons,
    card,
    downloads,
    field,
    graph,
    heading,
    muted,
    notice,
    problem,
    table,
    with_sidebar,
)
from agmr.cache.store import Store
from agmr.interp.errors import AgmrError, StoreError
from agmr.interp.heads.names import format_heads
from agmr.interp.records import REPLAY, Control

_METHODS = {"paper": "The paper's", "copy": "Copy", "qr": "Query-focused", "fitted": "Fitted to ablations"}
_LISTS = {"Retrieval_Head": "retrieval-head", "QRHead": "qrhead", "QRHead YAML": "qrhead-yaml"}
_SHOWN_HEADS, _SEARCHED = 10, 200
_PURPOSE = (
    "A model has hundreds of attention heads, and a few of them fetch what it needs from the prompt. Every matrix "
    "in agmr is the attention of a few such retrieval heads. This page shows which, and whether they matter. "
    "20-9 is head 9 of layer 20."
)
_CONTROLS = (
    "The model answers questions about its prompt: whole, with the top heads switched off, and with as many random "
    "heads switched off. If the top heads retrieve, losing them must cost more."
)


def layout(site: Site, view: View) -> Any:
    toolbar = [
        field(f"Score every head of {site.model}", dcc.RadioItems(_METHODS, "paper", id="method", inline=True)),
        html.Button("Score", id={"heads-job": ""}),
    ]
    return [
        dcc.Store(id="heads-key", data=view.get("key")),
        heading("Retrieval heads", {}, html.P(_PURPOSE)),
        html.Div(id="heads-status"),
        html.Div(id="heads-shown"),
        html.Section(html.Div(toolbar, className="toolbar"), className="card"),
    ]


def register(app: Dash, site: Site) -> None:
    @app.callback(Output("heads-shown", "children"), Input("heads-key", "data"), Input("changed", "data"))
    def show(key: str | None, _: object) -> Any:
        in_use = [_in_use(result) for result in _examples(site).values()]
        if not (stored := _stored(site.store)):
            how = "Score them below, to see how they rank and to test whether they matter."
            return (
                [*in_use, muted(f"This store has no scores for them. {how}")] if in_use else notice("No heads yet", how)
            )
        shown = next((heads for heads in stored if heads.key == key), stored[0])
        entries = [
            (h.model.name, f"{h.method} score on {h.supervision}, {h.query}", href(page="heads", key=h.key), h is shown)
            for h in stored
        ]
        return [*in_use, html.Div(with_sidebar(entries, *_report(shown)), className="scores")]

    @app.callback(
        Output("heads-status", "children"),
        Input({"heads-job": ALL}, "n_clicks"),
        Input({"head": ALL, "model": ALL}, "n_clicks"),
        Input({"head-map": ALL}, "clickData"),
        Input("changed", "data"),
        State("method", "value"),
    )
    def start(_: list[Any], __: list[Any], clicks: list[Any], ___: object, method: str) -> Any:
        if any(clicks) and isinstance(ctx.triggered_id, dict) and (model := ctx.triggered_id.get("head-map")):
            point = clicks[0]["points"][0]
            return _open(site, model, format_heads([(point["x"], point["y"])]))
        if not (button := job_bar.pressed()):
            return job_bar.outcome(site, "heads", "controls", "head")
        if "head" in button:
            return _open(site, button["model"], button["head"])
        if key := button["heads-job"]:
            return job_bar.launch(site, "controls", {"key": key})
        return job_bar.launch(site, "heads", {"model": site.model, "method": method})


def _examples(site: Site) -> dict[str, Result]:
    """Each model's newest episode that has a matrix, and is no replay."""
    found: dict[str, Result] = {}
    for e in site.store.episodes()[:_SEARCHED]:
        if e.model not in found and e.memory_tokens and e.steps and e.origin != REPLAY:
            with suppress(AgmrError):
                if not np.isnan((result := site.store.get(e.id)).matrix).all():
                    found[e.model] = result
    return found


def _open(site: Site, model: str, head: str) -> Any:
    if not (result := _examples(site).get(model)):
        return problem(f"The store has no episode of {model} to show this head on.")
    if head in format_heads(result.utilization.heads).split(","):
        return job_bar.go(href(episode=result.id, heads=head))
    if done := job_bar.result_href(site.launcher.latest("head", episode=result.id, head=head)):
        return job_bar.go(done)
    return job_bar.launch(site, "head", {"episode": result.id, "head": head})


def _in_use(result: Result) -> Any:
    names = [format_heads([head]) for head in result.utilization.heads]
    links = (dcc.Link(name, href=href(episode=result.id, heads=name), className="button") for name in names[:40])
    about = muted(f"They measured its newest episode, {result.episode.task.id}. Click one to see its matrix there.")
    return card(
        f"{counted(len(names), 'head')} in use for {result.model.name}",
        html.Div([*links, about], className="buttons in-use"),
    )


def _stored(store: Store) -> list[Heads]:
    found = []
    for key in store.head_keys():
        with suppress(StoreError):
            found += [Heads.of(scores, key)] if (scores := store.heads(key)) else []
    return sorted(found, key=lambda heads: heads.method != "paper")


def _report(heads: Heads) -> list[Any]:
    links = {label: download_href("heads", id=heads.key, format=format_) for label, format_ in _LISTS.items()}
    controls = [muted(_CONTROLS)]
    if heads.controls:
        details = [html.Summary("Details"), graph(control_chart(heads.controls)), table(heads.control_table())]
        controls = [*_found(heads.controls), *controls, html.Details(details)]
    else:
        controls.append(
            buttons("They have not been run.", html.Button("Run the controls", id={"heads-job": heads.key}))
        )
    rows = [
        row | {"head": html.Button(str(row["head"]), id={"head": row["head"], "model": heads.model.name})}
        for row in heads.ranking_table(_SHOWN_HEADS)
    ]
    stability = f"The last column is how often a head stays in the top five, over {len(heads.resamples)} resamples."
    key = (
        "A head scores high if it attends to the part of the prompt that holds the answer. Orange marks the top "
        "five. Click a head to see its matrix; the model reads the episode again if that head was not measured."
    )
    return [
        card("Do the top heads matter?", *controls, id="controls"),
        card("Every head's score", muted(key), graph(head_map(heads), id={"head-map": heads.model.name}), id="map"),
        card("The top heads", table(rows), muted(stability) if len(heads.resamples) else None, id="top"),
        html.Div(buttons(muted(heads.title), downloads(links)), className="card"),
    ]


def _found(controls: Sequence[Control]) -> list[Any]:
    """The top heads matter only if losing them costs more than every random draw does."""
    said = []
    for c in controls:
        answer = "Yes" if c.top < min(c.intact, *c.random) else "Not shown"
        spread = f"{fmean(c.random):.0%} (from {min(c.random):.0%} to {max(c.random):.0%})"
        figures = (
            f"The model got {c.intact:.0%} right, {c.top:.0%} without them, and {spread} without {c.k} random ones."
        )
        said.append(html.P([html.B(f"{answer} for the top {c.k}. "), figures]))
    return said
