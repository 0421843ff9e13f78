"""What an audit may use beside its checks. The form for logs and an audit's own page both offer it."""

from typing import Any

from dash import State, dcc, html

from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site
from agmr.app.viewer.widgets import buttons, caveat, muted
from agmr.interp.errors import InputError

_BUDGET, _SUSPECTS = 200_000, 20
_SUSPECTING = (
    f"Also list the {_SUSPECTS} steps that a small local model finds most suspect. It reads every step, which takes "
    "minutes for a long log, and it is a poor guide to tool calls"
)
_NO_JUDGE = (
    "Nothing leaves this machine. A language model can judge the rules that have no check, "
    "if the viewer is started with one: see “Your own model” in the viewer's manual."
)
STATES = [State(id_, "value") for id_ in ("judge", "budget", "suspecting")]
"""What a callback takes from the page, to hand to `settings`."""


def layout(site: Site) -> Any:
    name = site.endpoint.get("endpoint_model") or "your model"
    offer = f"Have {name} judge the rules that have no check, which sends the logs to {site.endpoint.get('endpoint')}"
    budget = buttons(
        html.Label("if that takes at most", htmlFor="budget"),
        dcc.Input(_BUDGET, id="budget", type="number", min=0),
        "tokens",
        html.Button("Count the tokens", id="count-tokens"),
    )
    judge = html.Div([dcc.Checklist({"on": offer}, [], id="judge"), budget], hidden=not site.endpoint)
    suspects = dcc.Checklist({"on": _SUSPECTING}, [], id="suspecting")
    return html.Div([suspects, judge, None if site.endpoint else muted(_NO_JUDGE)], className="options")


def settings(site: Site, judge: list[str], budget: float | None, suspecting: list[str]) -> dict[str, Any]:
    if site.endpoint and job_bar.pressed("count-tokens"):  # an audit that may send nothing says what it would take
        return {**site.endpoint, "budget": 0}
    suspects = {"suspects": _SUSPECTS} if suspecting else {}  # on the default model, which agmr's probe is for
    if not (site.endpoint and judge):
        return suspects
    if budget is None or budget < 0:
        raise InputError("Nothing was sent. Give the most tokens that the judge may be sent, as a number.")
    return {**site.endpoint, "budget": int(budget), **suspects}


def outcome(site: Site) -> Any:
    """What to say of an audit that has just ended with no report."""
    if (ending := job_bar.just_ended(site, "audit")) and ending.tokens:
        return caveat(f"Nothing was sent. Judging these logs takes about {ending.tokens:,} tokens.")
    return job_bar.outcome(site, "audit")
