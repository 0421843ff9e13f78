"""Every export as a download. Each is made from the store alone."""

from collections.abc import Callable
from dataclasses import asdict, fields
from io import BytesIO
from urllib.parse import urlencode

from flask import Flask, Response, request, send_file

from agmr.app.export.documents import as_csv
from agmr.app.export.evidence import render, stored_document
from agmr.app.memory.files import memory_document
from agmr.app.viewer.site import View, ViewedStore, scale_of
from agmr.cache.runs import Row
from agmr.interp.errors import AgmrError, InputError
from agmr.interp.heads.published import write_head_list

_File = tuple[str, bytes]


def download_href(kind: str, **what: str) -> str:
    return f"/download/{kind}?{urlencode(what)}"


def add_downloads(server: Flask, store: ViewedStore) -> None:
    @server.get("/download/<kind>")
    def download(kind: str) -> Response:
        try:
            if kind not in _KINDS:
                raise InputError(f"there is no download of the kind {kind!r}")
            name, content = _KINDS[kind](store, request.args)
        except AgmrError as error:
            return Response(str(error), 404, mimetype="text/plain")
        return send_file(BytesIO(content), "application/octet-stream", as_attachment=True, download_name=name)


def _episode(store: ViewedStore, view: View) -> _File:
    result, format_ = store.get(view.get("id", "")), view.get("format", "json")
    content = render(result, format_, scale_of(view), store, lambda: stored_document(result, store))
    return f"agmr-{result.id}.{'md' if format_ == 'brief' else format_}", content


def _memory(store: ViewedStore, view: View) -> _File:
    memory, markdown = store.memories.get(view.get("id", ""), view.get("version")), view.get("format") == "md"
    return f"{view['id']}.{'md' if markdown else 'json'}", memory_document(memory, markdown).encode()


def _heads(store: ViewedStore, view: View) -> _File:
    if (scores := store.heads(view.get("id", ""))) is None:
        raise InputError("the store has no such heads")
    format_ = view.get("format", "retrieval-head")
    return f"heads.{'yaml' if format_ == 'qrhead-yaml' else 'json'}", write_head_list(scores, format_).encode()


def _run(store: ViewedStore, view: View) -> _File:
    run = store.run(view.get("id", ""))
    rows = [asdict(row) | {"split": scored.split} for scored in run.scored() for row in scored.rows]
    if not rows:
        raise InputError(f"the run {run.id} has scored no held-out task")
    return f"{run.id}.csv", as_csv(["split", *(field.name for field in fields(Row))], rows).encode("utf-8-sig")


_KINDS: dict[str, Callable[[ViewedStore, View], _File]] = {
    "episode": _episode,
    "memory": _memory,
    "heads": _heads,
    "run": _run,
}
