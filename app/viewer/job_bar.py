"""The bar under the header, which shows a running job on every page, with its progress and a way to cancel it."""

from contextlib import suppress
from time import time
from typing import Any

from dash import Dash, Input, Output, State, ctx, dcc, html, no_update, set_props

from agmr.app.viewer.site import Site
from agmr.app.viewer.widgets import problem
from agmr.cache.jobs import Job
from agmr.interp.errors import AgmrError, StoreError

_POLL_MS = 700
_TITLES = {
    "verify": "Verifying an edit",
    "ablate": "Running the causal check",
    "analyze": "Analyzing a log",
    "heads": "Scoring heads",
    "controls": "Running the controls",
}


def layout() -> list[Any]:
    bar = [html.B(id="job-title"), html.Span(id="job-message"), html.Progress(id="job-progress")]
    return [
        dcc.Store(id="job"),  # the id of the job that is being followed
        dcc.Store(id="changed"),  # when a job ended or a button wrote to the store: pages then read it again
        dcc.Interval(id="job-poll", interval=_POLL_MS, disabled=True),
        html.Div([*bar, html.Button("Cancel", id="job-cancel")], id="job-bar", hidden=True, role="status"),
    ]


def pressed(button: str | None = None) -> Any:
    """The id of the button whose click started this callback, if any. Dash also calls back when a button appears."""
    for trigger in ctx.triggered:
        if trigger["prop_id"].endswith(".n_clicks") and trigger["value"]:
            id_ = ctx.triggered_prop_ids[trigger["prop_id"]]
            if button in (None, id_):
                return id_
    return None


def launch(site: Site, command: str, settings: dict[str, Any], uploads: dict[str, bytes] | None = None) -> Any:
    """Start a job from a callback and follow it. Returns what to show if it cannot start."""
    try:
        set_props("job", {"data": site.launcher.start(command, settings, uploads).id})
    except AgmrError as error:
        return problem(error)
    return None


def outcome(job: Job | None) -> Any:
    """What to say of a job that ended badly."""
    ending = job and job.ending()
    if not ending or ending.state == "done":
        return None
    return problem(
        f"The last job failed: {ending.message}" if ending.state == "failed" else "The last job was cancelled."
    )


def announce_change() -> None:
    set_props("changed", {"data": time()})


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("job-bar", "hidden"),
        Output("job-poll", "disabled"),
        Output("job-title", "children"),
        Output("job-message", "children"),
        Output("job-progress", "value"),
        Output("job-progress", "max"),
        Input("job", "data"),
        Input("job-poll", "n_intervals"),
    )
    def follow(followed: str | None, _: int) -> tuple[Any, ...]:
        job = _current(site, followed)
        with suppress(StoreError):
            if job and job.ending() is None:
                if job.id != followed:
                    set_props("job", {"data": job.id})
                at = job.progress()
                message = "Cancelling" if job.is_cancelled() else at.message if at else "Starting"
                done, total = (str(at.done), str(at.total)) if at and at.total else (None, None)
                return False, False, _TITLES.get(job.spec().command), message, done, total
        if followed:
            set_props("job", {"data": None})
            announce_change()
        return True, True, *[no_update] * 4

    @app.callback(Input("job-cancel", "n_clicks"), State("job", "data"), prevent_initial_call=True)
    def cancel(_: int, followed: str | None) -> None:
        if followed:
            with suppress(AgmrError):
                site.store.job(followed).cancel()


def _current(site: Site, followed: str | None) -> Job | None:
    """A page that has just loaded follows the newest job, which may still be running."""
    return site.store.job(followed) if followed else next(iter(site.store.jobs()), None)
