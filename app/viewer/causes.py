"""Why a step went wrong: the experiment on a shortlist of rules, and the slider that steers one."""

from typing import Any

from dash import Dash, Input, Output, State, dcc, html

from agmr.app.render.grid import shorten
from agmr.app.render.labels import rule_label
from agmr.app.results.episode import Result
from agmr.app.viewer import job_bar
from agmr.app.viewer.aim import Aim, rule_options
from agmr.app.viewer.site import Site
from agmr.app.viewer.slider import margin_name, slider
from agmr.app.viewer.widgets import buttons, card, field, muted, node, planted, problem, reporting, sender, stage
from agmr.interp.evidence.experiments import Explanation
from agmr.interp.evidence.rates import Rate, Resampling
from agmr.interp.evidence.sweep import Sweep, sweep_key


def layout(result: Result) -> Any:
    experiment = stage(
        2,
        "Find the cause",
        muted("Influence picks a shortlist of rules. Each is then masked and boosted, beside rules taken at random."),
        buttons(html.Button("Run the experiment", id="explain", className="primary")),
        html.Div(id="explain-status"),
        html.Div(id="explained"),
        id="experiment",
    )
    pick = field("Rule", dcc.Dropdown(rule_options(result), id="steer-rule", placeholder="Choose a rule"), "wide")
    steering = card(
        "Steer a rule",
        muted("Turn the model's attention to one rule down or up, and see what it does at this step."),
        html.Div([pick, html.Button("Steer", id="steer")], className="toolbar"),
        html.Div(id="steer-status"),
        html.Div(id="swept"),
        id="steering",
    )
    return html.Div([experiment, steering], className="pair")


def register(app: Dash, site: Site) -> None:
    shown_at = (Input("wanted-step", "value"), Input("changed", "data"), State("episode", "data"))
    pressed_at = (Input("changed", "data"), State("aim", "data"), State("episode", "data"))

    @app.callback(Output("explain-status", "children"), Input("explain", "n_clicks"), *pressed_at)
    @reporting
    def explain(_: int, __: float, aimed: Any, shown: dict[str, Any]) -> Any:
        if not job_bar.pressed():
            return job_bar.outcome(site, "explain", episode=shown["id"])
        result, aim = site.store.get(shown["id"]), Aim.of(site, aimed)
        return job_bar.launch(site, "explain", aim.settings(result) | {"segment": aim.rule} | aim.resampling)

    @app.callback(Output("explained", "children"), *shown_at, State("wanted", "value"))
    def explained(step: int | None, _: float, shown: dict[str, Any], wanted: str | None) -> Any:
        found = [explanation for explanation in site.store.explanations(shown["id"]) if explanation.step == step]
        found.sort(key=lambda explanation: explanation.wanted == (wanted or "").strip())
        return planted("effects", *_effects(site.store.get(shown["id"]), found[-1])) if found else None

    @app.callback(
        Output("steer-status", "children"), Input("steer", "n_clicks"), *pressed_at, State("steer-rule", "value")
    )
    @reporting
    def steer(_: int, __: float, aimed: Any, shown: dict[str, Any], rule: str | None) -> Any:
        if not job_bar.pressed():
            return job_bar.outcome(site, "steer", episode=shown["id"])
        if not rule:
            return problem("Choose the rule to steer.")
        settings = Aim.of(site, aimed).settings(site.store.get(shown["id"]))
        return job_bar.launch(site, "steer", settings | {"segment": rule})

    @app.callback(Output("swept", "children"), Input("steer-rule", "value"), *shown_at)
    def swept(rule: str | None, step: int | None, _: float, shown: dict[str, Any]) -> Any:
        sweep = site.store.checkpoint(sweep_key(shown["id"], step, rule), Sweep) if rule and step is not None else None
        return planted("sweep", slider(site.store.get(shown["id"]), sweep)) if sweep else None

    app.clientside_callback(
        "(rule, sent) => dash_clientside.callback_context.triggered_id === 'to-steer' ? sent.segment : rule",
        Output("steer-rule", "value"),
        Input("wanted-rule", "value"),
        Input("to-steer", "data"),
    )


def _effects(result: Result, explanation: Explanation) -> list[Any]:
    findings = [node("p", [node("span", f.pattern, class_="chip mark"), f.explanation]) for f in explanation.findings]
    if explanation.resampled:
        return [*findings, *_resampled(result, explanation.resampled)]
    tested = [e for e in explanation.segments if e.masked is not None or e.boosted is not None]
    rows = [
        _row(result, e.id, node("td", f"{e.share or 0:.0%}"), *map(_signed, (e.influence, e.masked, e.boosted)))
        for e in sorted(tested, key=lambda e: -max(abs(e.masked or 0), abs(e.boosted or 0)))
    ]
    legend = f"Changes of {margin_name(explanation.wanted)}, in nats. It starts at {explanation.margin:+.2f}."
    return [
        *findings,
        _table(("Share", "Influence", "Masked", "Boosted"), rows),
        node("p", legend, class_="muted"),
        explanation.proxy and node("p", explanation.proxy, class_="caveat"),
    ]


def _resampled(result: Result, found: Resampling) -> list[Any]:
    def cells(change: str, rate: Rate) -> list[Any]:
        return [node("td", text) for text in (change, str(rate), "{:.0%} to {:.0%}".format(*rate.interval))]

    rows = [node("tr", [node("td", "As logged"), *cells("", found.logged), node("td")])]
    rows += [_row(result, variant.segment, *cells(variant.kind, variant.rate)) for variant in found.variants]
    legend = node("p", f"Samples from {found.model} that {found.counted}.", class_="muted")
    return [_table(("Change", "Samples", "95% interval"), rows), legend]


def _table(names: tuple[str, ...], rows: list[Any]) -> Any:
    return node("table", [node("tr", [node("th", name) for name in ("Rule", *names, "")]), *rows], class_="effects")


def _row(result: Result, id_: str, *cells: Any) -> Any:
    text = result.segments[result.episode.memory.row(id_)].text
    name = node("td", [node("b", id_), f" {shorten(rule_label(text), 120)}"], title=text)
    onward = [sender(label, store, {"segment": id_}) for label, store in (("Steer", "to-steer"), ("Edit", "to-edit"))]
    return node("tr", [name, *cells, node("td", onward, class_="actions")])


def _signed(value: float | None) -> Any:
    return node("td") if value is None else node("td", f"{value:+.2f}", class_="up" if value > 0 else "down")
