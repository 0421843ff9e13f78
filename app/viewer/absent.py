"""A rule that the prompt did not have can be neither tested nor edited. Say so, and offer the way on."""

from typing import Any

from dash import MATCH, Dash, Input, Output, State, html

from agmr.app.results.episode import Result
from agmr.app.viewer import job_bar, logs
from agmr.app.viewer.site import Site
from agmr.app.viewer.widgets import buttons, reporting
from agmr.app.viewer.words import Words
from agmr.interp.context.prompt import is_measured


def absence(result: Result, step: int, rule: str | None, place: str) -> Any:
    """None if the step's prompt had the rule or, with no rule named, any. `place` tells one page's notes apart."""
    words, arrivals = Words(result.episode.memory), result.utilization.arrival
    arrival = int(arrivals.min() if rule is None else arrivals[words.memory.row(rule)])
    if arrival <= step:
        return None
    what = words.of("No rule was") if rule is None else f"{words.name(rule).capitalize()} was not"
    said = f"{what} in the prompt at step {step}, so the agent could not have followed it."
    way_on = None
    if arrival < len(result.steps):
        said += f" It came in at step {arrival}: have the agent load it sooner, or choose a step from there on."
    elif _is_file_absent(result, rule):
        said += " See that your agent loads this file. To test and edit it here, put it into the log's prompt."
        insert = {"insert": place, "step": step, "rule": rule or result.segments[0].id}
        way_on = buttons(html.Button("Measure again with the file in the prompt", id=insert, className="primary"))
        way_on = html.Div([way_on, html.Div(id={**insert, "status": ""})])
    else:
        said += " It may be newer than this log. To test its wording, add it at the end in part 3, and verify that."
    return html.Div([html.P(said, className="caveat", role="status"), way_on], className="absent")


def register(app: Dash, site: Site) -> None:
    insert = {"insert": MATCH, "step": MATCH, "rule": MATCH}

    @app.callback(
        Output({**insert, "status": ""}, "children"),
        Input(insert, "n_clicks"),
        Input("changed", "data"),
        State("episode", "data"),
    )
    @reporting
    def measure(_: int, __: object, shown: dict[str, Any]) -> Any:
        if not (button := job_bar.pressed()):
            return job_bar.outcome(site, "measure", source=shown["id"], insert_memory=True)
        result = site.store.get(shown["id"])
        step = next(t for t in (button["step"], *range(len(result.steps))) if is_measured(result.steps[t]))
        return logs.measure_again(site, result, step, button["rule"], insert_memory=True)


def _is_file_absent(result: Result, rule: str | None) -> bool:
    """Only a file of which the prompt has nothing can be put there."""
    files = {segment.id: segment.source.rpartition(":")[0] for segment in result.segments}
    placed = {files[placement.segment] for placement in result.episode.placements}
    return bool(result.episode.memory_file) and files[rule or result.segments[0].id] not in placed
