"""Upload a log, and analyse it in the background."""

import base64
import re
from typing import Any

from dash import Dash, Input, Output, State, dcc, html

from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, View, href
from agmr.app.viewer.widgets import TONES, card, chip, field, muted, problem, table
from agmr.interp.errors import AgmrError

_FORMATS = (
    "OpenAI and Anthropic messages, ShareGPT, SWE-agent, Langfuse and OpenTelemetry traces, or ReAct text. "
    "The format is detected."
)
_OPTIONS = {
    "window": "Cut old turns if a log is longer than the model's context",
    "insert_memory": "Insert the memory file if the prompt lacks it",
    "ablate": "Check each finding causally",
}


def layout(site: Site, view: View) -> Any:
    def drop(id_: str, text: str, multiple: bool) -> Any:
        label = html.Div([html.Div(text), html.B(id=f"{id_}-names")])
        return dcc.Upload(label, id=id_, multiple=multiple, className="drop")

    files = [
        field("Logs", drop("logs", "Drop files here, or click to choose", True)),
        field("Memory file (by default, the system prompt)", drop("memory-file", "Such as AGENTS.md", False)),
    ]
    form = card(
        "Analyze a log",
        muted(f"{_FORMATS} The log is replayed on {site.model}, so its attention is a proxy for your agent's."),
        html.Div(files, className="pair"),
        dcc.Checklist(_OPTIONS, [], id="upload-options"),
        html.Button("Analyze", id="analyze", className="primary"),
    )
    return html.Div([form, html.Div(id="analyzed")], className="narrow")


def register(app: Dash, site: Site) -> None:
    for id_ in ("logs", "memory-file"):
        app.clientside_callback(
            "names => [names || []].flat().join(', ')", Output(f"{id_}-names", "children"), Input(id_, "filename")
        )

    @app.callback(
        Output("analyzed", "children"),
        Input("analyze", "n_clicks"),
        Input("changed", "data"),
        *(State(id_, name) for id_ in ("logs", "memory-file") for name in ("filename", "contents")),
        State("upload-options", "value"),
    )
    def analyze(_: int, __: float, names: list[str], logs: list[str], name: str, memory: str, on: list[str]) -> Any:
        if not job_bar.pressed("analyze"):
            return _latest(site)
        if not logs:
            return problem("Choose at least one log.")
        uploads: dict[str, bytes] = {}
        saved = [_add(uploads, *file) for file in zip(names, logs, strict=True)]
        settings = {"logs": saved, "memory": _add(uploads, name, memory) if memory else None, "model": site.model}
        return job_bar.launch(site, "analyze", settings | {option: option in on for option in _OPTIONS}, uploads)


def _add(uploads: dict[str, bytes], name: str, data_url: str) -> str:
    """Keep a file under a name that is its own, and that stays inside its folder."""
    name = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])[-60:].lstrip(".") or "log"
    while name in uploads:
        name = f"_{name}"
    uploads[name] = base64.b64decode(data_url.partition(",")[2])
    return name


def _latest(site: Site) -> Any:
    job = site.launcher.latest("analyze")
    ending = job.ending() if job else None
    if not ending or not ending.made:
        return job_bar.outcome(job)
    try:
        results = [site.store.get(id_) for id_ in ending.made]
    except AgmrError as error:
        return problem(error)
    rows = [
        {
            "Episode": dcc.Link(r.episode.task.id, href=href(episode=r.id)),
            "Outcome": chip(r.episode.outcome, f"lead {TONES.get(r.episode.outcome, '')}"),
            "Finding": ", ".join(finding.pattern for finding in r.findings),
            "Notes": "; ".join(r.episode.notes),
        }
        for r in results
    ]
    return card("The last upload", table(rows))
