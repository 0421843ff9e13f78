"""The viewer's layout and callbacks. The URL holds the view, so a link reopens it."""

from __future__ import annotations

from pathlib import Path
from typing import Any, get_args
from urllib.parse import parse_qs, urlencode

from dash import Dash, Input, Output, State, ctx, dcc, html, no_update

from agmr.app.viewer import episode_list
from agmr.app.viewer.episode_page import episode_page, notice, related_trials
from agmr.cache.store import Store
from agmr.interp.errors import AgmrError
from agmr.interp.records import Scale, digest

_POLL_MS = 2000
_SCALES = {"raw": "C", "per-token": "Per token", "share": "Share"}


def build_app(store: Store) -> Dash:
    app = Dash(__name__, title="agmr", update_title="", assets_folder=str(Path(__file__).with_name("assets")))
    # Another site must not reach the store by pointing its own name at this address.
    app.server.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    app.layout = _layout(store)

    @app.callback(
        Output("episodes", "rowData"),
        Output("listed", "data"),
        Output("status", "children"),
        Input("poll", "n_intervals"),
        State("listed", "data"),
    )
    def refresh(_: int, listed: str | None) -> tuple[Any, Any, Any]:
        listing, trials = store.listing(), store.trials()
        rows = episode_list.rows(listing.episodes, trials)
        stamp = digest(rows)
        status = episode_list.status(store, listing)
        return (no_update, no_update, status) if stamp == listed else (rows, stamp, status)

    @app.callback(
        Output("url", "search"),
        Output("scale", "value"),
        Output("episodes", "selectedRows"),
        Input("url", "search"),
        Input("scale", "value"),
        Input("episodes", "selectedRows"),
        Input("listed", "data"),
    )
    def navigate(search: str | None, scale: Scale, selected: Any, _: str | None) -> tuple[Any, Any, Any]:
        episode, wanted_scale = _view(search)
        picked = selected[0]["id"] if isinstance(selected, list) and selected else None
        if ctx.triggered_id == "scale":
            wanted_scale = scale
        elif ctx.triggered_id == "episodes" and picked:
            episode = picked
        if not episode and (episodes := store.episodes()):
            episode = episode_list.opening(episodes, store.trials())
        if not episode:
            return no_update, wanted_scale, no_update
        target = f"?{urlencode({'episode': episode, 'scale': wanted_scale})}"
        return (
            no_update if target == search else target,
            wanted_scale,
            no_update if picked == episode else {"ids": [episode]},
        )

    @app.callback(
        Output("page", "children"),
        Output("shown", "data"),
        Input("url", "search"),
        Input("listed", "data"),
        State("shown", "data"),
    )
    def show(search: str | None, _: str | None, shown: str | None) -> tuple[Any, Any]:
        episode, scale = _view(search)
        if not episode:
            return notice(
                "No episodes yet",
                "They appear here as they finish. Make some with agmr demo, agmr refine or agmr analyze LOG.",
            ), None
        try:
            analysis = store.get(episode)
            trials = related_trials(analysis, store.trials())
            # Other episodes arrive while this one is read; redrawing it would lose the reader's zoom and place.
            ablated = analysis.ablation and analysis.ablation.drops.tolist()
            stamp = digest(analysis.id, scale, ablated, repr((trials, analysis.findings, store.verdicts(analysis.id))))
            return (no_update, no_update) if stamp == shown else (episode_page(store, analysis, trials, scale), stamp)
        except AgmrError as error:
            return notice("This episode cannot be opened", str(error)), None

    return app


def _view(search: str | None) -> tuple[str, Scale]:
    query = {name: values[0] for name, values in parse_qs((search or "").lstrip("?")).items()}
    scale: Scale = next((scale for scale in get_args(Scale) if scale == query.get("scale")), "raw")
    return query.get("episode", ""), scale


def _layout(store: Store) -> html.Div:
    scale = dcc.RadioItems(_SCALES, "raw", id="scale", inline=True, className="switch")
    header = [
        html.Span("agmr", className="brand"),
        html.Span(str(store.path), className="muted"),
        html.Span(id="status"),
    ]
    return html.Div(
        [
            dcc.Location(id="url", refresh=False),
            dcc.Interval(id="poll", interval=_POLL_MS),
            dcc.Store(id="listed"),
            dcc.Store(id="shown"),
            html.Header([*header, html.Span("Scale", className="muted"), scale]),
            html.Nav(episode_list.grid()),
            html.Main(id="page"),
        ],
        className="shell",
    )
