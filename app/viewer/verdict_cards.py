"""Each judged edit: its diff, before and after on one scale, and the buttons that commit or discard it."""

from dataclasses import asdict
from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html, set_props

from agmr.app.memory import verdicts
from agmr.app.render.figures import heatmap
from agmr.app.render.grid import paired_grids
from agmr.app.results.episode import Result
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, href
from agmr.app.viewer.widgets import TONES, chip, diff, graph, muted, notice, problem
from agmr.interp.context.edits import apply_edits, describe_edits
from agmr.interp.errors import AgmrError
from agmr.interp.records import Scale, Verdict

_SIDE_BY_SIDE_STEPS = 20


def judged(site: Site, episode_id: str) -> list[Verdict]:
    """Newest first: the verdicts on this episode's edits, and the one that this episode is the re-run of."""
    store = site.store
    own = verdicts.judged_edits(episode_id, store)
    trials = [verdicts.trial_verdict(trial) for trial in store.trials() if trial.after == episode_id]
    return list({verdict.id: verdict for verdict in (*trials, *own)}.values())[::-1]


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("verdicts", "children"), Input("scale", "value"), Input("changed", "data"), State("episode", "data")
    )
    def show(scale: Scale, _: float, shown: dict[str, Any]) -> list[Any]:
        return [_moved(site, shown["id"]), *(_card(site, verdict, scale) for verdict in judged(site, shown["id"]))]

    @app.callback(Input({"decide": ALL, "verdict": ALL}, "n_clicks"), State("episode", "data"))
    def decide(_: list[int | None], shown: dict[str, Any]) -> None:
        button = job_bar.pressed()
        for verdict in (v for v in judged(site, shown["id"]) if v.id == button["verdict"]) if button else ():
            try:
                if button["decide"] == "again":
                    set_props("verify-status", {"children": job_bar.launch(site, "verify", _again(site, verdict))})
                    return
                (verdicts.commit if button["decide"] == "commit" else verdicts.discard)(verdict, store=site.store)
                job_bar.announce_change()
            except AgmrError as error:
                set_props("verify-status", {"children": problem(error)})


def _again(site: Site, verdict: Verdict) -> dict[str, Any]:
    """The job that made this verdict, now on the memory's current version."""
    edits = [asdict(edit) for edit in verdict.edits]
    job = site.launcher.latest("verify", episode=verdict.episode, edits=edits)
    settings = job.spec().settings if job else {"episode": verdict.episode, "edits": edits}
    return settings | {"env": site.env, "current": True}


def _moved(site: Site, episode_id: str) -> Any:
    job = site.launcher.latest("verify", episode=episode_id)
    ending = job.ending() if job else None
    if not ending or ending.made in ((), (episode_id,)):
        return None
    link = dcc.Link("Open that episode to decide.", href=href(episode=ending.made[0]))
    return html.P(["The edit was verified on the memory's current version. ", link], className="card")


def _card(site: Site, verdict: Verdict, scale: Scale) -> Any:
    try:
        before = site.store.get(verdict.episode)
        sides = _sides(before, site.store.get(verdict.rerun), scale) if verdict.rerun else None
        decision = _decision(site, before, verdict)
    except AgmrError as error:
        return notice("An edit's episodes cannot be opened", str(error))
    memory, by_loop = before.episode.memory, any(t.after == verdict.rerun for t in site.store.trials())
    fate: str = "rolled back" if by_loop and verdict.decision == "discarded" else verdict.decision
    if fate == "open" and verdict.unproven and not verdict.accepted:
        state = chip("unproven")
    elif fate == "open":
        state = chip("passed", "good") if verdict.accepted else chip("did not pass", "bad")
    else:
        state = chip(fate, TONES.get(fate, ""))
    regressions = [f"step {r.step} of {r.episode} lost {r.drop:.2f} nats" for r in verdict.regressions]
    body = [
        html.H2([f"Edit: {describe_edits(verdict.edits)}", state]),
        html.P([chip(verdict.evidence, "lead"), verdict.explanation]),
        muted(f"Regressions: {'; '.join(regressions)}.") if regressions else None,
        diff(memory, apply_edits(memory, verdict.edits)),
        sides,
        decision,
    ]
    return html.Section(body, className="card trial")


def _sides(before: Result, after: Result, scale: Scale) -> Any:
    grids = paired_grids(before, after, scale)
    top = max(grid.top for grid in grids)
    narrow = max(len(grid.columns) for grid in grids) <= _SIDE_BY_SIDE_STEPS
    sides = [
        html.Div(
            [
                html.H3(dcc.Link(title, href=href(episode=shown.id, scale=scale))),
                graph(heatmap(grid, top, 30 if narrow else 52)),
            ]
        )
        for title, shown, grid in zip(("Before", "After"), (before, after), grids, strict=True)
    ]
    return html.Div(sides, className="pair" if narrow else "")


def _decision(site: Site, before: Result, verdict: Verdict) -> Any:
    def button(text: str, action: str, class_name: str = "") -> Any:
        return html.Button(text, id={"decide": action, "verdict": verdict.id}, className=class_name)

    base = before.episode.memory
    current = verdicts.stored_memory(base, site.store)
    history = None
    if current:
        history = dcc.Link(f"The versions of {current.name}", href=href(page="memory", memory=current.name))
    if verdict.decision != "open":
        return html.Div(history, className="buttons")
    if current and current.version not in (base.version, apply_edits(base, verdict.edits).version):
        first = [
            muted("The memory has changed since this episode."),
            button("Verify on its current version", "again", "primary"),
        ]
    else:
        first = [button("Commit", "commit", "primary") if verdict.accepted else button("Commit anyway", "commit")]
    return html.Div([*first, button("Discard", "discard"), history], className="buttons")
