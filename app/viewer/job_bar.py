"""The bar under the header, which shows a running job on every page, with its progress and a way to cancel it."""

from collections.abc import Collection
from contextlib import suppress
from time import time
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html, no_update, set_props

from agmr.app.viewer.messages import for_browser
from agmr.app.viewer.site import Site, href
from agmr.app.viewer.widgets import problem, reporting
from agmr.cache.jobs import Ending, Job
from agmr.interp.errors import AgmrError, InputError, StoreError

_POLL_MS = 700
_TITLES = {
    "verify": "Verifying an edit",
    "ablate": "Hiding each rule in turn",
    "influence": "Measuring influence",
    "explain": "Running the experiment",
    "steer": "Steering a rule",
    "repair": "Searching for a repair",
    "analyze": "Measuring attention",
    "measure": "Measuring a step",
    "audit": "Auditing logs",
    "heads": "Scoring heads",
    "controls": "Testing the heads",
    "head": "Reading an episode through a head",
    "demo": "Running the demo",
}


def layout() -> list[Any]:
    bar = [html.B(id="job-title"), html.Span(id="job-message"), html.Progress(id="job-progress")]
    return [
        dcc.Store(id="job"),  # the id of the job that is being followed
        dcc.Store(id="changed"),  # pages read the store again: the id of a job that ended, or the time of a change
        dcc.Store(id="awaited"),  # the job whose result opens when it ends, unless the user has left the page
        dcc.Store(id="onward"),
        dcc.Store(id="returned"),  # when the user came back to this window, perhaps from editing a file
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


@reporting
def launch(site: Site, command: str, settings: dict[str, Any], uploads: dict[str, bytes] | None = None) -> Any:
    """Start a job from a callback and follow it. Returns what to show if it cannot start."""
    if not site.local:
        require_uploads(site, settings, uploads or ())
    job = site.launcher.start(command, settings, uploads)
    set_props("job", {"data": job.id})
    set_props("awaited", {"data": job.id})
    return None


def require_uploads(site: Site, settings: dict[str, Any], uploaded: Collection[str] = ()) -> None:
    """Stored audits and jobs name the owner's files too, and a job that follows from one would read them."""
    if earlier := settings.get("uploads"):
        folder, store = site.store.job(earlier).uploads, site.store.path.resolve()
        uploaded = {f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.resolve().is_relative_to(store)}
    named = {*(settings.get("logs") or ()), *(settings.get("memory") or ()), *map(settings.get, ("checks", "folder"))}
    if named - {None, *uploaded}:
        raise InputError("this viewer is open to the network, so it reads only files that were uploaded to it.")


def go(address: str) -> None:
    set_props("onward", {"data": {"address": address, "at": time()}})


def result_href(job: Job | None) -> str | None:
    """The page of the one episode or audit that a job made from logs, or through a head."""
    ending = job.ending() if job else None
    if not job or not ending or len(ending.made) != 1 or not {"logs", "head"} & (spec := job.spec()).settings.keys():
        return None
    if spec.command == "audit":
        return href(page="audit", audit=ending.made[0])
    cell = {name: spec.settings.get(name) for name in ("step", "segment")}
    return href(episode=ending.made[0], **cell, fix=spec.command == "measure" or None)


def just_ended(site: Site, *commands: str, **settings: object) -> Ending | None:
    """How such a job ended, if that is what started this callback. A page that opens later hears of no old job."""
    for trigger in ctx.triggered:
        if trigger["prop_id"] == "changed.data" and isinstance(trigger["value"], str):
            spec = (job := site.store.job(trigger["value"])).spec()
            if spec.command in commands and settings.items() <= spec.settings.items():
                return job.ending()
    return None


def outcome(site: Site, *commands: str, **settings: object) -> Any:
    """What to say if such a job has just ended badly."""
    if not (ending := just_ended(site, *commands, **settings)) or ending.state == "done":
        return None
    return problem(ending.message if ending.state == "failed" else "The job was cancelled.")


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
        # A page that has just loaded follows the newest job, which may still be running.
        job = site.store.job(followed) if followed else next(iter(site.store.jobs()), None)
        with suppress(StoreError):
            if job and job.ending() is None:
                if job.id != followed:
                    set_props("job", {"data": job.id})
                at = job.progress()
                message = "Cancelling" if job.is_cancelled() else for_browser(at.message) if at else "Starting"
                done, total = (str(at.done), str(at.total)) if at and at.total else (None, None)
                return False, False, _TITLES.get(job.spec().command), message, done, total
        if followed:
            set_props("job", {"data": None})
            set_props("changed", {"data": followed})
        return True, True, *[no_update] * 4

    @app.callback(Input("changed", "data"), State("awaited", "data"), prevent_initial_call=True)
    def arrive(_: object, awaited: str | None) -> None:
        if awaited and (address := result_href(site.store.job(awaited))):
            go(address)
        elif not awaited and (ending := just_ended(site, *_TITLES)) and ending.state == "failed":
            set_props("trouble", {"children": problem(f"A job failed: {ending.message}")})  # its page may be gone

    app.clientside_callback(ClientsideFunction("agmr", "follow"), Input("onward", "data"))

    @app.callback(Input("job-cancel", "n_clicks"), State("job", "data"), prevent_initial_call=True)
    def cancel(_: int, followed: str | None) -> None:
        if followed:
            with suppress(AgmrError):
                site.store.job(followed).cancel()
