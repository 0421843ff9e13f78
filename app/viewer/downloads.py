"""Every export as a download. Only a patch or a rule file reads anything outside the store."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from io import BytesIO
from pathlib import PurePath

from flask import Flask, Response, request, send_file

from agmr.app.export.audit import audit_document
from agmr.app.export.documents import as_csv
from agmr.app.export.evidence import render
from agmr.app.export.figures import FIGURES
from agmr.app.memory.files import memory_document
from agmr.app.render.svg import heatmap_file
from agmr.app.results.episode import plain_matrix
from agmr.app.viewer.applying import history_of
from agmr.app.viewer.shown import Shown
from agmr.app.viewer.site import Site, View
from agmr.cache.runs import Row
from agmr.interp.errors import AgmrError, InputError
from agmr.interp.heads.published import write_head_list
from agmr.interp.secrets import masked

_File = tuple[str, bytes]


def add_downloads(server: Flask, site: Site) -> None:
    @server.get("/download/<kind>")
    def download(kind: str) -> Response:
        try:
            if kind not in _KINDS:
                raise InputError(f"there is no download of the kind {kind!r}")
            name, content = _KINDS[kind](site, request.args)
        except AgmrError as error:
            return Response(str(error), 404, mimetype="text/plain")
        return send_file(BytesIO(content), "application/octet-stream", as_attachment=True, download_name=name)


def _episode(site: Site, view: View) -> _File:
    """The address holds the page's own view, so the file has the heads, the scale and the cells that are on screen."""
    if view.get("format") == "patch":
        return _patch(site, view)
    shown, format_ = Shown.of(site.store, view.get("id", ""), view), view.get("format", "json")
    if format_ in (*FIGURES, "csv"):
        shown = replace(shown, result=masked(shown.result))
    result, grid = shown.result, shown.grid
    if format_ in FIGURES:
        content = heatmap_file(format_, grid)
    elif format_ == "csv":
        cells = {(cell["segment"], cell["step"]): cell for cell in result.cells()}
        rows = [cells[id_, step] for id_ in grid.ids for step in shown.steps]
        content = as_csv(list(next(iter(cells.values()), ())), rows).encode("utf-8-sig")
    else:
        content = render(result, format_, shown.scale, site.store)
    if format_ == "json" and "layer" in view:
        cut = {"layer": shown.layer, "scale": shown.scale, "segments": grid.ids, "steps": shown.steps}
        whole = json.loads(content) | {"shown": cut | {"matrix": plain_matrix(grid.values)}}
        content = json.dumps(whole, indent=1, ensure_ascii=False).encode()
    return f"agmr-{result.id}.{'md' if format_ == 'brief' else format_}", content


def _patch(site: Site, view: View) -> _File:
    """For an upload it follows the last download, unless the `whole` is asked for."""
    found = history_of(site, view.get("id", ""), view.get("file"))
    following = found.after_downloads()
    patch = (found if "whole" in view else following).patch()
    following.record_download()
    return "agmr.patch", patch


def _file(site: Site, view: View) -> _File:
    """An uploaded rule file, or a prompt, with the kept edits."""
    found = history_of(site, view.get("id", ""))
    for file in found.changed_files():
        if file.name == view.get("name") and not file.path:
            found.after_downloads().record_download(file.name)
            return PurePath(file.name).name, file.after
    raise InputError("no kept edit changes an upload of that name")


def _audit(site: Site, view: View) -> _File:
    name = f"agmr-audit.{'html' if view.get('format') == 'html' else 'json'}"
    return name, audit_document(site.store.audits.get(view.get("id", "")), name)


def _memory(site: Site, view: View) -> _File:
    memory, markdown = site.store.memories.get(view.get("id", ""), view.get("version")), view.get("format") == "md"
    return f"{view['id']}.{'md' if markdown else 'json'}", memory_document(memory, markdown).encode()


def _heads(site: Site, view: View) -> _File:
    if (scores := site.store.heads(view.get("id", ""))) is None:
        raise InputError("the store has no such heads")
    format_ = view.get("format", "retrieval-head")
    return f"heads.{'yaml' if format_ == 'qrhead-yaml' else 'json'}", write_head_list(scores, format_).encode()


def _run(site: Site, view: View) -> _File:
    run = site.store.run(view.get("id", ""))
    rows = [asdict(row) | {"split": scored.split} for scored in run.scored() for row in scored.rows]
    if not rows:
        raise InputError(f"the run {run.id} has scored no held-out task")
    return f"{run.id}.csv", as_csv(["split", *(field.name for field in fields(Row))], rows).encode("utf-8-sig")


_KINDS: dict[str, Callable[[Site, View], _File]] = {
    "episode": _episode,
    "patch": _patch,
    "file": _file,
    "audit": _audit,
    "memory": _memory,
    "heads": _heads,
    "run": _run,
}
