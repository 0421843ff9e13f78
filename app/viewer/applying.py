"""The history of the episode's rule files: what the kept edits would change, the patch, and writing them in."""

from collections.abc import Sequence
from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html, no_update

from agmr.app.memory.apply import apply, undo_apply
from agmr.app.memory.conflicts import Conflict
from agmr.app.memory.decisions import undo
from agmr.app.memory.entries import DecidedVerdict
from agmr.app.memory.history import FileHistory, History, history
from agmr.app.render.grid import shorten
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, download_href, href, typed_path
from agmr.app.viewer.widgets import chip, downloads, field, muted, problem, stage, unified
from agmr.interp.context.edits import describe_edits
from agmr.interp.errors import AgmrError, InputError


def history_of(site: Site, episode_id: str, stand_in: str | None = None) -> History:
    """`stand_in` is the user's file for an upload or a prompt. Beyond loopback, only the store's copies are read."""
    return history(episode_id, file=typed_path(site, stand_in), copies=not site.local, store=site.store)


def layout(episode_id: str) -> Any:
    path = dcc.Input(id="stand-in", placeholder="AGENTS.md", debounce=True, persistence=episode_id)
    named = field(
        "These rules came from an upload or a prompt. To apply the edits, give their file's path and press Enter", path
    )
    body = [html.Div(id="files"), html.Div(named, id="stand-in-field", hidden=True), html.Div(id="apply-status")]
    return stage(4, "Apply what you kept", *body, id="applying")


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("files", "children"),
        Output("stand-in-field", "hidden"),
        Input("episode", "data"),
        Input("stand-in", "value"),
        Input("changed", "data"),
        Input("returned", "data"),
    )
    def show(shown: dict[str, Any], stand_in: str | None, *_: float) -> tuple[Any, bool]:
        try:
            found = history_of(site, shown["id"], stand_in)
        except AgmrError as error:
            return problem(error), not stand_in
        pathless = any(file.changed and not file.path for file in found.files)
        return _files(found, shown["id"], stand_in or ""), not (site.local and (stand_in or pathless))

    @app.callback(
        Output("apply-status", "children"),
        Input({"write": ALL, "at": ALL}, "n_clicks"),
        State("episode", "data"),
        State("stand-in", "value"),
    )
    def write(_: list[int | None], shown: dict[str, Any], stand_in: str | None) -> Any:
        if not (button := job_bar.pressed()):
            return no_update
        job_bar.announce_change()
        try:
            if button["write"] not in ("apply", "unapply"):
                undo(button["write"], store=site.store)
                return None
            if not site.local:
                raise InputError("this viewer is open to the network, so it writes to no file: download the patch.")
            action, said = (apply, "Written to") if button["write"] == "apply" else (undo_apply, "Put back")
            done = action(shown["id"], file=typed_path(site, stand_in), store=site.store)
        except AgmrError as error:
            return problem(error)
        return [
            html.P(f"{said} {', '.join(done.files)}." if done.files else done.note, role="status"),
            unified(done.diff),
        ]


def _button(text: str, action: str, at: str = "", class_name: str = "") -> Any:
    """`at` tells apart two buttons that do the same."""
    return html.Button(text, id={"write": action, "at": at}, className=class_name)


def _files(found: History, episode_id: str, stand_in: str) -> list[Any]:
    decided = [entry for entry in found.entries if entry.state == "kept" or entry.applied]
    if not decided and not found.can_undo_apply:
        return [muted("No edit is kept yet. Nothing is written to your files until you apply.")]
    changed = [file for file in found.files if file.changed]
    links = {"Patch": download_href("patch", id=episode_id, file=stand_in)} if changed and not found.conflicts else {}
    links |= {file.name: download_href("file", id=episode_id, name=file.name) for file in changed if not file.path}
    buttons = [
        _button("Apply", "apply", class_name="primary") if found.can_apply else None,
        _button("Undo the last apply", "unapply") if found.can_undo_apply else None,
        downloads(links) if links else None,
    ]
    return [
        *(_entry(entry, _fate(entry, decided), episode_id) for entry in decided),
        *(part for file in found.files for part in _file(file)),
        html.Div(buttons, className="buttons"),
    ]


def _fate(entry: DecidedVerdict, others: Sequence[DecidedVerdict]) -> str:
    """Of two kept rewrites of one rule, the later stands."""
    if entry.state != "kept":
        return "to be taken out"
    later = [
        other
        for other in others
        if other.state == "kept" and other.decided > entry.decided and other.versions[0] == entry.versions[0]
    ]
    rewritten = {edit.segment for verdict in later for edit in verdict.edits if edit.kind != "add"}
    if all(edit.kind != "add" and edit.segment in rewritten for edit in entry.edits):
        return "replaced"
    return "applied" if entry.applied else "to be applied"


def _entry(entry: DecidedVerdict, state: str, episode_id: str) -> Any:
    source_id = entry.episode
    parts = [
        chip(state, "lead good" if state == "applied" else "lead"),
        html.Span(describe_edits(entry.edits)),
        html.Span(shorten(" ".join(edit.text for edit in entry.edits), 80), className="muted"),
        None if source_id == episode_id else dcc.Link("from another episode", href=href(episode=source_id)),
        _button("Undo", entry.id) if entry.state == "kept" else None,
    ]
    return html.Div(parts, className="buttons entry")


def _file(file: FileHistory) -> list[Any]:
    parts = [html.H3(str(file.path or file.name)), unified(file.diff)] if file.changed else []
    lost = [*((c, "cannot be applied") for c in file.conflicts), *((c, "is left out") for c in file.left_out)]
    return [*parts, *(_conflict(conflict, fate, f"{file.name} {n}") for n, (conflict, fate) in enumerate(lost))]


def _conflict(conflict: Conflict, fate: str, at: str) -> Any:
    texts = {"It was": conflict.then, "It is now": conflict.now, "The edit makes it": conflict.wanted}
    sides = [field(title, html.Div(text or "(nothing)", className="quote")) for title, text in texts.items()]
    return html.Div(
        [
            problem(f"An edit to {conflict.file} {fate}: {conflict.reason}"),
            html.Div(sides, className="sides") if any(texts.values()) else None,
            _button("Undo this edit", conflict.entry, at) if conflict.entry else None,
        ],
        className="conflict",
    )
