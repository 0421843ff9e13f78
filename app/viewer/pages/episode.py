"""One episode: the heatmap, the inspector, the memory and the transcript, linked by the cell that is selected."""

from typing import Any

import numpy as np
from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html

from agmr.app.memory.verdicts import judged_edits
from agmr.app.render.figures import CONFIG, heatmap
from agmr.app.render.grid import evidence_grids, grid_of, shorten
from agmr.app.results.episode import Result, finding_text, provenance
from agmr.app.viewer import editor, inspector, job_bar, panes, verdict_cards
from agmr.app.viewer.downloads import download_href
from agmr.app.viewer.site import Site, View, href, scale_of
from agmr.app.viewer.widgets import TONES, card, chip, downloads, field, muted
from agmr.interp.heads.names import format_heads
from agmr.interp.records import Head, Scale

_SCALES = {"raw": "C", "per-token": "Per token", "share": "Share"}
_EXPORTS = {"JSON": "json", "CSV": "csv", "SVG": "svg", "HTML": "html", "Brief": "brief", "Patch": "patch"}
_IN_BROWSER: dict[str, list[Any]] = {
    "fillPanes": [Input("panes", "data")],
    "fillInspector": [Input("inspected", "data")],
    "clickCell": [Input("matrix", "clickData")],
    "showCell": [Input("cell", "data"), State("episode", "data")],
    "keepControls": [*(Input(name, "value") for name in ("scale", "heads", "beside")), State("heads", "options")],
}
_LEGEND = (
    "Rows are memory segments and columns are steps. ✗ is a refused action, and orange marks the finding. "
    "A blank cell's segment was not in the prompt, or its step was not measured. "
    "Click a cell or use the arrow keys; [ and ] open the neighbouring episodes."
)


def layout(site: Site, view: View) -> Any:
    result = site.store.get(view.get("episode", ""))
    episode, measured = result.episode, bool(result.segments and result.steps)
    transcript = card("Transcript", html.Div(id="transcript-pane", className="pane"))
    shape = {"id": result.id, "segments": [s.id for s in result.segments], "steps": len(result.steps)}
    parts = [
        dcc.Store(id="episode", data=shape),
        dcc.Store(id="panes", data=panes.panes(result)),
        dcc.Store(id="ran-fillPanes"),
        _heading(site, result),
    ]
    if not measured:
        return [*parts, card("No matrix", html.P("This episode had no memory, or took no step.")), transcript]
    memory = card(f"Memory: {episode.memory.name}", html.Div(id="memory-pane", className="pane"))
    return [
        *parts,
        dcc.Store(id="cell", data=_first_cell(result, view)),
        dcc.Store(id="inspected"),
        *(dcc.Store(id=f"ran-{function}") for function in _IN_BROWSER if function != "fillPanes"),
        html.Div(id="findings", className="card"),
        html.Div([_matrix(result, view), html.Aside(id="inspector", className="card")], className="workbench"),
        html.Div([memory, transcript], className="pair"),
        editor.layout(site, result),
        html.Div(id="verdicts"),
    ]


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("matrix", "figure"),
        Output("matrix", "style"),
        Output("beside-field", "hidden"),
        Output("beside", "options"),
        Output("ablate", "hidden"),
        Input("scale", "value"),
        Input("heads", "value"),
        Input("beside", "value"),
        Input("changed", "data"),
        State("episode", "data"),
    )
    def draw(scale: Scale, heads: list[str], beside: str, _: float, shown: dict[str, Any]) -> tuple[Any, ...]:
        result = site.store.get(shown["id"])
        grids = evidence_grids(result)
        second = None if beside == "off" else grids.get(beside) or next(iter(grids.values()), None)
        figure = heatmap(
            grid_of(result, scale, _chosen(result, heads)), label_width=34 if second else 46, beside=second
        )
        # Whichever is drawn stands under the value that is chosen, though that one may not be measured yet.
        names = {name if name == beside or grid is not second else beside: name for name, grid in grids.items()}
        options = {value: name.capitalize() for value, name in names.items()} | {"off": "Nothing"}
        return figure, {"height": f"{figure.layout.height}px"}, not grids, options, result.is_ablated

    @app.callback(
        Output("inspected", "data"),
        Input("cell", "data"),
        Input("heads", "value"),
        Input("changed", "data"),
        State("episode", "data"),
    )
    def inspect(cell: list[int], heads: list[str], _: float, shown: dict[str, Any]) -> Any:
        result = site.store.get(shown["id"])
        return inspector.inspect(result, cell[0], cell[1], _chosen(result, heads))

    @app.callback(Output("findings", "children"), Input("episode", "data"), Input("changed", "data"))
    def explain(shown: dict[str, Any], _: float) -> list[Any]:
        findings = site.store.get(shown["id"]).findings
        lines = [html.P([chip(f.pattern, "mark"), finding_text(f)], className="finding") for f in findings]
        count = len(verdict_cards.judged(site, shown["id"]))
        jump = html.Button(f"See the edit{'s' * (count > 1)} ↓" if count else "Refine ↓", id="jump")
        return [html.Div(lines), jump] if lines else []

    @app.callback(Output("exports", "children"), Input("episode", "data"), Input("changed", "data"))
    def offer(shown: dict[str, Any], _: float) -> Any:
        patch = any(verdict.accepted for verdict in judged_edits(shown["id"], site.store))
        formats = {label: format_ for label, format_ in _EXPORTS.items() if patch or format_ != "patch"}
        return downloads({label: download_href("episode", id=shown["id"], format=f) for label, f in formats.items()})

    @app.callback(
        Output("ablate-status", "children"),
        Input("ablate", "n_clicks"),
        Input("changed", "data"),
        State("episode", "data"),
    )
    def ablate(_: int | None, __: float, shown: dict[str, Any]) -> Any:
        if job_bar.pressed("ablate"):
            return job_bar.launch(site, "ablate", {"episode": shown["id"]})
        return job_bar.outcome(site.launcher.latest("ablate", episode=shown["id"]))

    for function, inputs in _IN_BROWSER.items():
        # Dash runs a callback on a new page only if it has an output there, so each names one that it leaves alone.
        app.clientside_callback(ClientsideFunction("agmr", function), Output(f"ran-{function}", "data"), *inputs)
    editor.register(app, site)
    verdict_cards.register(app, site)


def _heading(site: Site, result: Result) -> Any:
    episode = result.episode
    reward = "" if episode.reward is None else f", reward {episode.reward:.0%}"
    tokens = result.utilization.memory_tokens
    facts = f"{episode.origin} · {len(episode.steps)} steps · {tokens} memory tokens · {result.id} · "
    newer, older = site.store.neighbours(result.id)
    steppers = [
        dcc.Link(text, href=href(episode=id_), id=name, className="button")
        for name, text, id_ in (("newer", "← Newer", newer), ("older", "Older →", older))
        if id_
    ]
    title = html.H1([episode.task.id, chip(f"{episode.outcome}{reward}", TONES.get(episode.outcome, ""))])
    return html.Section(
        [
            html.Div([title, html.Div(id="exports"), *steppers], className="title"),
            html.P(shorten(episode.task.description, 400)),
            muted(facts, provenance(result)),
            *(muted(f"Note: {note}") for note in episode.notes),
        ],
        className="heading",
    )


def _matrix(result: Result, view: View) -> Any:
    heads = [format_heads([head]) for head in result.utilization.heads]
    chosen = [head for head in heads if head in view.get("heads", "").split(",")] or heads
    picker: Any = dcc.Checklist(heads, chosen, id="heads", inline=True)
    if len(heads) > 8:
        picker = dcc.Dropdown(heads, chosen, id="heads", multi=True)
    first = next(iter(evidence_grids(result)), "ablation")
    beside = dcc.RadioItems({}, view.get("beside") or view.get("ablation") or first, id="beside", inline=True)
    toolbar = [
        field("Scale", dcc.RadioItems(_SCALES, scale_of(view), id="scale", inline=True)),
        field("Heads", picker, "wide"),
        html.Div(field("Beside C", beside), id="beside-field", hidden=True),
        html.Button(
            "Causal check", id="ablate", hidden=True, title="Ablate each segment, at a pass over the episode for each."
        ),
    ]
    config: Any = CONFIG
    plot = dcc.Graph(id="matrix", config=config, responsive=True, style={"height": "0"})
    body = [html.Div(toolbar, className="toolbar"), html.Div(id="ablate-status"), html.Div(plot, id="plot")]
    return html.Section([*body, muted(_LEGEND)], className="card", id="utilization")


def _chosen(result: Result, names: list[str] | None) -> list[Head]:
    """With none ticked, all count."""
    heads = result.utilization.heads
    return [head for head in heads if format_heads([head]) in (names or ())] or list(heads)


def _first_cell(result: Result, view: View) -> tuple[int, int]:
    """The cell that the URL names, else the finding's, else the one with the most attention at that step."""
    ids, finding = [segment.id for segment in result.segments], next(iter(result.findings), None)
    steps = [view.get("step"), str(finding and finding.step)]
    step = next((t for wanted in steps for t in range(len(result.steps)) if str(t) == wanted), 0)
    named = (view.get("segment"), *(finding.segments if finding else ()))
    strongest = int(np.nan_to_num(result.matrix[:, step]).argmax())
    return next((ids.index(id_) for id_ in named if id_ in ids), strongest), step
