"""What the first screen says: what agmr does, and the two ways in."""

from typing import Any

from dash import Dash, Input, Output, dcc, html

from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, href
from agmr.app.viewer.widgets import buttons, card

_PURPOSE = "agmr shows which parts of its memory an LLM agent used, and repairs the memory from that evidence."
_LOOP = (
    "A small model plays five tasks, each with a flawed memory. agmr reads its attention to find the flaw, edits the "
    "memory, and keeps the edit if the task then succeeds. It takes some minutes, and first downloads the model."
)
_LOGS = (
    "Give it your agent's logs and its rules, such as AGENTS.md. It lists the steps that broke a rule, with no model "
    "and no key. Then see why the rule lost, test a better wording, and apply it to your file."
)


def banner() -> Any:
    """Above a list of episodes."""
    ways = [
        dcc.Link("See the loop repair a memory", href=href(page="runs"), className="button"),
        dcc.Link("Start from your logs", href=href(page="upload"), className="button"),
    ]
    return buttons(html.P(_PURPOSE), *ways, id="purpose")


def first_screen(site: Site) -> Any:
    """In the place of an empty list."""
    ways = [dcc.Link("Start from your logs", href=href(page="upload"), className="button primary")]
    if site.store.audits.ids():
        ways.append(dcc.Link("Open your latest audit", href=href(page="audit"), className="button"))
    logs = card("Find the rules that your agent breaks", html.P(_LOGS), buttons(*ways))
    empty = html.P("No episodes yet. An episode is an agent's try at a task; each appears here once it is measured.")
    return html.Div([html.H1(_PURPOSE), html.Div([loop_card(), logs], className="pair"), empty], className="welcome")


def loop_card() -> Any:
    start = buttons(html.Button("Run the demo", id="demo", className="primary"))
    return card("Watch the loop repair a memory", html.P(_LOOP), start, html.Div(id="demo-status"), id="loop")


def register(app: Dash, site: Site) -> None:
    @app.callback(Output("demo-status", "children"), Input("demo", "n_clicks"))
    def start(_: int) -> Any:
        if not job_bar.pressed():
            return None
        if not (refusal := job_bar.launch(site, "demo", {"model": site.model})):
            job_bar.go(href(page="runs"))
        return refusal
