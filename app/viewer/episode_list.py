"""The list of episodes, and the line that says what the store is doing."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dash_ag_grid as dag
from dash import html

from agmr.cache.hdf5 import Summary
from agmr.cache.store import Listing, Store
from agmr.interp.errors import StoreError
from agmr.interp.records import Trial, outcome_of


def grid() -> Any:
    tones = {
        "good": "['success', 'committed'].includes(params.value)",
        "bad": "['failure', 'rolled back'].includes(params.value)",
    }
    return dag.AgGrid(
        id="episodes",
        rowData=[],
        getRowId="params.data.id",
        columnDefs=[
            {"field": "task", "flex": 5, "tooltipField": "about"},
            {"field": "outcome", "width": 82, "cellClassRules": tones},
            {"field": "finding", "flex": 5, "tooltipField": "finding"},
            {"field": "edit", "width": 92, "cellClassRules": tones},
        ],
        defaultColDef={
            "filter": True,
            "floatingFilter": True,
            "suppressHeaderFilterButton": True,
            "suppressFloatingFilterButton": True,
        },
        dashGridOptions={
            "rowSelection": {"mode": "singleRow", "checkboxes": False, "enableClickSelection": True},
            "rowHeight": 32,
            "headerHeight": 34,
            "animateRows": False,
            "localeText": {"noRowsToShow": "No episodes"},
        },
        style={"height": "100%"},
    )


def rows(episodes: Sequence[Summary], trials: Sequence[Trial]) -> list[dict[str, str]]:
    verdicts = {trial.before: "rolled back" for trial in trials} | {
        t.before: "committed" for t in trials if t.committed
    }
    reruns = {trial.after for trial in trials}
    return [
        {
            "id": e.id,
            "task": e.task,
            "about": f"{e.task}: {e.description}",
            "outcome": outcome_of(e.reward),
            "finding": ", ".join(e.patterns),
            "edit": verdicts.get(e.id, "re-run" if e.id in reruns else ""),
        }
        for e in episodes
    ]


def opening(episodes: Sequence[Summary], trials: Sequence[Trial]) -> str:
    """The episode to show first: the latest with a committed edit, else the latest."""
    repaired = {trial.before for trial in trials if trial.committed}
    return next((e.id for e in episodes if e.id in repaired), episodes[0].id)


def status(store: Store, listing: Listing) -> list[Any]:
    count = len(listing.episodes)
    parts: list[Any] = [html.Span(f"{count:,} episode{'' if count == 1 else 's'}")]
    with suppress(StoreError):
        if progress := store.live_progress():
            of = f" ({progress.done + 1} of {progress.total})" if progress.done < progress.total else ""
            parts.append(html.Span(f"{progress.message}{of}", className="live"))
    if listing.damaged:
        title = "\n".join(listing.damaged)
        parts.append(
            html.Span(f"{len(listing.damaged)} damaged and skipped: see agmr store check", className="bad", title=title)
        )
    return parts
