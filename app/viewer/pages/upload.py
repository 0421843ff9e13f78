"""The one form that takes logs, to audit them or to measure the attention in them."""

from typing import Any

from dash import Dash, Input, Output, State, dcc, html

from agmr.app.render.labels import counted
from agmr.app.viewer import audit_options, job_bar, logs
from agmr.app.viewer.site import Site, View, href, typed_path
from agmr.app.viewer.widgets import card, field, muted, reporting, table

_FORMATS = "Claude Code and Codex sessions, OpenAI and Anthropic messages, traces and more. The format is detected."
_AUDIT = (
    "Start here. An audit lists each step that broke a rule. It uses checks, such as “never runs git push -f”, "
    "which need no model. From any breach you can go on to see why."
)
_OPTIONS = {
    "insert_memory": "Add the rule files to the prompt if a log lacks them",
    "ablate": "Test each finding by hiding its rule",
}


def layout(site: Site, view: View) -> Any:
    checks = dcc.Input(id="checks-path", placeholder="By default, agmr-checks.yaml beside the rules")
    audit = card(
        "Which rules were broken?",
        html.P(_AUDIT),
        audit_options.layout(site),
        html.Details([html.Summary("Your own checks"), field("Their file's path", checks)], hidden=not site.local),
        html.Button("Audit", id="run-audit", className="primary"),
        html.Div(id="audit-status"),
    )
    measure = card(
        "Which rules were read?",
        html.P(
            f"An open model, {site.model}, reads each log in your agent's place. You see how much attention it gave "
            "each rule at each step. A long log takes minutes."
        ),
        dcc.Checklist(_OPTIONS, [], id="upload-options"),
        html.Button("Measure attention", id="analyze"),
        html.Div(id="analyzed"),
    )
    files = card("Add logs", muted(_FORMATS), logs.form(site))
    return html.Div([files, html.Div([audit, measure], className="pair")], className="narrow")


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("audit-status", "children"),
        Input("run-audit", "n_clicks"),
        Input("count-tokens", "n_clicks"),
        Input("changed", "data"),
        State("checks-path", "value"),
        *audit_options.STATES,
        *logs.FORM,
    )
    @reporting
    def audit(_: int, __: int, ___: object, checks: str | None, *values: Any) -> Any:
        if not job_bar.pressed():
            return audit_options.outcome(site)
        options, files = values[: -len(logs.FORM)], values[-len(logs.FORM) :]
        settings = audit_options.settings(site, *options) | {"checks": typed_path(site, checks)}
        return logs.launch(site, "audit", files, settings)

    @app.callback(
        Output("analyzed", "children"),
        Input("analyze", "n_clicks"),
        Input("changed", "data"),
        State("upload-options", "value"),
        State("checks-path", "value"),
        *logs.FORM,
    )
    @reporting
    def analyze(_: int, __: object, on: list[str], checks: str | None, *files: Any) -> Any:
        if job_bar.pressed():
            options = {option: option in on for option in _OPTIONS} | {"checks": typed_path(site, checks)}
            return logs.launch(site, "analyze", files, {"model": site.model} | options)
        if not (ending := job_bar.just_ended(site, "analyze")) or not ending.made:
            return job_bar.outcome(site, "analyze")
        links = (dcc.Link(r.episode.task.id, href=href(episode=r.id)) for r in map(site.store.get, ending.made))
        return table([{f"{counted(len(ending.made), 'episode')} measured": link} for link in links])
