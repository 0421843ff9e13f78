"""One refinement as a story: the episode's C, the refiner's reasoning, the edit, and the re-run's C."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dash import dcc, html

from agmr.app.render.figures import heatmap
from agmr.app.render.grid import paired_grids
from agmr.app.render.labels import counted
from agmr.app.results.episode import Result
from agmr.app.viewer.site import Site, href
from agmr.app.viewer.widgets import TONES, chip, graph, muted, reporting
from agmr.app.viewer.words import EDIT_KINDS, PATTERNS, Words
from agmr.interp.context.edits import align, apply_edits
from agmr.interp.records import Verdict

_SLANTED, _COLUMN = 14, 13  # the most columns whose labels fit at a slant, and the fewest pixels for one
_KEY = (
    "Each matrix is the paper's C. A row is a {rule}, and a column is a step of the episode. The darker a cell, the "
    "more of the attention to memory went to that row at that step. Both have the same "
    "scale. Orange outlines the finding, and ✗ marks a refused action."
)


def told_trial(trials: Sequence[Verdict]) -> Verdict:
    """Of a task's tries, the one that was kept, or else the last."""
    return next((trial for trial in trials if trial.accepted), trials[-1])


@reporting
def story(site: Site, trials: Sequence[Verdict]) -> Any:
    trial = told_trial(trials)
    before, after = site.store.get(trial.episode), site.store.get(trial.rerun)
    words, task = Words(before.episode.memory), before.episode.task
    fate = chip("kept", "good") if trial.accepted else chip("rolled back", "bad")
    others = [dcc.Link(f"{t.after or 0:.0%} ", href=href(episode=t.rerun)) for t in trials if t is not trial]
    first, again = _matrices(before, after, trial)
    parts = [
        _part(1, ["The episode ", *_result(before)], first),
        _part(2, ["The refiner's reasoning"], *_reasoning(trial, words)),
        _part(3, ["The edit", fate], *_edit(before, trial, words)),
        _part(4, ["The re-run ", *_result(after)], again),
    ]
    rest = muted(f"{counted(len(others), 'other edit')} did not pass. Rewards: ", *others) if others else None
    key = muted(_KEY.format(rule=words.of("rule")))
    body = [html.H2(task.description or task.id, title=task.id), html.Div(parts, className="told"), key, rest]
    return html.Section(body, className="card", id="story")


def _part(number: int, title: list[Any], *body: Any) -> Any:
    return html.Div([html.H3([html.Span(str(number), className="number"), *title]), *body])


def _result(result: Result) -> list[Any]:
    episode = result.episode
    outcome = chip(f"{episode.outcome}, reward {episode.reward or 0:.0%}", TONES.get(episode.outcome, ""))
    return [outcome, dcc.Link("Open", href=href(episode=result.id, scale="share"))]


def _reasoning(trial: Verdict, words: Words) -> list[Any]:
    if not (finding := trial.finding):
        return [muted("This method gives none.")]
    meaning = html.P([chip(finding.pattern, "mark"), words.of(PATTERNS[finding.pattern])])
    wanted = f" The step called for “{finding.wanted}”." if finding.wanted not in finding.explanation else ""
    return [html.P(words.said(finding.explanation) + wanted), meaning]


def _edit(before: Result, trial: Verdict, words: Words) -> list[Any]:
    memory, lines = before.episode.memory, []
    for change in (c for c in align(memory, apply_edits(memory, trial.edits)) if c.kind != "same"):
        for tone, sign, segment in (("removed", "−", change.before), ("added", "+", change.after)):
            if segment:  # an observation is shown only where the edit changed it
                differs = change.before and change.after and change.before.observation != change.after.observation
                text = f"{segment.text}\n{segment.observation}".strip() if differs else segment.text
                gutter = html.Span(f"{sign} {words.numbers.get(change.id, 'new')}", className="gutter")
                lines.append(html.Div([gutter, html.Span(text)], className=tone))
    kinds = dict.fromkeys(": ".join(EDIT_KINDS[edit.kind]) for edit in trial.edits)
    said = f"{'. '.join(kinds)}. {words.said(trial.explanation)}".lstrip(". ")
    return [html.Div(lines, className="diff") if lines else None, muted(said)]


def _matrices(before: Result, after: Result, trial: Verdict) -> list[Any]:
    """Methods share episodes, so the finding is the trial's. The re-run may have one of its own, for a later try."""
    marked = replace(before, findings=(trial.finding,) if trial.finding else ())
    grids = paired_grids(marked, replace(after, findings=()), "share")
    numbers = Words(before.episode.memory).numbers | Words(after.episode.memory).numbers
    top, figures = max(grid.top for grid in grids), []
    for grid in grids:
        rows = tuple(numbers[id_] + row.removeprefix(id_) for id_, row in zip(grid.ids, grid.rows, strict=True))
        figure = heatmap(replace(grid, rows=rows, title="share"), top, 32)
        figure.update_traces(colorbar={"len": 0.9, "tickformat": ".0%", "nticks": 4})
        figure.update_xaxes(tickangle=-45 if len(grid.columns) <= _SLANTED else -90)
        width = {"minWidth": figure.layout.margin.l + _COLUMN * len(grid.columns)}
        drawn = html.Div(html.Div(graph(figure), style=width), className="scrolling")
        figures.append(muted("Its attention was not measured.") if np.isnan(grid.values).all() else drawn)
    return figures
