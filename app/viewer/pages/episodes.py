"""Every episode in the store, to sort, filter and search. A re-run is folded under its episode."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, get_args

import dash_ag_grid as dag
from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update

from agmr.app.memory.entries import entries_of
from agmr.app.viewer import welcome
from agmr.app.viewer.site import Site, View
from agmr.app.viewer.widgets import field, problem
from agmr.app.viewer.words import PATTERNS
from agmr.cache.index import Listing
from agmr.cache.store import Store
from agmr.interp.errors import AgmrError, StoreError
from agmr.interp.records import Pattern, outcome_of

_FILTERS = ("outcome", "pattern", "run")
_TONES = {
    "good": "['success', 'kept'].includes(params.value)",
    "bad": "['failure', 'rolled back'].includes(params.value)",
}
_GRID: Any = {
    "rowHeight": 32,
    "headerHeight": 36,
    "animateRows": False,
    "postSortRows": {"function": "agmrNest(params)"},
    "tooltipShowDelay": 300,
    "localeText": {"noRowsToShow": "No episode matches"},
}
_NUMBER = {"type": "rightAligned", "width": 84}
_COLUMNS = [
    {
        "field": "task", "flex": 3, "minWidth": 170, "tooltipField": "task", "cellClass": "link",
        "valueFormatter": {"function": "params.data.parent ? '↳ re-run of ' + params.value : params.value"},
    },
    {"field": "about", "headerName": "Description", "flex": 3, "tooltipField": "about", "cellClass": "muted"},
    {"field": "method", "width": 100, "tooltipField": "method", "headerTooltip": "The method that built its memory"},
    {"field": "outcome", "width": 92, "cellClassRules": _TONES},
    {"field": "reward", **_NUMBER, "valueFormatter": {"function": "params.value == null ? '' : params.value + '%'"}},
    {"field": "pattern", "headerName": "Finding", "width": 156, "tooltipField": "meaning"},
    {"field": "edit", "width": 104, "cellClassRules": _TONES},
    {"field": "fold", "headerName": "Re-runs", "width": 84, "cellClass": "link", "headerTooltip": "Tries of an edit"},
    {"field": "steps", **_NUMBER, "width": 68},
    {"field": "when", "width": 136, "tooltipField": "run"},
]  # fmt: skip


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
    listing = [welcome.banner(), html.Div(toolbar, className="toolbar"), html.Div(grid, className="list")]
    return [
        dcc.Store(id="rows"),
        dcc.Store(id="rows-stamp"),
        html.Div(id="list-notes"),
        dcc.Store(id="unfolded", data=[]),
        html.Div(listing, id="listing"),
    ]


def _filter(name: str, choices: Sequence[str], chosen: str | None) -> Any:
    """A link may name a choice that the store lacks."""
    options = list(dict.fromkeys([*choices, chosen] if chosen else choices))
    return field(
        "Finding" if name == "pattern" else name.capitalize(),
        dcc.Dropdown(options, chosen, id=f"filter-{name}", placeholder="Any"),
    )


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
        return _rows(site.store, listing), stamp, _notes(site, listing), not listing.episodes, runs

    app.clientside_callback(
        ClientsideFunction("agmr", "filterRows"),
        Output("episodes", "rowData"),
        Output("count", "children"),
        Input("rows", "data"),
        Input("unfolded", "data"),
        *(Input(f"filter-{name}", "value") for name in ("q", *_FILTERS)),
    )
    app.clientside_callback(ClientsideFunction("agmr", "openRow"), Input("episodes", "cellClicked"))


def _rows(store: Store, listing: Listing) -> list[dict[str, Any]]:
    (edits, parents), methods, runs = _edits(store), _methods(store), defaultdict[str, list[str]](list)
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
            "meaning": " ".join(PATTERNS[pattern] for pattern in e.patterns),
            "method": ", ".join(methods.get(e.id, ())),
            "edit": edits.get(e.id, ""),
            "parent": parents.get(e.id, ""),
            "steps": e.steps,
            "run": ", ".join(runs.get(e.id, ())),
            "when": datetime.fromtimestamp(e.created).isoformat(" ", "minutes"),
        }
        for e in listing.episodes
    ]


def _methods(store: Store) -> dict[str, dict[str, None]]:
    """Methods that gave a task the same memory share its episode. The Runs page names a damaged file."""
    methods = defaultdict[str, dict[str, None]](dict)
    for run in store.runs():
        with suppress(StoreError):
            for task in run.tasks():
                for id_ in (task.episode, *(run.trial(trial).rerun for trial in task.trials)):
                    methods[id_][task.method] = None
            for row in (row for scored in run.scored() for row in scored.rows):
                methods[row.episode][row.method] = None
    return methods


def _edits(store: Store) -> tuple[dict[str, str], dict[str, str]]:
    """What became of each episode's edits, where a kept one outranks the other tries, and each re-run's episode."""
    trials = sorted(store.trials(), key=lambda t: t.accepted)
    fates = {t.episode: "kept" if t.accepted else "rolled back" for t in trials}
    parents = {t.rerun: t.episode for t in trials}
    for id_ in store.judged():
        with suppress(AgmrError):
            for entry in sorted(entries_of(id_, store.get(id_).episode.memory, store), key=lambda e: e.state == "kept"):
                fates[id_], parents[entry.rerun] = entry.state, id_
    # A re-run that was edited in its turn has re-runs of its own, and stays in the list.
    return fates, {rerun: first for rerun, first in parents.items() if rerun not in fates}


def _notes(site: Site, listing: Listing) -> list[Any]:
    notes = [problem(f"Skipped: {message}") for message in listing.damaged[:5]]
    if len(listing.damaged) > 5:
        notes.append(problem(f"{len(listing.damaged) - 5} more files were skipped. agmr store check names them all."))
    return notes if listing.episodes else [*notes, welcome.first_screen(site)]
