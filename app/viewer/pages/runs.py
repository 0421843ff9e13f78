"""Runs: methods compared with intervals, and the counts of patterns."""

from collections import Counter
from contextlib import suppress
from typing import Any

from dash import dcc, html

from agmr.app.render.charts import pattern_chart, reward_chart
from agmr.app.results.scores import score_methods, score_table
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.widgets import card, chip, graph, heading, muted, notice, problem, table, with_sidebar
from agmr.cache.files import skipping
from agmr.cache.runs import Run
from agmr.interp.errors import InputError, StoreError


def layout(site: Site, view: View) -> Any:
    if not (runs := site.store.runs()):
        how = [html.Code("agmr eval"), " compares methods, and ", html.Code("agmr refine"), " repairs a memory."]
        return notice("No runs yet", *how)
    shown = next((run for run in runs if run.id == view.get("run", runs[0].id)), None)
    if shown is None:
        raise InputError(f"the store has no run {view['run']!r}")
    entries = [(run.id, _about(run), href(page="runs", run=run.id), run is shown) for run in runs]
    parts, skipped = [], list[str]()
    for part in (_heading, _methods, _patterns):
        with skipping(skipped.append):
            parts += part(shown)
    return with_sidebar(entries, *(problem(f"Skipped: {message}") for message in skipped), *parts)


def _about(run: Run) -> str:
    with suppress(StoreError):
        settings = run.spec().settings
        return f"{settings.get('env')}, {settings.get('model')}"
    return "damaged"


def _heading(run: Run) -> list[Any]:
    at = run.progress()
    finished = at is not None and at.done == at.total
    state = chip("running", "lead") if run.is_held() else None if finished else chip("stopped early", "bad")
    links = {"CSV": download_href("run", id=run.id)} if run.scored() else {}
    episodes = dcc.Link(f"{len(run.episodes())} episodes", href=href(run=run.id))
    return [heading([run.id, state], links, muted(f"{_about(run)} · ", episodes))]


def _methods(run: Run) -> list[Any]:
    scored, cards = run.scored(), []
    for split, tasks in dict.fromkeys((method.split, method.tasks) for method in scored):
        scores = score_methods([method for method in scored if (method.split, method.tasks) == (split, tasks)])
        note = muted("Held-out reward, from 0 to 100, with 95% bootstrap intervals. Gains are paired by task.")
        title = f"Methods on the {split} split, {len(tasks)} tasks"
        cards.append(card(title, graph(reward_chart(scores)), table(score_table(scores)), note))
    return cards


def _patterns(run: Run) -> list[Any]:
    tasks, cards = [task for task in run.tasks() if task.patterns], []
    for method in sorted({task.method for task in tasks}):
        refined = [task for task in tasks if task.method == method]
        trials = [run.trial(id_) for task in refined for id_ in task.trials]
        found = Counter(pattern for task in refined for pattern in task.patterns)
        repaired = Counter[str](trial.finding.pattern for trial in trials if trial.accepted and trial.finding)
        tally = muted(f"Edits: {repaired.total()} committed and {len(trials) - repaired.total()} rolled back.")
        cards.append(card(f"Patterns that {method} found in training", graph(pattern_chart(found, repaired)), tally))
    return cards or [card("Patterns", html.P("This run has refined no task with a finding."))]
