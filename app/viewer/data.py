"""What the episode page fetches as its view changes. These skip Dash, whose callbacks are too slow to follow a key."""

import re
from base64 import b64encode
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from flask import Flask, Response, jsonify, request

from agmr.app.render.grid import BREACH, PALETTE, SIGNED, Grid, shorten
from agmr.app.render.labels import action_label, rule_label
from agmr.app.viewer.inspector import inspect
from agmr.app.viewer.panes import transcript
from agmr.app.viewer.shown import Shown
from agmr.app.viewer.site import Site
from agmr.app.viewer.words import Words
from agmr.app.viewer.workbench import key, meaning, unmeasured
from agmr.interp.errors import AgmrError

_SHELL = re.compile(r"^(?:Bash|shell|exec_command|execute_bash|run_shell_command) ")  # its command says more


def add_data(server: Flask, site: Site) -> None:
    @server.get("/data/alive")
    def alive() -> Response:
        return jsonify(True)

    @server.get("/data/<any(matrix, cell, transcript):kind>")
    def data(kind: str) -> Response:
        try:
            return jsonify(_KINDS[kind](Shown.of(site.store, request.args.get("episode", ""), request.args)))
        except AgmrError as error:
            return Response(str(error), 404, mimetype="text/plain")


def _matrix(shown: Shown) -> dict[str, Any]:
    result, grid = shown.result, shown.grid
    segments, grouped = [result.segments[row] for row in shown.rows], shown.order == "file"
    numbers = Words(result.episode.memory).numbers
    rows = [
        {"id": s.id, "number": numbers[s.id], "label": shorten(rule_label(s.text), 240), "heading": s.heading * grouped}
        for s in segments
    ]
    labels = (shorten(_SHELL.sub("", action_label(result.steps[t].action)), 120) for t in shown.steps)
    columns = [
        {"step": t, "label": label, "shortened": result.steps[t].shortened}
        for t, label in zip(shown.steps, labels, strict=True)
    ]
    beside = [name for name in ("attention", "influence") if name in shown.layers]
    return {
        "rows": rows,
        "columns": columns,
        "grid": _numbers(grid) | {"marks": [asdict(mark) | {"breach": mark.colour == BREACH} for mark in grid.marks]},
        "bars": [_numbers(shown.layers[name].part(shown.rows, shown.steps)) | {"name": name} for name in beside],
        "found": shown.found,
        "failed": [t for t, step in enumerate(result.steps) if step.rejected],
        "breaches": [{"segment": breach.rule, "step": breach.step} for breach in shown.breaches],
        "key": key(shown),
        "meaning": meaning(shown),
        "percent": shown.layer == "attention" and shown.scale == "share",
        "offer": unmeasured(shown),
    }


def _numbers(grid: Grid) -> dict[str, Any]:
    values = b64encode(np.ascontiguousarray(grid.values, "<f4").tobytes()).decode()
    colours = {"palette": SIGNED if grid.signed else PALETTE, "signed": grid.signed, "power": grid.power}
    return {"values": values, "title": grid.title, "top": grid.top, **colours}


_KINDS: dict[str, Callable[[Shown], Any]] = {"matrix": _matrix, "cell": inspect, "transcript": transcript}
