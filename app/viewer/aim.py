"""What the user says went wrong: the step, the rule that applied, and the action wanted. Every job below reads it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html

from agmr.app.render.grid import shorten
from agmr.app.render.labels import rule_label, step_label
from agmr.app.results.episode import Result
from agmr.app.viewer.inspector import cell_of
from agmr.app.viewer.shown import Shown
from agmr.app.viewer.site import Site
from agmr.app.viewer.widgets import buttons, field, stage
from agmr.app.viewer.words import Words
from agmr.interp.context.actions import wanted_case
from agmr.interp.context.prompt import is_measured
from agmr.interp.errors import InputError, StoreError

_SAMPLES, _MOST_SAMPLES = 8, 200


@dataclass(frozen=True)
class Aim:
    """`resampling` holds a job's arguments for the user's endpoint, or nothing."""

    step: int
    rule: str | None
    wanted: str
    resampling: dict[str, Any]

    @classmethod
    def of(cls, site: Site, data: Mapping[str, Any], resamples: bool = True) -> Aim:
        resampling: dict[str, Any] = {}
        if resamples and site.endpoint and data.get("resample"):
            if not isinstance(samples := data.get("samples"), int) or not 1 <= samples <= _MOST_SAMPLES:
                raise InputError(f"nothing was sent: in part 1, give a number of samples from 1 to {_MOST_SAMPLES}.")
            checks = site.launcher.settings_of(data["episode"]).get("checks")  # samples are judged as the log was
            resampling = {**site.endpoint, "samples": samples, "segment": data.get("rule"), "checks": checks}
        return cls(data["step"], data.get("rule"), (data.get("wanted") or "").strip(), resampling)

    def settings(self, result: Result, needs_wanted: bool = False) -> dict[str, Any]:
        """A job's arguments. What the job would refuse is refused here, before its model loads."""
        if self.wanted:
            wanted_case(result.episode, self.step, self.wanted)
        elif needs_wanted:
            raise InputError("First say, in part 1, what the agent should have done at this step.")
        return {"episode": result.id, "step": self.step, "wanted": self.wanted or None}


def rule_options(result: Result) -> list[Any]:
    numbers = Words(result.episode.memory).numbers
    return [{"value": s.id, "label": f"{numbers[s.id]} · {shorten(rule_label(s.text), 90)}"} for s in result.segments]


def layout(site: Site, shown: Shown) -> Any:
    result = shown.result
    measured = [(t, step) for t, step in enumerate(result.steps) if is_measured(step)]
    steps: list[Any] = [{"value": t, "label": shorten(step_label(t, step), 96)} for t, step in measured]
    row, step = cell_of(result, shown.view)
    known = {"step": step if is_measured(result.steps[step]) else steps[0]["value"], "steps": _known(site, shown)}
    known |= {"episode": result.id, "rule": result.segments[row].id if "fix" in shown.view else None}
    hint = 'Text, or a call such as Bash({"command": "just test"})'
    rules = dcc.Dropdown(rule_options(result), id="wanted-rule", placeholder="Not known")
    fields = [
        field("The step that went wrong", dcc.Dropdown(steps, id="wanted-step", clearable=False)),
        field(Words(result.episode.memory).of("The rule that applied, if you know it"), rules),
        field("The agent did", dcc.Textarea(id="taken", readOnly=True, rows=3)),
        field("It should have done", dcc.Textarea(id="wanted", placeholder=hint, rows=3)),
    ]
    name = site.endpoint.get("endpoint_model") or "your model"
    offer = f"Let the experiment and Verify resample the step on {name}, which sends the log to"
    # Consent is for this log and this address only, and is never the default.
    remembered: dict[str, Any] = {"persistence": f"{result.id} {site.endpoint.get('endpoint')}"}
    resampling = buttons(
        dcc.Checklist({"on": f"{offer} {site.endpoint.get('endpoint')}"}, [], id="resample", **remembered),
        dcc.Input(_SAMPLES, id="samples", type="number", min=1, max=_MOST_SAMPLES, **remembered),
        html.Label("samples", htmlFor="samples"),
        hidden=not site.endpoint,
    )
    foot = html.Div([resampling, html.Button("Start from what it did", id="copy-taken")], className="buttons end")
    stores = [dcc.Store(id="aim"), dcc.Store(id="known", data=known)]
    return stage(1, "Say what should have happened", *stores, html.Div(fields, className="pair"), foot, id="aiming")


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
    said = [(f.step, f.rule, f.wanted) for f in result.findings] + [(b.step, b.rule, b.wanted) for b in shown.breaches]
    asked = site.launcher.settings_of(result.id)
    said.append((asked.get("step"), asked.get("segment", ""), asked.get("wanted", "")))
    with suppress(StoreError):
        said += [(explained.step, "", explained.wanted) for explained in site.store.explanations(result.id)]
    known = {t: {"taken": step.action} for t, step in enumerate(result.steps) if is_measured(step)}
    for step, rule, wanted in said:
        if step is not None and step in known:
            known[step] |= {name: value for name, value in (("rule", rule), ("wanted", wanted)) if value}
    return known
