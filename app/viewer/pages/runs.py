"""Runs of the loop: each refinement as a story, methods compared with intervals, and the counts of patterns."""

from collections import Counter
from contextlib import suppress
from typing import Any

from dash import Dash, Input, Output, State, dcc, html, no_update

from agmr.app.render.charts import pattern_chart, reward_chart
from agmr.app.render.labels import counted
from agmr.app.results.scores import score_methods, score_table
from agmr.app.viewer import welcome
from agmr.app.viewer.site import Site, View, download_href, href
from agmr.app.viewer.story import story, told_trial
from agmr.app.viewer.widgets import card, chip, graph, heading, muted, notice, problem, table, with_sidebar
from agmr.app.viewer.words import PATTERNS
from agmr.cache.files import skipping
from agmr.cache.runs import Finished, Run
from agmr.interp.errors import InputError, StoreError

_COLUMNS = (
    "Each method built its memory on training tasks, and then played n other tasks. Reward is from 0 to 100, and "
    "success is the percentage that reached 100. Brackets are 95% intervals, and a gain is paired by task: if its "
    "interval holds 0, it may be chance. Memory tokens is the size of the memory in the prompt, and re-runs are the "
    "episodes spent on testing edits."
)
_METHODS = {
    "none": "has no memory",
    "traj": "keeps past episodes unedited",
    "agmr": "edits them by attention",
    "awm": "distils workflows from them",
    "dc": "keeps a cheatsheet",
    "reflexion": "adds a note after a failure",
    "text-only": "is agmr without attention",
    "shuffled": "is agmr with its attention shuffled",
    "retry": "plays again with no edit",
}


def layout(site: Site, view: View) -> Any:
    return [dcc.Store(id="run-view", data=dict(view)), dcc.Store(id="run-stamp"), html.Div(id="run")]


def register(app: Dash, site: Site) -> None:
    @app.callback(
        Output("run", "children"),
        Output("run-stamp", "data"),
        Input("run-view", "data"),
        Input("poll", "n_intervals"),
        State("run-stamp", "data"),
    )
    def refresh(view: View, _: int, drawn: list[Any] | None) -> Any:
        runs = site.store.runs()
        states = [f"{run.id} {run.is_held()} {len(list(run.folder.glob('tasks/*.json')))}" for run in runs]
        stamp = [view, states, len(list(site.store.path.glob("runs/*/scores/*.json")))]
        return no_update if stamp == drawn else (_page(site, runs, view), stamp)


def _page(site: Site, runs: list[Run], view: View) -> Any:
    if not runs:
        return [notice("No runs yet", "A run of the loop appears here as it goes."), welcome.loop_card()]
    if not (shown := next((run for run in runs if run.id == view.get("run", runs[0].id)), None)):
        return problem(InputError(f"the store has no run {view['run']!r}"))
    parts, stories, skipped = [], [], list[str]()
    with skipping(skipped.append):
        parts += _heading(shown)
    with skipping(skipped.append):
        parts += [] if "story" in view else _methods(shown)
    with skipping(skipped.append):
        tasks = sorted(shown.tasks(), key=lambda task: (task.method != "agmr", task.method, task.task))
        told = {task.trials[0]: (task, list(map(shown.trial, task.trials))) for task in tasks if task.trials}
        told = {id_: pair for id_, pair in told.items() if (trial := told_trial(pair[1])).rerun and trial.edits}
        mended = (id_ for id_, (task, trials) in told.items() if task.reward < 1 and told_trial(trials).accepted)
        chosen = view["story"] if view.get("story") in told else next(mended, next(iter(told), ""))
        for id_, (task, trials) in told.items():
            trial, method = told_trial(trials), f"{task.method}: " * (tasks[0].method != tasks[-1].method)
            about = f"{method}{', '.join(task.patterns[:1])}, {'kept' if trial.accepted else 'rolled back'}".lstrip(
                ", "
            )
            stories.append((f"↳ {task.task}", about, href(page="runs", run=shown.id, story=id_), id_ == chosen))
        parts += [story(site, told[chosen][1])] if told else []
        parts += _patterns(shown, tasks)
    entries = []
    for run in runs:
        entries += [(run.id, _about(run), href(page="runs", run=run.id), run is shown), *stories * (run is shown)]
    return with_sidebar(entries, *(problem(f"Skipped: {message}") for message in skipped), *parts)


def _about(run: Run) -> str:
    with suppress(StoreError):
        settings = run.spec().settings
        return f"{settings.get('env')}, {settings.get('model')}"
    return "damaged"


def _heading(run: Run) -> list[Any]:
    at = run.progress()
    finished = at is not None and at.done == at.total
    state = chip("running") if run.is_held() else None if finished else chip("stopped early", "bad")
    links = {"CSV": download_href("run", id=run.id)} if run.scored() else {}
    episodes = dcc.Link("its episodes", href=href(run=run.id))
    return [heading([run.id, state], links, muted(f"{_about(run)} · ", episodes))]


def _methods(run: Run) -> list[Any]:
    scored, cards = run.scored(), []
    for split, tasks in dict.fromkeys((method.split, method.tasks) for method in scored):
        scores = score_methods([method for method in scored if (method.split, method.tasks) == (split, tasks)])
        known = "; ".join(f"{name} {_METHODS[name]}" for name in scores if name in _METHODS)
        title = f"Methods on {counted(len(tasks), f'{split} task')}"
        notes = [muted(f"{known}.") if known else None, muted(_COLUMNS)]
        cards.append(card(title, graph(reward_chart(scores)), table(score_table(scores)), *notes))
    return cards


def _patterns(run: Run, finished: list[Finished]) -> list[Any]:
    tasks, cards = [task for task in finished if task.patterns], []
    for method in dict.fromkeys(task.method for task in tasks):
        refined = [task for task in tasks if task.method == method]
        trials = [run.trial(id_) for task in refined for id_ in task.trials]
        found = Counter(pattern for task in refined for pattern in task.patterns)
        repaired = Counter[str](trial.finding.pattern for trial in trials if trial.accepted and trial.finding)
        tally = muted(f"Edits: {repaired.total()} kept and {len(trials) - repaired.total()} rolled back.")
        meanings = [muted(html.B(name), f": {meaning}") for name, meaning in PATTERNS.items() if name in found]
        chart = graph(pattern_chart(found, repaired))
        cards.append(card(f"What {method} found in its training tasks", chart, tally, html.Div(meanings)))
    return cards or [card("No refinement", html.P("No task of this run has had a finding, so nothing was edited."))]
