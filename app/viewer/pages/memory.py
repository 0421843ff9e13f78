"""The stored memories: each one's versions, their diffs, the evidence for each, and rollback."""

from datetime import datetime
from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html, no_update

from agmr.app.render.labels import counted
from agmr.app.results.episode import finding_text
from agmr.app.viewer import job_bar
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.widgets import card, chip, diff, heading, muted, notice, reporting, table, with_sidebar
from agmr.cache.memories import LogEntry, Memories
from agmr.interp.errors import AgmrError


def layout(site: Site, view: View) -> Any:
    memories = site.store.memories
    if not (counts := memories.counts()):
        how = [html.Code("agmr refine"), " and ", html.Code("agmr memory import FILE")]
        return notice("No memories yet", *how, " make some, and so does committing an edit on an episode's page.")
    shown = view.get("memory") or max(counts, key=counts.__getitem__)
    entries = [
        (name, counted(n, "version"), href(page="memory", memory=name), name == shown) for name, n in counts.items()
    ]
    body = [dcc.Store(id="memory", data=shown), html.Div(id="rollback-status"), html.Div(id="history")]
    return with_sidebar(entries, *body)


def register(app: Dash, site: Site) -> None:
    @app.callback(Output("history", "children"), Input("memory", "data"), Input("changed", "data"))
    def show(name: str, _: float) -> Any:
        try:
            return _history(site.store.memories, name)
        except AgmrError as error:
            return notice("This memory cannot be opened", str(error))

    @app.callback(Output("rollback-status", "children"), Input({"restore": ALL}, "n_clicks"), State("memory", "data"))
    @reporting
    def restore(_: list[int | None], name: str) -> Any:
        if not (button := job_bar.pressed()):
            return no_update
        site.store.memories.rollback(name, str(button["restore"]))
        job_bar.announce_change()
        return None


def _history(memories: Memories, name: str) -> list[Any]:
    current, log = memories.get(name), memories.log(name)
    links = {label: download_href("memory", id=name, format=f) for label, f in (("JSON", "json"), ("Markdown", "md"))}
    rows = [
        {"Segment": s.id, "Text": [html.Div(s.text), html.Div(s.observation, className="muted")], "Source": s.source}
        for s in current.segments
    ]
    summary = html.Summary(f"The {len(rows)} segments of version {current.version}")
    segments = html.Details([summary, table(rows) if rows else None], open=len(log) == 1, className="card")
    versions = [_version(memories, name, entry, log[-1]) for entry in reversed(log)]
    return [heading(name, links, html.P(current.task)), segments, *versions]


def _version(memories: Memories, name: str, entry: LogEntry, last: LogEntry) -> Any:
    title: list[Any] = [f"{entry.number}. {entry.reason}"]
    if entry is last:
        title.append(chip("current", "good"))
    elif entry.version != last.version:
        title.append(html.Button("Roll back to this", id={"restore": entry.number}))
    body = [muted(f"{entry.version} · {datetime.fromtimestamp(entry.created):%Y-%m-%d %H:%M}")]
    if finding := entry.verdict and entry.verdict.finding:
        body.append(html.P([chip(finding.pattern, "mark"), finding_text(finding)]))
    if verdict := entry.verdict:
        evidence = dcc.Link("See the evidence.", href=href(episode=verdict.episode))
        body.append(html.P([chip(verdict.evidence, "lead"), f"{verdict.explanation} ", evidence]))
    if entry.parent:
        body.append(diff(memories.get(name, entry.parent), memories.get(name, entry.version)))
    return card(title, *body)
