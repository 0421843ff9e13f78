"""The history of the episode's rule files: what the kept edits would change, the patch, and writing them in."""

from pathlib import PurePath
from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html, no_update

from agmr.app.memory.apply import apply, undo_apply
from agmr.app.memory.conflicts import Conflict
from agmr.app.memory.decisions import undo
from agmr.app.memory.entries import DecidedVerdict
from agmr.app.memory.history import FileHistory, History, history
from agmr.app.render.grid import shorten
from agmr.app.results.episode import Result
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, download_href, href, typed_path
from agmr.app.viewer.widgets import chip, downloads, field, muted, problem, stage, unified
from agmr.app.viewer.words import Words
from agmr.interp.errors import AgmrError, InputError

_TITLE = "Apply what you kept"


def history_of(site: Site, episode_id: str, stand_in: str | None = None) -> History:
    """`stand_in` is the user's file for an upload or a prompt. Beyond loopback, only the store's copies are read."""
    return history(episode_id, file=_full_path(site, stand_in), copies=not site.local, store=site.store).from_project()


def _full_path(site: Site, typed: str | None) -> str | None:
    """The user cannot see which folder the viewer runs in, and another project's file there may have the same name."""
    path = (typed or "").strip().strip("\"'")
    if site.local and path and not (path.startswith("~") or PurePath(path).is_absolute()):
        raise InputError(f"give the file's full path, such as ~/my-project/{PurePath(path).name}.")
    return typed_path(site, typed)


def layout(site: Site, result: Result) -> Any:
    memory = result.episode.memory
    if not result.episode.memory_file and memory.name in site.store.memories.holders(memory.version):
        versions = dcc.Link("See its versions.", href=href(page="memory", memory=memory.name))
        said = "This memory is in the store, and in no file. An edit that you keep is its next version at once. "
        return stage(4, "There is nothing to apply", muted(said, versions), id="applying")
    path = dcc.Input(id="stand-in", placeholder="~/my-project/AGENTS.md", debounce=True, persistence=result.id)
    named = [html.Summary("Apply to a file of your choice"), field("Give its full path, and press Enter", path)]
    chosen = html.Details(named, id="stand-in-field", hidden=True)
    return stage(4, _TITLE, html.Div(id="files"), chosen, html.Div(id="apply-status"), id="applying")


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("files", "children"),
        Output("stand-in-field", "hidden"),
        Output("stand-in-field", "open"),
        Input("episode", "data"),
        Input("stand-in", "value"),
        Input("changed", "data"),
        Input("returned", "data"),
    )
    def show(shown: dict[str, Any], stand_in: str | None, *_: object) -> tuple[Any, bool, Any]:
        try:
            found = history_of(site, shown["id"], stand_in)
        except AgmrError as error:
            return problem(error), not stand_in, True
        unplaced = any((f.changed and not f.path) or any(not c.entry for c in f.conflicts) for f in found.files)
        hidden = not (site.local and (stand_in or any(entry.kept for entry in found.entries)))
        return _files(site, found, shown["id"], stand_in or ""), hidden, bool(stand_in or unplaced) or no_update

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
            action, said = (apply, "Applied to") if button["write"] == "apply" else (undo_apply, "Put back")
            done = action(shown["id"], file=_full_path(site, stand_in), store=site.store)
        except AgmrError as error:
            return problem(error)
        said = f"{said} {', '.join(done.files)}." if done.files else "There was nothing to change."
        return [html.P(said, role="status"), unified(done.diff)]


def _button(text: str, action: str, at: str = "", class_name: str = "") -> Any:
    """`at` tells apart two buttons that do the same."""
    return html.Button(text, id={"write": action, "at": at}, className=class_name)


def _files(site: Site, found: History, episode_id: str, stand_in: str) -> list[Any]:
    decided, following = [entry for entry in found.entries if entry.kept or entry.applied], found.after_downloads()
    changed, to_patch = ([file for file in one.files if file.changed] for one in (found, following))
    if not (decided or found.can_undo_apply or to_patch):
        return [muted("No edit is kept yet. Nothing is written to your files until you apply.")]
    patch, links, notes = {"id": episode_id, "file": stand_in}, {}, []
    if to_patch and not found.conflicts:
        links["Patch"] = download_href("patch", **patch)
        notes.append(["To use the patch, run ", html.Code("git apply"), f" in {found.project or 'your project'}."])
    if links and to_patch != changed:
        links |= {"Patch of all edits": download_href("patch", **patch, whole="1")} if changed else {}
        notes.append([" It has only what has changed since your last download."])
    links |= {file.name: download_href("file", id=episode_id, name=file.name) for file in changed if not file.path}
    if any(not file.path for file in changed):
        notes.append([" These rules came from an upload or a prompt, so Apply needs their file's path."] * site.local)
    buttons = [
        _button("Apply", "apply", class_name="primary") if found.can_apply else None,
        _button("Undo the last apply", "unapply") if found.can_undo_apply else None,
        downloads(links) if links else None,
    ]
    return [
        *(_entry(entry, Words(site.store.get(entry.episode).episode.memory), episode_id) for entry in decided),
        *(part for file in found.files for part in _file(file)),
        html.Div(buttons, className="buttons"),
        muted(*(part for note in notes for part in note)) if notes else None,
    ]


def _entry(entry: DecidedVerdict, words: Words, episode_id: str) -> Any:
    state = "applied" if entry.applied else "to be applied"
    state = "to be taken out" if not entry.kept else "superseded" if entry.is_superseded else state
    replaced = f"A later edit stands instead for {', '.join(map(words.name, filter(None, entry.superseded)))}."
    parts = [
        chip("partly superseded", "lead") if entry.superseded and not entry.is_superseded else None,
        chip(state, "lead good" if state == "applied" else "lead"),
        html.Span(shorten(words.edits(entry.edits), 80)),
        html.Span(replaced if any(entry.superseded) else " ".join(e.text[:80] for e in entry.edits), className="muted"),
        None if entry.episode == episode_id else dcc.Link("from another episode", href=href(episode=entry.episode)),
        _button("Undo", entry.id) if entry.kept else None,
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
