"""A model's heads: the layer-by-head map, the top heads, their stability, and the controls."""

from contextlib import suppress
from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html

from agmr.app.render.charts import control_chart, head_map
from agmr.app.results.head_ranking import Heads
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.widgets import card, field, graph, heading, muted, notice, table, with_sidebar
from agmr.cache.store import Store
from agmr.interp.errors import StoreError

_METHODS = {"paper": "The paper's", "copy": "Copy", "qr": "Query-focused", "fitted": "Fitted to ablations"}
_LISTS = {"Retrieval_Head": "retrieval-head", "QRHead": "qrhead", "QRHead YAML": "qrhead-yaml"}
_SHOWN_HEADS = 10


def layout(site: Site, view: View) -> Any:
    toolbar = [
        field(f"Score the heads of {site.model}", dcc.RadioItems(_METHODS, "paper", id="method", inline=True)),
        html.Button("Score", id={"heads-job": ""}),
    ]
    return [
        dcc.Store(id="heads-key", data=view.get("key")),
        html.Div(id="heads-shown"),
        html.Section([html.Div(toolbar, className="toolbar"), html.Div(id="heads-status")], className="card"),
    ]


def register(app: Dash, site: Site) -> None:
    @app.callback(Output("heads-shown", "children"), Input("heads-key", "data"), Input("changed", "data"))
    def show(key: str | None, _: float) -> Any:
        if not (stored := _stored(site.store)):
            how = ["They are found with the first episode, by ", html.Code("agmr heads"), ", or below."]
            return notice("No heads yet", *how)
        shown = next((heads for heads in stored if heads.key == key), stored[0])
        entries = [
            (f"{h.method} · {h.supervision}", f"{h.model.name}, {h.query}", href(page="heads", key=h.key), h is shown)
            for h in stored
        ]
        return with_sidebar(entries, *_report(shown))

    @app.callback(
        Output("heads-status", "children"),
        Input({"heads-job": ALL}, "n_clicks"),
        Input("changed", "data"),
        State("method", "value"),
    )
    def start(_: list[int | None], __: float, method: str) -> Any:
        if not (button := job_bar.pressed()):
            return job_bar.outcome(site, "heads", "controls")
        if key := button["heads-job"]:
            return job_bar.launch(site, "controls", {"key": key})
        return job_bar.launch(site, "heads", {"model": site.model, "method": method})


def _stored(store: Store) -> list[Heads]:
    found = []
    for key in store.head_keys():
        with suppress(StoreError):
            found += [Heads.of(scores, key)] if (scores := store.heads(key)) else []
    return sorted(found, key=lambda heads: heads.method != "paper")


def _report(heads: Heads) -> list[Any]:
    links = {label: download_href("heads", id=heads.key, format=format_) for label, format_ in _LISTS.items()}
    resampled = f"Over {len(heads.resamples)} bootstrap resamples of the pairs."
    stability = resampled if len(heads.resamples) else "An imported list has no pairs to resample."
    controls = [muted("If these heads retrieve, zeroing them must cost more accuracy than zeroing random ones.")]
    if heads.controls:
        controls += [graph(control_chart(heads.controls)), table(heads.control_table())]
    else:
        controls.append(html.Button("Run the controls", id={"heads-job": heads.key}))
    top = card("The top heads and their stability", muted(stability), table(heads.ranking_table(_SHOWN_HEADS)))
    return [
        heading("Retrieval heads", links, muted(heads.title)),
        card("Every head's score", graph(head_map(heads)), muted("Orange marks the top five, the set H.")),
        html.Div([top, card("Controls", *controls, id="controls")], className="pair"),
    ]
