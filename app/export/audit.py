"""An audit as JSON, and as one offline HTML page. Users' text stays text."""

import json
from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import Any

from agmr.app.setup.outputs import write_output
from agmr.app.setup.settings import PathLike
from agmr.interp.audit.report import Audit, Breach, RuleAudit
from agmr.interp.errors import InputError
from agmr.interp.secrets import masked

_STYLE = (
    "body{font:14px/1.45 system-ui,sans-serif;color:#1c2430;max-width:1100px;margin:24px auto;padding:0 16px}"
    "table{border-collapse:collapse;width:100%}td,th{border-top:1px solid #dde2e9;padding:5px 8px;text-align:left;"
    "vertical-align:top}td:first-child,td.status{white-space:nowrap}.text{white-space:pre-wrap;overflow-wrap:anywhere}"
    "code{background:#f1f3f6;padding:1px 4px}small,.not-judged,.never-applied{color:#5d6877}"
    ".broken{color:#b3361b;font-weight:600}.kept{color:#11705c}"
)


def export_audit(audit: Audit, output: PathLike) -> None:
    """Write the audit in the format of the suffix: .html or .json."""
    write_output(output, audit_document(audit, output), (*audit.paths, *audit.memory))


def audit_document(audit: Audit, name: PathLike) -> bytes:
    audit = masked(audit)
    if require_format(name) == ".json":
        return (json.dumps(audit_json(audit), indent=1, ensure_ascii=False) + "\n").encode()
    return audit_page(audit).encode()


def require_format(output: PathLike) -> str:
    if (suffix := Path(output).suffix.lower()) not in (".html", ".htm", ".json"):
        raise InputError(f"cannot tell the format of {output}: end its name in .html or .json")
    return suffix


def audit_json(audit: Audit) -> dict[str, Any]:
    return asdict(audit) | {
        "rules": [asdict(rule) | {"status": rule.status, "suspect": rule.suspect} for rule in audit.rules]
    }


def audit_page(audit: Audit) -> str:
    parts = [
        f"<h1>Audit of rules</h1><p>{escape(audit.summary)}</p>",
        *(f"<p><small>{escape(note)}</small></p>" for note in audit.notes),
        *map(_breaches, audit.worst),
        _suspects(audit),
        "<h2>Every rule</h2><table><tr><th>Rule<th>Status<th>Judge<th>Applied<th>Broken<th>Text",
        *map(_row, audit.rules),
        "</table>",
        "<h2>Skipped</h2>" * bool(audit.skipped),
        *(f"<p class=text>{escape(file.file)}: {escape(file.reason)}</p>" for file in audit.skipped),
    ]
    policy = "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    head = f"<!doctype html><html lang=en><meta charset=utf-8>{policy}<title>Audit of rules</title>"
    return "\n".join([head, f"<style>{_STYLE}</style>", *parts, ""])


def _suspects(audit: Audit) -> str:
    texts = {rule.id: f"{rule.id}: {rule.text}" for rule in audit.rules}
    rows = "".join(
        f'<tr><td>{s.score:.2f}<td class=text title="{escape(s.log)}">{escape(s.episode)}<td>{s.step}'
        f"<td class=text><code>{escape(s.quote)}</code><td class=text>{escape(texts[s.rule])}"
        for s in audit.suspects
    )
    head = "<h2>Suspects</h2><p>Steps worth reading. They are guesses, and do not count as breaches.</p>"
    return rows and f"{head}<table><tr><th>Score<th>Log<th>Step<th>Action<th>Likeliest rule{rows}</table>"


def _row(rule: RuleAudit) -> str:
    about = ". ".join((rule.source, *rule.causes))
    counts = ("", "") if rule.judge == "none" else (rule.applied, len(rule.broken))
    return (
        f'<tr><td>{escape(rule.id)}<td class="status {rule.status.replace(" ", "-")}">{rule.status}<td>{rule.judge}'
        f"<td>{counts[0]}<td>{counts[1]}<td class=text>{escape(rule.text)}<br><small>{escape(about)}</small>"
    )


def _breaches(rule: RuleAudit) -> str:
    title = f"<h2>{escape(rule.id)}: {rule.summary}</h2>"
    rows = "".join(map(_breach, rule.broken))
    table = rows and f"<table><tr><th>Step<th>Log<th>Quotation{rows}</table>"
    return f"{title}<p class=text>{escape(rule.text)}</p>{table}"


def _breach(breach: Breach) -> str:
    notes = (
        breach.why,
        breach.asked and f"Asked: {breach.asked}",
        breach.wanted and f"Wanted: {breach.wanted}",
        breach.cause and f"Proxy: {breach.cause}",
    )
    said = "".join(f"<br><small>{escape(note)}</small>" for note in notes if note)
    where = f'<td class=text title="{escape(breach.log)}">{escape(breach.episode)}'
    return f"<tr><td>{breach.step}{where}<td class=text><code>{escape(breach.quote)}</code>{said}"
