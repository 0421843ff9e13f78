"""Why a step went wrong: the experiment on its rules, and the slider that steers one."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dash import Dash, Input, Output, State, dcc, html

from agmr.app.results.episode import Result
from agmr.app.viewer import job_bar
from agmr.app.viewer.absent import absence
from agmr.app.viewer.aim import Aim, rule_options
from agmr.app.viewer.findings import finding_line
from agmr.app.viewer.site import Site
from agmr.app.viewer.slider import measured, slider
from agmr.app.viewer.widgets import buttons, card, field, muted, node, planted, problem, reporting, sender, stage
from agmr.app.viewer.words import Words, times
from agmr.interp.evidence.experiments import Effect, Explanation
from agmr.interp.evidence.rates import Rate, Resampling
from agmr.interp.evidence.sweep import Sweep, sweep_key

_SHOWN_RULES = 6


def layout(result: Result) -> Any:
    words = Words(result.episode.memory)
    experiment = stage(
        2,
        "Find the cause",
        muted(words.of("The model reads this step again without each rule, to see whether one of them decides it.")),
        buttons(html.Button("Run the experiment", id="explain", className="primary")),
        html.Div(id="explain-status"),
        html.Div(id="explained"),
        id="experiment",
    )
    pick = field(
        words.of("Rule"), dcc.Dropdown(rule_options(result), id="steer-rule", placeholder="Choose one"), "wide"
    )
    steering = card(
        words.of("Steer a rule"),
        muted(words.of("Turn the model's attention to one rule down or up, and see what it does at this step.")),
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
        if (absent := absence(result, aim.step, aim.rule, "explain")) is not None:
            return absent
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
            return problem("Choose what to steer.")
        result, aim = site.store.get(shown["id"]), Aim.of(site, aimed, resamples=False)
        if (absent := absence(result, aim.step, rule, "steer")) is not None:
            return absent
        return job_bar.launch(site, "steer", aim.settings(result) | {"segment": rule})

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
    words = Words(result.episode.memory)
    findings = [finding_line(finding, words) for finding in explanation.findings]
    if explanation.resampled:
        return [*findings, *_resampled(words, explanation.resampled)]
    tested = sorted(
        (e for e in explanation.segments if _measured(e)), key=partial(_interest, explanation), reverse=True
    )
    rows = [
        _row(words, e.id, node("td", f"{e.share or 0:.0%}"), *_changes(times, e.removed, e.masked, e.boosted))
        for e in tested[:_SHOWN_RULES]
    ]
    exact = [
        node("tr", [node("td", e.id), *_changes("{:+.2f}".format, e.influence, e.removed, e.masked, e.boosted)])
        for e in tested
    ]
    legend = f"×2 means that {measured(explanation.wanted)} doubles, and ÷2 that it halves. "
    legend += words.of(
        "A rule is removed from the prompt, hidden from the action alone, or boosted with more attention. "
        "Attention is its share of what all rules got. A blank was not tested."
    )
    more = [
        node("summary", "Details"),
        _table(("Id", "Influence", "Removed", "Masked", "Boosted"), exact),
        node("p", f"Changes of the margin, in nats. It starts at {explanation.margin:+.2f}.", class_="muted"),
    ]
    return [
        explanation.summary and node("p", [node("b", words.said(explanation.summary))], id="decides"),
        *findings,
        _table((words.of("Rule"), "Attention", "Removed", "Hidden", "Boosted", ""), rows),
        node("p", legend, class_="muted"),
        explanation.proxy and node("p", explanation.proxy, class_="caveat"),
        node("details", more, class_="details"),
    ]


def _measured(effect: Effect) -> list[float]:
    return [abs(change) for change in (effect.removed, effect.masked, effect.boosted) if change is not None]


def _interest(explanation: Explanation, effect: Effect) -> tuple[bool, bool, float]:
    """The rule that decides comes first, then those that a finding names, then the strongest."""
    named = any(effect.id in (finding.rule, *finding.segments) for finding in explanation.findings)
    return effect.id == explanation.decides, named, max(_measured(effect))


def _resampled(words: Words, found: Resampling) -> list[Any]:
    def cells(change: str, rate: Rate) -> list[Any]:
        return [node("td", text) for text in (change, str(rate), "{:.0%} to {:.0%}".format(*rate.interval))]

    rows = [node("tr", [node("td", "As logged"), *cells("", found.logged), node("td")])]
    rows += [_row(words, variant.segment, *cells(variant.kind, variant.rate)) for variant in found.variants]
    legend = f"Samples from {found.model} that {words.said(found.counted, capital=False)}."
    legend += " The true rate lies in the range with 95% confidence."
    return [_table((words.of("Rule"), "Change", "Samples", "Range", ""), rows), node("p", legend, class_="muted")]


def _table(names: tuple[str, ...], rows: list[Any]) -> Any:
    return node("table", [node("tr", [node("th", name) for name in names]), *rows], class_="effects")


def _row(words: Words, id_: str, *cells: Any) -> Any:
    name = node("td", words.label(id_, 120), title=words.memory.segments[words.memory.row(id_)].text)
    onward = [sender(label, store, {"segment": id_}) for label, store in (("Steer", "to-steer"), ("Edit", "to-edit"))]
    return node("tr", [name, *cells, node("td", onward, class_="actions")])


def _changes(written: Callable[[float], str], *values: float | None) -> list[Any]:
    return [node("td") if v is None else node("td", written(v), class_="up" if v > 0 else "down") for v in values]
