"""The logs and rule files that a job reads: uploaded, typed as paths, or those of an earlier job."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dash import Dash, Input, Output, State, dcc, html

from agmr.app.memory.documents import PROMPT_NAME
from agmr.app.memory.sources import parts_of
from agmr.app.results.episode import Result
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, typed_path
from agmr.app.viewer.widgets import field, problem, reporting
from agmr.interp.heads.names import format_heads

_PARTS = {
    "logs": ("Logs", "or the path of a log or folder", "~/.claude/projects/my-project"),
    "memory-file": (
        "Rule files (by default, the system prompt)",
        "or a rule file's path, so that edits can be applied to it",
        "AGENTS.md",
    ),
}
_SAME_READING = ("memory", "insert_memory", "window", "checks", "uploads")
FORM = [
    State(f"{id_}{part}", name)
    for id_ in _PARTS
    for part, name in (("", "filename"), ("", "contents"), ("-path", "value"))
]
"""What a callback takes from the form, to hand to `launch`."""


def form(site: Site) -> Any:
    def part(id_: str, title: str, label: str, example: str) -> Any:
        inside = html.Div([html.Div("Drop files here, or click to choose"), html.B(id=f"{id_}-names")])
        path = dcc.Input(id=f"{id_}-path", placeholder=example, persistence=True)
        drop = dcc.Upload(inside, id=id_, multiple=True, className="drop")
        return html.Div([field(title, drop), html.Div(field(label, path), hidden=not site.local)])

    return html.Div([part(id_, *texts) for id_, texts in _PARTS.items()], className="pair files")


def register(app: Dash, site: Site) -> None:
    for id_ in _PARTS:
        app.clientside_callback(
            "names => (names || []).join(', ')", Output(f"{id_}-names", "children"), Input(id_, "filename")
        )


@reporting
def launch(site: Site, command: str, values: Sequence[Any], settings: dict[str, Any], **paths: str | None) -> Any:
    """Start a job on the files of the form, and on other typed `paths`. Returns what to show if it cannot start."""
    uploads: dict[str, bytes] = {}
    logs, memory = (_files(site, uploads, *part) for part in (values[:3], values[3:]))
    others = {name: typed_path(site, typed) for name, typed in paths.items()}
    if not logs:
        return problem("Choose at least one log.")
    return job_bar.launch(site, command, {"logs": logs, "memory": memory or None} | others | settings, uploads)


def measure(site: Site, source: str, logs: list[str], memory: Sequence[str], settings: dict[str, Any]) -> Any:
    """Measure a step of a log that the episode or audit `source` was made from, and open it."""
    if done := job_bar.result_href(site.launcher.latest("measure", source=source, logs=logs, **settings)):
        return job_bar.go(done)
    earlier = site.launcher.settings_of(source)
    same = {name: earlier[name] for name in _SAME_READING if name in earlier}
    files = {"source": source, "logs": logs, "memory": list(memory) or None}
    return job_bar.launch(site, "measure", {"model": site.model} | files | same | settings)


def measure_again(site: Site, result: Result, step: int, segment: str) -> Any:
    """A step that a long log's episode left out, on the same model and heads."""
    episode, u = result.episode, result.utilization
    if not (logs := site.launcher.settings_of(result.id).get("logs") or _audited(site, episode.origin)):
        how = f"Audit its folder here, or run agmr analyze with --step {step}."
        return problem(f"The store does not know where {episode.origin} is. {how}")
    memory = [part.name for part in parts_of(result, site.store) if part.name != PROMPT_NAME]
    same = {"model": result.model.name, "heads": format_heads(u.heads), "query": u.query}
    same["rule"] = result.segments[episode.memory.row(segment)].text
    return measure(site, result.id, logs, memory, same | {"episode": episode.task.id, "step": step, "segment": segment})


def _audited(site: Site, name: str) -> list[str]:
    """An episode keeps only its file's name, and an audit the paths that it was given."""
    if not site.local:  # the job is refused, whether or not the file exists
        return [name]
    paths = (Path(path) for id_ in site.store.audits.ids() for path in site.store.audits.get(id_).paths)
    files = (path / name if path.is_dir() else path for path in paths)
    return [str(file) for file in files if file.name == Path(name).name and file.is_file()][:1]


def _files(
    site: Site, uploads: dict[str, bytes], names: list[str] | None, contents: list[str] | None, typed: str | None
) -> list[str]:
    """Uploads take the place of a path, which the form remembers from the last time."""
    if contents:
        return [_add(uploads, *file) for file in zip(names or (), contents, strict=True)]
    return list(filter(None, [typed_path(site, typed)]))


def _add(uploads: dict[str, bytes], name: str, data_url: str) -> str:
    """Keep a file under a name that is its own, and that stays inside its folder."""
    name = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])[-60:].lstrip(".") or "log"
    while name in uploads:
        name = f"_{name}"
    uploads[name] = base64.b64decode(data_url.partition(",")[2])
    return name
