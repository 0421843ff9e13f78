"""Upload a log, and analyse it in the background."""

from typing import Any

from dash import Dash, Input, Output, State, dcc, html

from agmr.app.viewer import job_bar, logs
from agmr.app.viewer.site import Site, View, href
from agmr.app.viewer.widgets import TONES, card, chip, muted, reporting, table

_FORMATS = "Claude Code and Codex sessions, OpenAI and Anthropic messages, traces and more. The format is detected."
_OPTIONS = {
    "window": "Cut old turns if a log is longer than the model's context",
    "insert_memory": "Insert the memory file if the prompt lacks it",
    "ablate": "Check each finding causally",
}


def layout(site: Site, view: View) -> Any:
    form = card(
        "Analyze a log",
        muted(f"{_FORMATS} The log is replayed on {site.model}, so its attention is a proxy for your agent's."),
        logs.form(site),
        dcc.Checklist(_OPTIONS, [], id="upload-options"),
        html.Button("Analyze", id="analyze", className="primary"),
    )
    return html.Div([form, html.Div(id="analyzed")], className="narrow")


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("analyzed", "children"),
        Input("analyze", "n_clicks"),
        Input("changed", "data"),
        State("upload-options", "value"),
        *logs.FORM,
    )
    def analyze(_: int, __: float, on: list[str], *files: Any) -> Any:
        if not job_bar.pressed("analyze"):
            return _latest(site)
        options = {option: option in on for option in _OPTIONS}
        return logs.launch(site, "analyze", files, {"model": site.model} | options)


@reporting
def _latest(site: Site) -> Any:
    job = site.launcher.latest("analyze")
    ending = job.ending() if job else None
    if not ending or not ending.made:
        return job_bar.outcome(site, "analyze")
    rows = [
        {
            "Episode": dcc.Link(r.episode.task.id, href=href(episode=r.id)),
            "Outcome": chip(r.episode.outcome, f"lead {TONES.get(r.episode.outcome, '')}"),
            "Finding": ", ".join(finding.pattern for finding in r.findings),
            "Notes": "; ".join(r.episode.notes),
        }
        for r in map(site.store.get, ending.made)
    ]
    return card("The last upload", table(rows))
