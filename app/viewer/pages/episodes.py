"""Every episode in the store, to sort, filter and search. New ones appear as they finish."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, get_args

import dash_ag_grid as dag
from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update

from agmr.app.memory.entries import entries_of
from agmr.app.viewer.site import Site, View, href
from agmr.app.viewer.widgets import field, notice, problem
from agmr.cache.index import Listing
from agmr.cache.store import Store
from agmr.interp.errors import AgmrError
from agmr.interp.records import Pattern, outcome_of

_FILTERS = ("outcome", "pattern", "run")
_TONES = {
    "good": "['success', 'committed', 'kept'].includes(params.value)",
    "bad": "['failure', 'rolled back'].includes(params.value)",
}
_GRID: Any = {
    "rowHeight": 32,
    "headerHeight": 36,
    "animateRows": False,
    "localeText": {"noRowsToShow": "No episode matches"},
}
_NUMBER = {"type": "rightAligned", "width": 84}
_COLUMNS = [
    {"field": "task", "flex": 3, "minWidth": 200, "tooltipField": "task", "cellClass": "link"},
    {"field": "about", "headerName": "Description", "flex": 3, "tooltipField": "about", "cellClass": "muted"},
    {"field": "outcome", "width": 92, "cellClassRules": _TONES},
    {"field": "reward", **_NUMBER, "valueFormatter": {"function": "params.value == null ? '' : params.value + '%'"}},
    {"field": "pattern", "headerName": "Finding", "width": 156},
    {"field": "edit", "width": 104, "cellClassRules": _TONES},
    {"field": "steps", **_NUMBER},
    {"field": "run", "width": 150, "tooltipField": "run"},
    {"field": "when", "width": 136},
]


def layout(site: Site, view: View) -> Any:
    runs = [run.id for run in site.store.runs()]
    choices = {"outcome": ("success", "failure", "unknown"), "pattern": get_args(Pattern), "run": runs}
    search = dcc.Input(view.get("q", ""), id="filter-q", type="search", placeholder="Task, description, origin or id")
    filters = [_filter(name, choices[name], view.get(name)) for name in _FILTERS]
    column, _, direction = view.get("sort", "").partition(":")
    sorting = {"sort": "desc" if direction == "desc" else "asc"}
    grid = dag.AgGrid(
        id="episodes",
        getRowId="params.data.id",
        columnDefs=[spec | sorting if spec["field"] == column else spec for spec in _COLUMNS],
        eventListeners={"sortChanged": ["agmrSorted(params)"], "cellKeyDown": ["agmrKeyDown(params)"]},
        dashGridOptions=_GRID,
        style={"height": "100%"},
    )
    toolbar = [field("Search", search, "wide"), *filters, html.Span(id="count", className="muted")]
    return [
        dcc.Store(id="rows"),
        dcc.Store(id="rows-stamp"),
        html.Div(id="list-notes"),
        html.Div([html.Div(toolbar, className="toolbar"), html.Div(grid, className="list")], id="listing"),
    ]


def _filter(name: str, choices: Sequence[str], chosen: str | None) -> Any:
    """A link may name a choice that the store lacks."""
    options = list(dict.fromkeys([*choices, chosen] if chosen else choices))
    return field(name.capitalize(), dcc.Dropdown(options, chosen, id=f"filter-{name}", placeholder="Any"))


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("rows", "data"),
        Output("rows-stamp", "data"),
        Output("list-notes", "children"),
        Output("listing", "hidden"),
        Output("filter-run", "options"),
        Input("list-notes", "id"),
        Input("poll", "n_intervals"),
        State("rows-stamp", "data"),
    )
    def refresh(_: str, __: int, listed: str | None) -> Any:
        if (stamp := site.store.stamp()) == listed:
            return no_update
        listing = site.store.listing()
        runs = [run.id for run in site.store.runs()]
        return _rows(site.store, listing), stamp, _notes(listing), not listing.episodes, runs

    app.clientside_callback(
        ClientsideFunction("agmr", "filterRows"),
        Output("episodes", "rowData"),
        Output("count", "children"),
        Input("rows", "data"),
        *(Input(f"filter-{name}", "value") for name in ("q", *_FILTERS)),
    )
    app.clientside_callback(ClientsideFunction("agmr", "openRow"), Input("episodes", "cellClicked"))


def _rows(store: Store, listing: Listing) -> list[dict[str, Any]]:
    edits, runs = _edits(store), defaultdict[str, list[str]](list)
    for run in store.runs():
        for id_ in run.episodes():
            runs[id_].append(run.id)
    return [
        {
            "id": e.id,
            "task": e.task,
            "about": e.description[:160],
            "origin": e.origin,
            "outcome": outcome_of(e.reward),
            "reward": None if e.reward is None else round(100 * e.reward),
            "pattern": ", ".join(e.patterns),
            "edit": edits.get(e.id, ""),
            "steps": e.steps,
            "run": ", ".join(runs.get(e.id, ())),
            "when": datetime.fromtimestamp(e.created).isoformat(" ", "minutes"),
        }
        for e in listing.episodes
    ]


def _edits(store: Store) -> dict[str, str]:
    """What became of each episode's edits. One that was kept outranks the attempts before it."""
    fates = {t.rerun: "re-run" for t in store.trials()}
    fates |= {
        t.episode: "committed" if t.accepted else "rolled back"
        for t in sorted(store.trials(), key=lambda t: t.accepted)
    }
    for id_ in store.judged():
        with suppress(AgmrError):
            for entry in sorted(entries_of(id_, store.get(id_).episode.memory, store), key=lambda e: e.state == "kept"):
                fates |= {entry.rerun: "re-run", id_: entry.state}
    return fates


def _notes(listing: Listing) -> list[Any]:
    notes = [problem(f"Skipped: {message}") for message in listing.damaged[:5]]
    if len(listing.damaged) > 5:
        notes.append(problem(f"{len(listing.damaged) - 5} more files were skipped. agmr store check names them all."))
    if not listing.episodes:
        audit = dcc.Link("audit your logs", href=href(page="audit"))
        upload = dcc.Link("analyze one", href=href(page="upload"))
        how = ["Make some with ", html.Code("agmr demo"), ", ", audit, " or ", upload, "."]
        notes.append(notice("No episodes yet", "They appear here as they finish. ", *how))
    return notes
