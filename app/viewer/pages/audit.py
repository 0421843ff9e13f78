"""Start an audit, read which rules were broken where, and go on from a breach to its step, measured."""

import re
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from dash import Dash, Input, Output, State, ctx, dcc, html

from agmr.app.render.grid import shorten
from agmr.app.render.labels import counted, rule_label
from agmr.app.viewer import job_bar, logs
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.widgets import (
    buttons,
    card,
    caveat,
    field,
    heading,
    muted,
    node,
    planted,
    problem,
    sender,
    with_sidebar,
)
from agmr.interp.audit.report import Audit, Breach, RuleAudit
from agmr.interp.errors import StoreError
from agmr.interp.records import digest

_STATUSES = {
    "broken": ("bad", "Measure a breach's step to see why the rule lost."),
    "kept": ("good", "These applied, and no breach was found."),
    "never applied": ("", "These were judged, and no step called for them."),
    "not judged": (
        "",
        "Nothing could judge these, so they may have been broken. A judge on an endpoint reads any rule.",
    ),
}
_JUDGES = {"check": "judged by a check", "llm": "judged by a model", "none": ""}
_SHOWN_BREACHES, _BUDGET = 100, 200_000
_TOKENS = re.compile(r"no log was sent: judging takes about ([\d,]+) tokens")


def layout(site: Site, view: View) -> Any:
    audits = {}
    for id_ in site.store.audits.ids():
        with suppress(StoreError):  # it says why when it is opened
            audits[id_] = site.store.audits.get(id_)
    shown = view.get("audit") or next(iter(audits), "new")
    body = _form(site) if shown == "new" else _report(shown, site.store.audits.get(shown))
    if not audits:
        return html.Div(body, className="narrow")
    entries = [(_title(a), _summary(a), href(page="audit", audit=id_), id_ == shown) for id_, a in audits.items()]
    return with_sidebar([("+ New audit", "", href(page="audit", audit="new"), shown == "new"), *entries], *body)


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("audit-status", "children"),
        Input("run-audit", "n_clicks"),
        Input("count-tokens", "n_clicks"),
        Input("changed", "data"),
        State("judge", "value"),
        State("budget", "value"),
        State("checks-path", "value"),
        *logs.FORM,
    )
    def start(
        _: int, __: int, ___: float, judge: list[str], budget: int | None, checks: str | None, *files: Any
    ) -> Any:
        if button := job_bar.pressed():
            counting = button == "count-tokens"  # an audit that may send nothing stops, and says what it would take
            judging = (
                {**site.endpoint, "budget": 0 if counting else budget} if site.endpoint and (counting or judge) else {}
            )
            return logs.launch(site, "audit", files, judging, checks=checks)
        job = site.launcher.latest("audit")
        if (ending := job and job.ending()) and (tokens := _TOKENS.search(ending.message)):
            return caveat(f"Nothing was sent. Judging these logs takes about {tokens[1]} tokens.")
        return job_bar.outcome(site, "audit")

    @app.callback(
        Output("breach-status", "children"), Input("breach", "data"), Input("changed", "data"), State("audit", "data")
    )
    def measure(sent: dict[str, str] | None, _: float, id_: str) -> Any:
        if not sent or ctx.triggered_id != "breach":
            return job_bar.outcome(site, "measure", source=id_)
        audit = site.store.audits.get(id_)
        # The page names a breach by its hash, so that it cannot name a file, nor a breach of a later audit.
        found = ((rule, breach) for rule in audit.rules for breach in rule.broken if _key(breach) == sent["breach"])
        if not (pair := next(found, None)):
            return problem("These logs have been audited again. Reload the page.")
        rule, breach = pair
        if breach.measured and breach.measured in site.store:
            return job_bar.go(href(episode=breach.measured, step=breach.step, segment=breach.segment, fix=1))
        where = {"episode": breach.episode or None, "step": breach.step, "segment": breach.segment or rule.id}
        return logs.measure(site, id_, [breach.log], audit.memory, where | {"wanted": breach.wanted, "rule": rule.text})


def _key(breach: Breach) -> str:
    return digest(breach.log, breach.episode, breach.step, breach.segment)


def _form(site: Site) -> list[Any]:
    name = site.endpoint.get("endpoint_model") or "your model"
    offer = f"Have {name} judge the rules that have no check, which sends the logs to"
    judge = dcc.Checklist({"on": f"{offer} {site.endpoint.get('endpoint')}"}, [], id="judge")
    checks = dcc.Input(id="checks-path", placeholder="By default, agmr-checks.yaml beside the rules", persistence=True)
    budget = buttons(
        html.Label("if that takes at most", htmlFor="budget"),
        dcc.Input(_BUDGET, id="budget", type="number", min=0),
        "tokens",
        html.Button("Count the tokens", id="count-tokens"),
    )
    alone = (
        "Checks need no model, and the logs stay on this machine. "
        "To have the other rules judged, start the viewer with --endpoint and --endpoint-model."
    )
    form = card(
        "Which rules does your agent break?",
        logs.form(site),
        html.Div(field("The path of your own checks", checks), hidden=not site.local),
        html.Div([judge, budget], hidden=not site.endpoint),
        None if site.endpoint else muted(alone),
        html.Button("Audit", id="run-audit", className="primary"),
    )
    return [form, html.Div(id="audit-status")]


def _title(audit: Audit) -> str:
    first, *others = [PurePath(path).name for path in audit.paths] or ["Logs"]
    return f"{first} and {len(others)} more" if others else first


def _summary(audit: Audit) -> str:
    unread = sum(file.unread for file in audit.skipped)
    found = f"{counted(audit.breaches, 'breach', 'breaches')} in {counted(audit.logs, 'log')}"
    return f"{found}, and {counted(unread, 'file')} unread" if unread else found


def _report(id_: str, audit: Audit) -> list[Any]:
    links = {name: download_href("audit", id=id_, format=name.lower()) for name in ("HTML", "JSON")}
    rules = ", ".join(PurePath(path).name for path in audit.memory) or "the logs' own prompts"
    groups = {status: [rule for rule in audit.rules if rule.status == status] for status in _STATUSES}
    groups["broken"].sort(key=lambda rule: -len(rule.broken))
    tiles = [
        node("div", [node("b", str(len(group)), class_=_STATUSES[status][0] if group else None), status], class_="card")
        for status, group in groups.items()
    ]
    asides = [*audit.notes, *(f"Skipped {log.file}: {log.reason}" for log in audit.skipped)]
    about = node("summary", f"{counted(len(audit.skipped), 'file')} skipped, {counted(len(audit.notes), 'note')}")
    parts = [
        node("div", tiles, class_="tiles"),
        *(_group(status, group, not groups["broken"]) for status, group in groups.items() if group),
        asides and node("details", [about, *(node("p", text, class_="muted") for text in asides)], class_="card"),
    ]
    top = heading(_title(audit), links, muted(f"{_summary(audit)} · {counted(len(audit.rules), 'rule')} of {rules}"))
    stores = [dcc.Store(id="audit", data=id_), dcc.Store(id="breach")]
    return [*stores, top, html.Div(id="breach-status"), planted("report", *parts)]


def _group(status: str, rules: list[RuleAudit], clean: bool) -> Any:
    title = [f"{status.capitalize()}: {counted(len(rules), 'rule')}", node("small", _STATUSES[status][1])]
    parts = [node("summary", title), *(_rule(rule, n == 0) for n, rule in enumerate(rules))]
    return node("details", parts, class_="card status", data_status=status, open=status == "broken" or clean)


def _rule(rule: RuleAudit, first: bool) -> Any:
    counts = (f"{len(rule.broken):,} of " if rule.broken else "") + counted(rule.applied, "step")
    line = [
        node("b", rule.id),
        node("span", shorten(rule_label(rule.text), 240)),
        rule.broken and node("progress", value=len(rule.broken), max=rule.applied),
        rule.applied and node("span", counts, class_="count"),
    ]
    where = " · ".join(filter(None, [rule.heading, PurePath(rule.source).name, _JUDGES[rule.judge]]))
    unjudged = f"There is no verdict for {counted(rule.unjudged, 'step')}. The cause"
    more = len(rule.broken) - _SHOWN_BREACHES
    body = [
        node("div", rule.text, class_="quote"),
        node("small", where, title=rule.source),
        (rule.broken or rule.blocked) and node("p", rule.summary, class_="muted"),
        *map(_breach, rule.broken[:_SHOWN_BREACHES]),
        rule.unjudged and node("p", f"{unjudged}: {', '.join(rule.causes) or 'unknown'}.", class_="muted"),
        more > 0 and node("p", f"The downloads hold {more:,} more.", class_="muted"),
    ]
    return node("details", [node("summary", line), *body], class_="audited", open=first and bool(rule.broken))


def _breach(breach: Breach) -> Any:
    place = node("small", f"{breach.episode or PurePath(breach.log).name}, step {breach.step}", title=breach.log)
    said = [node("code", breach.quote), *(text and node("p", text) for text in (breach.why, breach.cause)), place]
    onward = sender("See why", "breach", {"breach": _key(breach)}, title="Measure this step")
    return node("div", [node("div", said), onward], class_="broke")
