"""The stored memories: each one's versions, their diffs, the evidence for each, and rollback."""

from datetime import datetime
from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html, no_update

from agmr.app.render.grid import shorten
from agmr.app.render.labels import counted
from agmr.app.viewer import job_bar
from agmr.app.viewer.findings import finding_line
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.verdict_cards import changes, evidence
from agmr.app.viewer.widgets import card, chip, heading, muted, notice, planted, reporting, table, with_sidebar
from agmr.app.viewer.words import Words, capitalized
from agmr.cache.memories import LogEntry, Memories
from agmr.interp.errors import AgmrError

_ABOUT = "A memory is the text that an agent is given for a kind of task. Each edit that is kept makes a new version."


def layout(site: Site, view: View) -> Any:
    memories = site.store.memories
    if not (counts := memories.counts()):
        how = [html.Code("agmr refine"), " and ", html.Code("agmr memory import FILE")]
        return notice("No memories yet", f"{_ABOUT} ", *how, " make some.")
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
    words = Words(current)
    rows = [
        {
            "Number": words.numbers[s.id],
            "Text": [html.Div(s.text), html.Div(s.observation, className="muted")],
            "Source": s.source,
        }
        for s in current.segments
    ]
    summary = html.Summary(f"The current version: {words.count()}")
    segments = html.Details([summary, table(rows) if rows else None], open=len(log) == 1, className="card")
    versions = [_version(memories, name, entry, log) for entry in reversed(log)]
    return [heading(name, links, html.P(current.task), muted(_ABOUT)), segments, *versions]


def _version(memories: Memories, name: str, entry: LogEntry, log: list[LogEntry]) -> Any:
    parent = memories.get(name, entry.parent or entry.version)
    words, same = Words(parent), next(earlier for earlier in log if earlier.version == entry.version)
    if entry.verdict:
        reason = f"{'Undo: ' * entry.undoes}{shorten(words.edits(entry.verdict.edits), 120)}"
    else:
        reason = entry.reason if same is entry else f"Back to version {same.number}"
    title: list[Any] = [f"{entry.number}. {capitalized(reason)}"]
    if entry is log[-1]:
        title.append(chip("current", "good"))
    elif entry.version != log[-1].version:
        title.append(html.Button("Roll back to this", id={"restore": entry.number}))
    source = [" · ", dcc.Link("See the evidence", href=href(episode=entry.verdict.episode))] if entry.verdict else []
    body = [muted(html.Span(f"{datetime.fromtimestamp(entry.created):%Y-%m-%d %H:%M}", title=entry.version), *source)]
    if verdict := entry.verdict:
        if verdict.finding:
            body.append(planted(f"finding-{entry.number}", finding_line(verdict.finding, words)))
        body += evidence(verdict, words)
    if entry.parent:
        body.append(changes(parent, memories.get(name, entry.version)))
    return card(title, *body)
