"""The logs and rule files that a job reads: uploaded, typed as paths, or those of an earlier job or audit."""

import base64
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

from dash import Dash, Input, Output, State, dcc, html

from agmr.app.memory.documents import PROMPT_NAME
from agmr.app.memory.sources import parts_of
from agmr.app.results.episode import Result
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, typed_path
from agmr.app.viewer.widgets import field, problem, reporting
from agmr.cache.files import each_that_opens
from agmr.interp.audit.report import Audit
from agmr.interp.audit.rulings import Ruling
from agmr.interp.context.prompt import is_measured
from agmr.interp.heads.names import format_heads

_PARTS = {
    "logs": ("Your agent's logs", "The path of a log or a folder", "~/.claude/projects/my-project"),
    "memory-file": (
        "Its rule files. With none, the rules are those in each log's prompt",
        "The path of a rule file. Edits can then be applied to it",
        "~/my-project/AGENTS.md",
    ),
}
_SAME_READING = ("memory", "insert_memory", "window", "checks", "uploads", "folder")
FORM = [
    State(f"{id_}{part}", name)
    for id_ in _PARTS
    for part, name in (("", "filename"), ("", "contents"), ("-path", "value"))
]
"""What a callback takes from the form, to hand to `launch`."""


def form(site: Site) -> Any:
    def part(id_: str, title: str, label: str, example: str) -> Any:
        drop = dcc.Upload(html.Div("Drop files here, or click to choose"), id=id_, multiple=True, className="drop")
        chosen = [html.B(id=f"{id_}-names"), html.Button("Remove", id=f"{id_}-remove")]
        path = html.Div(field(label, dcc.Input(id=f"{id_}-path", placeholder=example)), hidden=not site.local)
        return html.Div([field(title, drop), html.Div(chosen, className="buttons chosen"), path])

    return html.Div([part(id_, *texts) for id_, texts in _PARTS.items()], className="pair files")


def register(app: Dash, site: Site) -> None:
    for id_ in _PARTS:
        app.clientside_callback(
            "names => (names || []).join(', ')", Output(f"{id_}-names", "children"), Input(id_, "filename")
        )
        app.clientside_callback(
            "() => [null, null]",
            Output(id_, "filename"),
            Output(id_, "contents"),
            Input(f"{id_}-remove", "n_clicks"),
            prevent_initial_call=True,
        )


@reporting
def launch(site: Site, command: str, values: Sequence[Any], settings: dict[str, Any]) -> Any:
    """Start a job on every file that the form shows. Returns what to show if it cannot start."""
    uploads: dict[str, bytes] = {}
    logs, memory = (list(_files(site, uploads, *part)) for part in (values[:3], values[3:]))
    if not logs:
        return problem("Choose at least one log.")
    settings |= {"insert_memory": bool(memory)} if settings.get("insert_memory") else {}
    return job_bar.launch(site, command, {"logs": logs, "memory": memory or None} | settings, uploads)


def home_of(site: Site, audit_id: str, audit: Audit) -> tuple[Path, dict[str, Any]]:
    """The folder from which an audit's paths lead to its files, and the settings that take a job there.

    If the audit's own folder is gone or was not recorded, the store is likely to be in the project still.
    """
    named = {"memory": list(audit.memory) or None, "checks": audit.checks or None}
    job = site.launcher.settings_of(audit_id).get("uploads")
    if job and (uploads := site.store.job(job).uploads).is_dir():
        return uploads.absolute(), named | {"uploads": job}
    folders = [Path(folder).absolute() for folder in (audit.folder, site.store.path.absolute().parent, ".") if folder]
    whole = (f for f in folders if f.is_dir() and all(os.path.lexists(f / path) for path in audit.paths))
    folder = next(whole, next(filter(Path.is_dir, folders)))
    return folder, named | {"folder": str(folder)}


def measure(
    site: Site, source: str, logs: list[str], files: dict[str, Any], breaches: Iterable[Ruling], where: dict[str, Any]
) -> Any:
    """Measure a step of a log that the episode or audit `source` was made from, and open it with these breaches.

    `files` are the settings that name its rule files and their folder, unless an earlier job has them.
    """
    where = where | {"source": source, "logs": logs, "breaches": list(map(asdict, breaches))}
    if done := job_bar.result_href(site.launcher.latest("measure", **where)):
        return job_bar.go(done)
    return job_bar.launch(site, "measure", {"model": site.model} | files | where)


def measure_again(site: Site, result: Result, step: int, segment: str, **changes: Any) -> Any:
    """A step of an episode's log, read as before but for `changes`, on the same model and heads."""
    episode, u, earlier = result.episode, result.utilization, site.launcher.settings_of(result.id)
    logs, adds = (
        earlier.get("logs") or _audited(site, episode.origin),
        not changes and not is_measured(episode.step(step)),
    )
    if not logs and not adds:  # the store has the log, so another step needs no file
        return problem(f"The store does not know where {episode.origin} is. Audit its folder under “Add logs” first.")
    memory = [str(part.path or part.name) for part in parts_of(result, site.store) if part.name != PROMPT_NAME]
    files = {"memory": memory or None} | {name: earlier[name] for name in _SAME_READING if name in earlier}
    where = {"model": result.model.name, "heads": format_heads(u.heads), "query": u.query, "episode": episode.task.id}
    rule = {"step": step, "segment": segment, "rule": result.segments[episode.memory.row(segment)].text}
    return measure(site, result.id, logs, files, site.store.audits.breaches(result.id), where | rule | changes)


def _audited(site: Site, name: str) -> list[str]:
    """An episode keeps only its file's name, and an audit the paths that it was given."""
    if not site.local:  # the job is refused, whether or not the file exists
        return [name]
    audits = each_that_opens(site.store.audits.get, site.store.audits.ids())
    paths = (Path(audit.folder, path) for audit in audits for path in audit.paths)
    files = (path / name if path.is_dir() else path for path in paths)
    return [str(file) for file in files if file.name == Path(name).name and file.is_file()][:1]


def _files(
    site: Site, uploads: dict[str, bytes], names: list[str] | None, contents: list[str] | None, typed: str | None
) -> Iterator[str]:
    """An upload keeps its bytes and its name, less any folder. A second of one name goes into a numbered folder."""
    for given, data_url in zip(names or (), contents or (), strict=True):
        name = "".join(filter(str.isprintable, PureWindowsPath(given).name))
        name = name if name.strip(".") else "file"
        places = (f"{n}/{name}" if n > 1 else name for n in count(1))
        yield (place := next(place for place in places if place not in uploads))
        uploads[place] = base64.b64decode(data_url.partition(",")[2])
    if path := typed_path(site, typed):
        yield path
