"""Accept, change or write edits to an episode's memory, and send them to be verified."""

import secrets
from dataclasses import asdict, replace
from typing import Any, get_args

from dash import ALL, MATCH, Dash, Input, Output, Patch, State, dcc, html, no_update

from agmr.app.memory.verdicts import suggestion
from agmr.app.render.grid import shorten
from agmr.app.results.episode import Result
from agmr.app.results.origins import origin_of
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site
from agmr.app.viewer.widgets import card, field, muted, problem
from agmr.interp.context.edits import apply_edits
from agmr.interp.errors import AgmrError, StoreError
from agmr.interp.records import Edit, EditKind

_FIELDS = ("kind", "segment", "text", "observation")
_END = " end"  # no segment's id starts with a space


def layout(site: Site, result: Result) -> Any:
    try:
        origin = origin_of(result.id, site.store)
    except StoreError as error:  # so it is not known whether this is a test task
        return card("Refine", problem(error), id="refine")
    if origin.held_out:
        return card("Refine", html.P("This is a test task, and no edit may come from one."), id="refine")
    if not result.episode.placements:
        return card(
            "Refine",
            html.P("The memory was not in this episode's prompt, so an edit would change nothing."),
            id="refine",
        )
    job, finding = site.launcher.latest("verify", episode=result.id), next(iter(result.findings), None)
    last = job.spec().settings if job else {}
    edits = [Edit(**edit) for edit in last.get("edits", ())] or suggestion(result)
    reruns = bool(origin.built_in or (origin.recipe and site.env))
    if reruns:
        how = "Verify plays the task again with the edited memory."
    else:
        how = "Verify replays the log under the edit: the wanted action must gain, and no other step may lose."
        how += " To re-run it instead, name its environment: agmr serve --env my_pkg:MyEnv." if origin.recipe else ""
    start = "These are the edits last verified." if job else "The finding suggests this edit." if edits else ""
    step = last.get("step", finding.step if finding else None)
    wanted = last.get("wanted") or (finding.wanted if finding else "")
    steps = [{"label": f"{t} · {shorten(s.action, 36)}", "value": t} for t, s in enumerate(result.steps)]
    hint = 'Text, or tool_name({"argument": 1})'
    aim = [
        field("The step that went wrong", dcc.Dropdown(steps, step, id="wanted-step")),
        field("The action wanted there", dcc.Textarea(wanted, id="wanted", placeholder=hint, rows=2), "wide"),
    ]
    buttons = [
        html.Button("Verify", id="verify", className="primary"),
        html.Button("Edit the selected segment", id="add-edit"),
    ]
    return card(
        "Refine",
        muted(f"{start} {how}"),
        html.Div([_row(result, edit) for edit in edits], id="edits"),
        html.Div(html.Div(aim, className="toolbar aim"), id="aim", hidden=reruns),
        html.Div(buttons, className="buttons"),
        html.Div(id="verify-status"),
        id="refine",
    )


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("edits", "children"),
        Input("add-edit", "n_clicks"),
        Input({"remove": ALL}, "n_clicks"),
        State({"remove": ALL}, "id"),
        State({"texts": ALL, "of": "segment"}, "value"),
        State("cell", "data"),
        State("episode", "data"),
    )
    def add_or_remove(
        _: int, __: list[int], rows: list[Any], edited: list[str], cell: list[int], shown: dict[str, Any]
    ) -> Any:
        if not (button := job_bar.pressed()):
            return no_update
        change = Patch()
        if button == "add-edit":
            result = site.store.get(shown["id"])
            segment = result.segments[cell[0]]
            # A second rewrite of one segment would undo the first.
            edit = Edit("add", segment.id) if segment.id in edited else Edit("correct", segment.id, segment.text)
            change.append(_row(result, edit))
        else:
            del change[rows.index(button)]
        return change

    app.clientside_callback(
        "kind => kind === 'prune'", Output({"texts": MATCH}, "hidden"), Input({"texts": MATCH, "of": "kind"}, "value")
    )

    @app.callback(
        Output("verify-status", "children"),
        Input("verify", "n_clicks"),
        Input("changed", "data"),
        State("episode", "data"),
        State("aim", "hidden"),
        State("wanted-step", "value"),
        State("wanted", "value"),
        *(State({"texts": ALL, "of": name}, "value") for name in _FIELDS),
    )
    def verify(_: int, __: float, shown: dict[str, Any], reruns: bool, step: int, wanted: str, *columns: Any) -> Any:
        if not job_bar.pressed("verify"):
            return job_bar.outcome(site.launcher.latest("verify", episode=shown["id"]))
        result = site.store.get(shown["id"])
        edits = [_edit(result, *values) for values in zip(*columns, strict=True)]
        aim = {} if reruns else {"step": step, "wanted": (wanted or "").strip()}
        if fault := _fault(result, edits, aim):
            return problem(fault)
        settings = {"episode": result.id, "edits": [asdict(edit) for edit in edits], "env": site.env}
        return job_bar.launch(site, "verify", settings | aim)


def _row(result: Result, edit: Edit) -> Any:
    key = secrets.token_hex(4)

    def id_of(name: str) -> dict[str, str]:
        return {"texts": key, "of": name}

    places = {s.id: f"{s.id} · {shorten(s.text, 36)}" for s in result.segments} | {_END: "at the end (add only)"}
    kinds = {kind: "add before" if kind == "add" else kind for kind in get_args(EditKind)}
    seen = _own_observation(result, edit) if edit.observation is None else edit.observation
    observation = field("What was seen after it", dcc.Textarea(seen, id=id_of("observation"), rows=1))
    texts = [
        field("New text", dcc.Textarea(edit.text, id=id_of("text"), rows=min(8, 2 + len(edit.text) // 90))),
        html.Div(observation, hidden=not any(segment.observation for segment in result.segments)),
    ]
    controls = [
        field("Edit", dcc.Dropdown(kinds, edit.kind, id=id_of("kind"), clearable=False, searchable=False)),
        field("Segment", dcc.Dropdown(places, edit.segment or _END, id=id_of("segment"), clearable=False)),
        html.Div(html.Div(texts, id={"texts": key})),
        html.Button("Remove", id={"remove": key}),
    ]
    return html.Div(controls, className="edit", key=key)


def _own_observation(result: Result, edit: Edit) -> str:
    return next((s.observation for s in result.segments if s.id == edit.segment and edit.kind != "add"), "")


def _edit(result: Result, kind: EditKind, segment: str, text: str | None, observation: str | None) -> Edit:
    edit = Edit(kind, "" if segment == _END else segment)
    if kind == "prune":
        return edit
    seen = (observation or "").strip()
    return replace(edit, text=text or "", observation=None if seen == _own_observation(result, edit) else seen)


def _fault(result: Result, edits: list[Edit], aim: dict[str, Any]) -> str:
    """What the job would refuse, said at once and in the page's own words."""
    if not edits:
        return "There is no edit yet. Select a segment, and press Edit the selected segment."
    try:
        if apply_edits(result.episode.memory, edits).version == result.episode.memory.version:
            return "These edits change nothing."
    except AgmrError as error:
        return str(error)
    shortens = all(edit.kind in ("prune", "compress") for edit in edits)
    if aim and (aim["wanted"] or not shortens) and (aim["step"] is None or not aim["wanted"]):
        return "A replay needs the step that went wrong, and the action wanted there."
    return ""
