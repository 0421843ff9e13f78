"""The store's audits, and what the user does with one: dismiss, correct a check, audit again, or go on to a step."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any

from dash import Dash, Input, Output, State, ctx, dcc, html, no_update, set_props
from flask import Flask, Response, jsonify, request

from agmr.app.render.labels import counted
from agmr.app.viewer import audit_options, job_bar, logs
from agmr.app.viewer.audit_report import Report
from agmr.app.viewer.messages import for_browser
from agmr.app.viewer.pages import upload
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.widgets import buttons, heading, muted, node, planted, problem, reporting, with_sidebar
from agmr.cache.jobs import JOB
from agmr.interp.audit.report import JUDGE_FAILED, Audit
from agmr.interp.audit.rulings import Ruling
from agmr.interp.errors import AgmrError, StoreError


def layout(site: Site, view: View) -> Any:
    shown = view.get("audit") or next(iter(site.store.audits.ids()), "new")
    if shown == "new":
        return upload.layout(site, view)
    stores = [dcc.Store(id="audit", data=shown), dcc.Store(id="triage")]
    report, (time, audit) = Report.of(site, shown), site.store.audits.dated(shown)
    links = {name: download_href("audit", id=shown, format=name.lower()) for name in ("HTML", "JSON")}
    rules = ", ".join(PurePath(path).name for path in audit.memory) or "the logs' own prompts"
    about = [html.Span(_summary(audit), id="tally"), f" · {counted(len(audit.rules), 'rule')} of {rules}"]
    delete = dcc.ConfirmDialogProvider(html.Button("Delete"), id="delete-audit", message="Delete this audit?")
    options = html.Details([html.Summary("Options"), audit_options.layout(site)], className="muted")
    body = [
        heading(_title(audit), links, muted(*about), muted(f"{_date(time)} · {_project(audit)}")),
        buttons(html.Button("Audit again", id="audit-again"), delete, options, id="audit-actions"),
        *(problem(note) for note in audit.notes if note.startswith(JUDGE_FAILED)),
        html.Div(id="breach-status"),
        planted("report", *report.nodes()),
    ]
    return html.Div([*stores, with_sidebar(_entries(site, shown), *body)], key=f"{shown} {time}")


def register(app: Dash, site: Site) -> None:
    server: Flask = app.server

    @server.get("/audit/<any(context, check):part>")
    def fold(part: str) -> Response:
        try:
            report, key = Report.of(site, request.args.get("audit", "")), request.args.get("key", "")
            return jsonify(report.context(key) if part == "context" else report.check_form(key))
        except AgmrError as error:
            return jsonify([node("p", f"This cannot be shown: {for_browser(str(error))}", class_="problem")])

    @app.callback(
        Output("breach-status", "children"),
        Input("triage", "data"),
        Input("audit-again", "n_clicks"),
        Input("count-tokens", "n_clicks"),
        Input("delete-audit", "submit_n_clicks"),
        Input("changed", "data"),
        State("audit", "data"),
        *audit_options.STATES,
    )
    @reporting
    def act(sent: dict[str, str] | None, _: int, __: int, delete: int, ___: object, id_: str, *options: Any) -> Any:
        if delete and ctx.triggered_id == "delete-audit":
            site.store.audits.delete(id_)
            return job_bar.go(href(page="audit"))
        if job_bar.pressed():
            return _again(Report.of(site, id_), audit_options.settings(site, *options))
        if not sent or ctx.triggered_id != "triage":
            return audit_options.outcome(site) or job_bar.outcome(site, "measure", source=id_)
        report = Report.of(site, id_)
        if sent["do"] == "save":
            settings, checks = audit_options.settings(site, *options), report.checks(sent["rule"])
            checks.save(sent["text"])
            return _again(report, settings | ({"checks": str(checks.path)} if checks.in_store else {}))
        return _see_why(report, sent["key"]) if sent["do"] == "why" else _dismiss(report, sent["key"], sent["do"])


def _again(report: Report, settings: dict[str, Any]) -> Any:
    files = {"logs": list(report.audit.paths)} | report.home[1]
    if not report.audit.paths:
        return problem("This audit was made from messages in Python, so it has no file to read again.")
    return job_bar.launch(report.site, "audit", files | dict.fromkeys(report.audit.found) | settings)


def _dismiss(report: Report, key: str, action: str) -> Any:
    audits, (_, breach) = report.site.store.audits, report.named(key)
    audits.dismiss(key, breach) if action == "dismiss" else audits.restore(key)
    report = Report.of(report.site, report.id)
    set_props({"tree": "report"}, {"data": {"id": "report", "nodes": list(filter(None, report.nodes()))}})
    set_props("tally", {"children": _summary(report.audit)})
    return no_update


def _see_why(report: Report, key: str) -> Any:
    """The step's episode gets the audit's breaches, since a judge that found some is not asked again."""
    site, (rule, at) = report.site, report.named(key)
    if at.measured and at.measured in site.store:
        return job_bar.go(href(episode=at.measured, step=at.step, segment=at.segment, fix=1))
    breaches = [
        Ruling(b.segment or broken.id, b.step, True, b.quote, b.why, b.wanted)
        for broken in report.audit.rules
        for b in broken.broken
        if (b.log, b.episode) == (at.log, at.episode)
    ]
    where = {"episode": at.episode or None, "step": at.step, "segment": at.segment or rule.id}
    where |= {"wanted": at.wanted, "rule": rule.text}
    return logs.measure(site, report.id, [at.log], report.home[1], sorted(breaches, key=lambda b: b.step), where)


def _entries(site: Site, shown: str) -> list[tuple[str, str, str, bool]]:
    entries = []
    for id_ in site.store.audits.ids():
        with suppress(StoreError):  # it says why when it is opened
            time, audit = site.store.audits.dated(id_)
            extras = f", with {' and '.join(audit.extras)}" * bool(audit.extras)
            about = f"{_date(time)}{extras}\n{_project(audit)}"
            entries.append((_title(audit), about, href(page="audit", audit=id_), id_ == shown))
    return [("+ New audit", "", href(page="upload"), False), *entries]


def _title(audit: Audit) -> str:
    first, *others = [PurePath(path).name for path in audit.paths] or ["Logs"]
    return f"{first} and {len(others)} more" if others else first or "Logs"


def _date(time: float) -> str:
    return datetime.fromtimestamp(time).isoformat(" ", "minutes")


def _project(audit: Audit) -> str:
    """The folder of the rules, or else of the logs."""
    folder = Path(audit.folder, next(iter((*audit.memory, *audit.paths)), "_")).parent
    return "Uploaded" if folder.match(f"{JOB}*/uploads") else os.path.normpath(folder)


def _summary(audit: Audit) -> str:
    unread = sum(file.unread for file in audit.skipped)
    found = f"{counted(audit.breaches, 'breach', 'breaches')} in {counted(audit.logs, 'log')}"
    return f"{found}, and {counted(unread, 'file')} unread" if unread else found
