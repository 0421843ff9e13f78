"""Accept, change or write edits to an episode's memory, and have them verified or searched for."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from time import time
from typing import Any

from dash import ALL, MATCH, ClientsideFunction, Dash, Input, Output, Patch, State, ctx, dcc, html, no_update, set_props

from agmr.app.memory.entries import entries_of
from agmr.app.memory.suggestions import suggestion
from agmr.app.results.episode import Result
from agmr.app.results.origins import origin_of
from agmr.app.viewer import job_bar
from agmr.app.viewer.aim import Aim, rule_options
from agmr.app.viewer.site import Site
from agmr.app.viewer.widgets import buttons, field, muted, problem, reporting, stage
from agmr.app.viewer.words import EDIT_KINDS, Words
from agmr.interp.context.edits import apply_edits, as_read
from agmr.interp.errors import InputError, StoreError
from agmr.interp.records import Edit, EditKind, Verdict

_FIELDS = ("kind", "segment", "text", "observation")
COLUMNS = [({"texts": ALL, "of": name}, "value") for name in _FIELDS]
_END = " end"  # no segment's id starts with a space


def layout(site: Site, result: Result) -> Any:
    words = Words(result.episode.memory)
    title = "Change the memory" if words.is_trajectory else "Change the rules"
    try:
        origin = origin_of(result.id, site.store)
    except StoreError as error:  # so it is not known whether this is a test task
        return stage(3, title, problem(error), id="refine")
    if origin.held_out:
        return stage(3, title, html.P("This is a test task, and no edit may come from one."), id="refine")
    reruns = bool(origin.built_in or (origin.recipe and site.env))
    if reruns:
        how = "Verify plays the task again with the edited memory."
    else:
        how = "Verify replays the log under the edit: the wanted action must gain, and no other step may lose."
        how += " This viewer was started without the task's environment, so it cannot re-run." * bool(origin.recipe)
    return stage(
        3,
        title,
        muted(f"Take the finding's suggestion if there is one, write an edit, or let the search find one. {how}"),
        dcc.Store(id="reruns", data=reruns),
        dcc.Store(id="draft"),  # the edits to put in the editor, or none for the finding's suggestion
        dcc.Store(id="suggested"),  # the suggestion's rows, which are no draft until they are changed
        dcc.Store(id="rule-texts"),  # each rule's text and observation, as the kept edits left them
        html.Div(id="edits"),
        buttons(
            html.Button("Verify", id="verify", className="primary"),
            html.Button(words.of("Edit a rule"), id="add-edit"),
            html.Button("Search for a repair", id="repair", title="Tries edits where they may matter most"),
        ),
        html.Div(id="verify-status"),
        id="refine",
    )


def _rows_of(result: Result, edits: Sequence[Edit]) -> list[list[str]]:
    """What each edit's controls hold, in the order of _FIELDS. A draft is kept in this form."""
    seen = (_observation_of(result, edit) if edit.observation is None else edit.observation for edit in edits)
    return [[edit.kind, edit.segment or _END, edit.text, text] for edit, text in zip(edits, seen, strict=True)]


def edits_of(result: Result, columns: Sequence[Any]) -> tuple[Edit, ...]:
    """From the values of COLUMNS. A row that was left as it is makes no edit."""
    edits = as_read(result.episode.memory, (_edit(result, *values) for values in zip(*columns, strict=True)))
    idle = {Edit("correct", segment.id, segment.text) for segment in result.segments}
    return tuple(edit for edit in edits if edit not in idle)


def load(result: Result, edits: Sequence[Edit], columns: Sequence[Any], judged: Sequence[Verdict]) -> None:
    """From a callback, put these edits in the editor. Its rows stay, but for those that a card or the finding has."""
    safe = {*suggestion(result), *(edit for verdict in judged for edit in verdict.edits)}
    drafts = [row for row in zip(*columns, strict=True) if not safe.issuperset(edits_of(result, [[v] for v in row]))]
    set_props("draft", {"data": {"rows": [*drafts, *_rows_of(result, edits)], "at": time()}})


def _require_one_row_each(words: Words, edits: Sequence[Edit]) -> None:
    rewritten = Counter(edit.segment for edit in edits if edit.kind != "add")
    if "" in rewritten:
        raise InputError(words.of("only an addition can go at the end: choose the rule to change."))
    if twice := next((id_ for id_, rows in rewritten.items() if rows > 1), None):
        raise InputError(f"two edits are to {words.name(twice)}, and one would undo the other. Delete one of them.")


def register(app: Dash, site: Site) -> None:
    app.clientside_callback(
        ClientsideFunction("agmr", "loadDraft"),
        Output("draft", "data"),
        Input("reruns", "data"),
        Input("changed", "data"),
        State("episode", "data"),
    )
    app.clientside_callback(
        ClientsideFunction("agmr", "saveDraft"),
        *(Input(*field_) for field_ in COLUMNS),
        Input("edits", "children"),  # a row that is removed changes no value
        State("suggested", "data"),
    )
    kind, segment, text, observation = (({"texts": MATCH, "of": name}, "value") for name in _FIELDS)
    app.clientside_callback("kind => kind === 'prune'", Output({"texts": MATCH}, "hidden"), Input(*kind))
    app.clientside_callback(
        ClientsideFunction("agmr", "retarget"),
        *(Output(*control) for control in (text, observation, ({"texts": MATCH, "of": "parked"}, "data"))),
        Input(*kind),
        Input(*segment),
        *(
            State(*control)
            for control in (text, observation, ({"texts": MATCH, "of": "parked"}, "data"), ("rule-texts", "data"))
        ),
        prevent_initial_call=True,
    )

    @app.callback(
        Output("rule-texts", "data"), Input("reruns", "data"), Input("changed", "data"), State("episode", "data")
    )
    def rule_texts(_: bool, __: object, shown: dict[str, Any]) -> dict[str, list[str]]:
        result = site.store.get(shown["id"])
        return {row[1]: row[2:] for row in _rows_of(result, list(_latest(site, result).values()))}

    @app.callback(
        Output("edits", "children"), Output("suggested", "data"), Input("draft", "data"), State("episode", "data")
    )
    def show(draft: dict[str, Any] | None, shown: dict[str, Any]) -> Any:
        if draft is None:
            return no_update
        result = site.store.get(shown["id"])
        edits = suggestion(result)
        # A suggestion is for the rules as they were, so it would undo a kept edit.
        judged = entries_of(result.id, result.episode.memory, site.store)
        stale = any(verdict.edits == edits or verdict.kept for verdict in judged)
        suggested = [] if stale else _rows_of(result, edits)
        rows = [_row(result, *values) for values in draft.get("rows", suggested)]
        return rows, {"episode": result.id, "rows": suggested}

    @app.callback(
        Output("edits", "children", allow_duplicate=True),
        Input("add-edit", "n_clicks"),
        Input({"remove": ALL}, "n_clicks"),
        Input("to-edit", "data"),
        State({"remove": ALL}, "id"),
        State({"texts": ALL, "of": "segment"}, "value"),
        State("wanted-rule", "value"),
        State("episode", "data"),
        prevent_initial_call=True,
    )
    def add_or_remove(
        _: int, __: list[int], sent: Any, rows: list[Any], edited: list[str], rule: str | None, shown: dict[str, Any]
    ) -> Any:
        change, button = Patch(), job_bar.pressed()
        if isinstance(button, dict):
            del change[rows.index(button)]
        elif button or (sent and ctx.triggered_id == "to-edit"):
            result = site.store.get(shown["id"])
            rule = (rule or result.segments[0].id) if button else sent["segment"]
            # A second rewrite of one segment would undo the first.
            edit = Edit("add", rule) if rule in edited else _latest(site, result)[rule]
            change.append(_row(result, *_rows_of(result, [edit])[0]))
        else:
            return no_update
        return change

    @app.callback(
        Output("verify-status", "children"),
        Input("verify", "n_clicks"),
        Input("repair", "n_clicks"),
        Input("changed", "data"),
        State("aim", "data"),
        State("reruns", "data"),
        State("episode", "data"),
        *(State(*field_) for field_ in COLUMNS),
    )
    @reporting
    def verify(_: int, __: int, ___: float, aimed: Any, reruns: bool, shown: dict[str, Any], *columns: Any) -> Any:
        if not (button := job_bar.pressed()):
            return job_bar.outcome(site, "verify", "repair", episode=shown["id"])
        result, aim = site.store.get(shown["id"]), Aim.of(site, aimed, resamples=button == "verify")
        if button == "repair":
            return job_bar.launch(site, "repair", aim.settings(result, needs_wanted=True))
        edits, words = edits_of(result, columns), Words(result.episode.memory)
        if not columns[0]:
            return problem(words.of("There is no edit yet. Press Edit a rule, or Search for a repair."))
        _require_one_row_each(words, edits)
        if apply_edits(result.episode.memory, edits).version == result.episode.memory.version:
            return problem("These edits change nothing.")
        needs_wanted = not aim.resampling and any(edit.kind not in ("prune", "compress") for edit in edits)
        settings = {"episode": result.id} if reruns else aim.settings(result, needs_wanted) | aim.resampling
        return job_bar.launch(site, "verify", settings | {"edits": [asdict(edit) for edit in edits], "env": site.env})


def _latest(site: Site, result: Result) -> dict[str, Edit]:
    """For each rule, a rewrite that starts from its text as the last kept edit left it."""
    memory = result.episode.memory
    entries = sorted(entries_of(result.id, memory, site.store), key=lambda entry: entry.decided)
    kept = (edit for entry in entries if entry.kept for edit in entry.edits if edit.kind not in ("add", "prune"))
    return {s.id: Edit("correct", s.id, s.text) for s in memory.segments} | {edit.segment: edit for edit in kept}


def _row(result: Result, kind: str, segment: str, text: str, seen: str) -> Any:
    key = secrets.token_hex(4)

    def id_of(name: str) -> dict[str, str]:
        return {"texts": key, "of": name}

    places = [*rule_options(result), {"value": _END, "label": "at the end (add only)"}]
    kinds = {kind: f"{verb}: {when}" for kind, (verb, when) in EDIT_KINDS.items()}
    observation = field("What was seen after it", dcc.Textarea(seen, id=id_of("observation"), rows=1))
    height = min(10, 4 + text.count("\n") + len(text) // 90)
    texts = [
        field("New text", dcc.Textarea(text, id=id_of("text"), rows=height)),
        html.Div(observation, hidden=not any(s.observation for s in result.segments)),
    ]
    kind_menu = dcc.Dropdown(kinds, kind, id=id_of("kind"), clearable=False, searchable=False, maxHeight=280)
    rule_menu = dcc.Dropdown(places, segment, id=id_of("segment"), clearable=False)
    controls = [
        html.Div([field("Edit", kind_menu), field(Words(result.episode.memory).of("Rule"), rule_menu)]),
        html.Div(html.Div(texts, id={"texts": key})),
        html.Button("Delete", id={"remove": key}, title="Delete this draft"),
        dcc.Store(id=id_of("parked"), data={"kind": kind, "segment": segment, "texts": {}}),
    ]
    return html.Div(controls, className="edit", key=key)


def _observation_of(result: Result, edit: Edit) -> str:
    return next((s.observation for s in result.segments if s.id == edit.segment and edit.kind != "add"), "")


def _edit(result: Result, kind: EditKind, segment: str, text: str | None, observation: str | None) -> Edit:
    edit = Edit(kind, "" if segment == _END else segment)
    if kind == "prune":
        return edit
    seen = (observation or "").strip()
    return replace(edit, text=text or "", observation=None if seen == _observation_of(result, edit) else seen)
