"""What the user says went wrong: the step, the rule that applied, and the action wanted. Every job below reads it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html

from agmr.app.render.grid import shorten
from agmr.app.render.labels import action_label, rule_label
from agmr.app.results.episode import Result
from agmr.app.viewer.inspector import cell_of
from agmr.app.viewer.shown import Shown
from agmr.app.viewer.site import Site, endpoint_settings
from agmr.app.viewer.widgets import field, stage
from agmr.interp.context.actions import wanted_case
from agmr.interp.context.prompt import is_measured
from agmr.interp.errors import AgmrError, StoreError

_SAMPLES, _MOST_SAMPLES = 8, 200


@dataclass(frozen=True)
class Aim:
    """`resampling` holds a job's arguments for the user's endpoint, or nothing."""

    step: int
    rule: str | None
    wanted: str
    resampling: dict[str, Any]

    @classmethod
    def of(cls, site: Site, data: Mapping[str, Any]) -> Aim:
        own = endpoint_settings(site, data.get("resample"))
        samples = {"samples": min(max(int(data.get("samples") or _SAMPLES), 1), _MOST_SAMPLES)}
        if own:  # samples are judged as the audit judged the log
            job = site.launcher.maker(data["episode"])
            own |= samples | {"segment": data.get("rule"), "checks": job and job.spec().settings.get("checks")}
        return cls(data["step"], data.get("rule"), (data.get("wanted") or "").strip(), own)

    def settings(self, result: Result) -> dict[str, Any]:
        return {"episode": result.id, "step": self.step, "wanted": self.wanted or None}

    def fault(self, result: Result, needs_wanted: bool = False) -> str:
        """What a job would refuse, said before its model loads."""
        if not self.wanted:
            return "First say, in part 1, what the agent should have done at this step." * needs_wanted
        try:
            wanted_case(result.episode, self.step, self.wanted)
        except AgmrError as error:
            return str(error)
        return ""


def rule_options(result: Result) -> list[Any]:
    return [{"value": s.id, "label": f"{s.id} · {shorten(rule_label(s.text), 90)}"} for s in result.segments]


def layout(site: Site, shown: Shown) -> Any:
    result = shown.result
    steps: list[Any] = [
        {"value": t, "label": f"{t} {'✗' if s.rejected else '·'} {shorten(action_label(s.action), 90)}"}
        for t, s in enumerate(result.steps)
        if is_measured(s)
    ]
    row, step = cell_of(result, shown.view)
    known = {"step": step if is_measured(result.steps[step]) else steps[0]["value"], "steps": _known(site, shown)}
    known |= {"episode": result.id, "rule": result.segments[row].id if "fix" in shown.view else None}
    hint = 'Text, or a call such as Bash({"command": "just test"})'
    fields = [
        field("The step that went wrong", dcc.Dropdown(steps, id="wanted-step", clearable=False)),
        field(
            "The rule that applied, if you know it",
            dcc.Dropdown(rule_options(result), id="wanted-rule", placeholder="Not known"),
        ),
        field("The agent did", dcc.Textarea(id="taken", readOnly=True, rows=3)),
        field("It should have done", dcc.Textarea(id="wanted", placeholder=hint, rows=3)),
    ]
    url, model = site.endpoint.get("endpoint"), site.endpoint.get("endpoint_model")
    own = [
        dcc.Checklist(
            {"on": f"Also resample the step on {model}, which sends the log to {url}"},
            ["on"] if site.endpoint else [],
            id="resample",
        ),
        dcc.Input(_SAMPLES, id="samples", type="number", min=1, max=_MOST_SAMPLES),
        html.Label("samples", htmlFor="samples"),
    ]
    foot = [
        html.Div(own, hidden=not site.endpoint, className="buttons"),
        html.Button("Start from what it did", id="copy-taken"),
    ]
    stores = [dcc.Store(id="aim"), dcc.Store(id="known", data=known)]
    return stage(
        1,
        "Say what should have happened",
        *stores,
        html.Div(fields, className="pair"),
        html.Div(foot, className="buttons end"),
        id="aiming",
    )


def register(app: Dash, site: Site) -> None:
    controls = [(id_, "value") for id_ in ("wanted-step", "wanted-rule", "wanted")]
    app.clientside_callback(
        ClientsideFunction("agmr", "aim"),
        *(Output(*control) for control in controls),
        Output("taken", "value"),
        Output("aim", "data"),
        *(Input(*control) for control in controls),
        Input("resample", "value"),
        Input("samples", "value"),
        Input("copy-taken", "n_clicks"),
        Input("pointed", "data"),
        State("known", "data"),
        State("aim", "data"),
    )


def _known(site: Site, shown: Shown) -> dict[int, dict[str, str]]:
    """For each measured step, the action taken, and what a finding, the audit or an experiment said of it."""
    result = shown.result
    said = [(f.step, "", f.wanted) for f in result.findings] + [(b.step, b.rule, b.wanted) for b in shown.breaches]
    with suppress(StoreError):
        if job := site.launcher.maker(result.id):
            settings = job.spec().settings
            said.append((settings.get("step"), settings.get("segment", ""), settings.get("wanted", "")))
        said += [(explained.step, "", explained.wanted) for explained in site.store.explanations(result.id)]
    known = {t: {"taken": step.action} for t, step in enumerate(result.steps) if is_measured(step)}
    for step, rule, wanted in said:
        if step is not None and step in known:
            known[step] |= {name: value for name, value in (("rule", rule), ("wanted", wanted)) if value}
    return known
