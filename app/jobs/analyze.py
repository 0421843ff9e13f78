"""Measure C on users' logs, by replaying them on an open model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from agmr.app.jobs.estimate import loads, opening, require_measurable
from agmr.app.jobs.read_logs import Logs, OnSkip, named_paths, read_logs, warn_skipped
from agmr.app.jobs.speed import Shape, keep_speed
from agmr.app.memory.decisions import track
from agmr.app.memory.sources import copy_files
from agmr.app.results.breaches import with_findings
from agmr.app.results.changes import changes_since
from agmr.app.results.episode import Result
from agmr.app.runtime.ablations import fill_ablation
from agmr.app.runtime.head_choice import check_query, named_heads, pick_heads
from agmr.app.setup.judges import Judges
from agmr.app.setup.models import as_model
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.audit.panel import Panel
from agmr.interp.context.fit import BUDGET, Extent
from agmr.interp.context.prompt import Prompt, episode_prompts, is_measured
from agmr.interp.context.shorten import measured_steps
from agmr.interp.context.steps import arrivals, as_logged, with_steps
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError, map_past_waits
from agmr.interp.evidence.utilization import measure
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Episode, Head, ModelInfo, Query, digest
from agmr.interp.repair.rules import RuleReflector
from agmr.interp.ticks import moving

T = TypeVar("T")
_WORTH_TIMING = 500  # tokens
_MANY_DROPPED = 100_000


def analyze(
    path_or_messages: Logs,
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    memory: PathLike | Sequence[PathLike] | None = None,
    heads: str | Sequence[Head] | None = None,
    query: Query = "action",
    insert_memory: bool = False,
    memory_messages: Sequence[int] = (),
    memory_tools: Sequence[str] = (),
    step: int | None = None,
    segment: str | None = None,
    steps: str | Sequence[int] | None = None,
    whole: bool = False,
    window: bool | int = False,
    budget: int = BUDGET,
    ablate: bool = False,
    episode: str | None = None,
    checks: PathLike | None = None,
    endpoint: str | Endpoint | None = None,
    endpoint_model: str | None = None,
    endpoint_options: Mapping[str, Any] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
    skipped: OnSkip = warn_skipped,
) -> list[Result]:
    """One result for each episode in the logs. `read_logs` explains the inputs and the choice of memory.

    There is a finding for each breach that the judges find: `audit` explains `checks` and `endpoint`. `step` and
    `segment` name one more, or the one to put first. `ablate` checks each finding's segments causally. With a `store`,
    each episode is kept as it finishes, and a step that is already there is not measured again. `skipped(file, reason)`
    is told of whatever in a folder cannot be measured.

    A step is read whole if it fits the model, and shortened if not. A long log has as many steps measured as `budget`
    tokens of turns allow, or the `steps` named, as numbers or as a text such as `3,10-20,failed`; the others are NaN
    in C. `whole` measures every step and shortens none. `window` does so too, but cuts old turns to fit the model's
    context or that many tokens.
    """
    measuring = Measuring(model, Extent(steps, step, whole, window, budget), segment, named_heads(heads), query, ablate)
    check_query(query)
    episodes = read_logs(
        path_or_messages, memory=memory, insert_memory=insert_memory, memory_messages=memory_messages,
        memory_tools=memory_tools, episode=episode, skipped=skipped,
    )  # fmt: skip
    opened = None if store is None else as_store(store)
    on_skip = skipped if any(map(os.path.isdir, named_paths(path_or_messages))) else None
    episodes = _each(measuring.checked, episodes, on_skip)
    judges = Judges.named(checks, endpoint, endpoint_model, endpoint_options, opened)
    panel = judges.panel([rule for log in episodes for rule in log.memory.segments])
    if judges.endpoint:
        judges.endpoint.announce(sum(map(panel.tokens, episodes)))
        progress(0, 0, "Judging the rules")
    return measure_logs(episodes, measuring, panel, opened, progress, on_skip)


@dataclass(frozen=True)
class Measuring:
    """How to measure logs. `segment` is the user's word on the rule that was broken."""

    model: PathLike | Model
    extent: Extent
    segment: str | None = None
    heads: str | Sequence[Head] | None = None
    query: Query = "action"
    ablate: bool = False

    def checked(self, episode: Episode) -> Episode:
        """Refuse what can be told to be wrong before a model loads."""
        require_measurable(episode)
        RuleReflector(self.extent.step, self.segment).check(episode)
        self.extent.chosen(episode)
        return episode


def measure_logs(
    episodes: Sequence[Episode],
    how: Measuring,
    panel: Panel,
    store: Store | None,
    progress: OnProgress,
    skipped: OnSkip | None = None,
) -> list[Result]:
    """Logs are judged whole, and then some or all of their steps are read."""

    def fitted(episode: Episode) -> tuple[Episode, RuleReflector]:
        progress(0, 0, f"Choosing the steps of {episode.task.id}")
        reflector = judged[id(episode)]
        episode = how.extent.fitted(model.tokenizer, episode, model.info.context, reflector.telling_steps(episode))
        episode_prompts(model, episode)  # refuse any that is too long before the first is measured
        return episode, reflector

    def unread(n: int) -> list[Prompt]:
        had = measured_steps(store.get(ids[n]).episode) if store and ids[n] in store else ()
        return [prompt for t, prompt in enumerate(episode_prompts(model, ready[n][0])) if t not in had]

    copies, listed = (copy_files(episodes, store), store.episodes()) if store else (None, ())
    breaches = zip(episodes, map_past_waits(panel.breaches, episodes), strict=True)
    judged = {id(log): RuleReflector(how.extent.step, how.segment, found) for log, found in breaches}
    progress(0, 0, "Loading the model")
    start, model = perf_counter(), as_model(how.model)
    loading, ready = perf_counter() - start, _each(fitted, episodes, skipped)
    heads, results = pick_heads(model, how.heads, how.query, store, progress), {}
    ids = [steps_key(model.info, heads, how.query, log) for log, _ in ready]
    order = sorted(range(len(ready)), key=lambda n: opening(ready[n][0]))
    planned = dict(zip(order, loads(map(unread, order)), strict=True))
    done, total, seconds = 0, sum(load.tokens for load in planned.values()), 0.0
    for n, load in planned.items():
        (log, reflector), start = ready[n], perf_counter()
        changes = changes_since(log, listed, store) if store and ids[n] not in store else ()
        with moving(progress, in_tokens=True) as report:
            doing = f"Reading the tokens of {log.task.id}" if load.tokens else f"{log.task.id} is in the store"
            report(done, total, doing)
            result = read_episode(model, log, heads, how.query, store, ids[n])
        done, seconds = done + load.tokens, seconds + (perf_counter() - start) * bool(load.tokens)
        checker, judges = panel.checker(log.memory), panel.judges(log.memory)
        rejudged = {rule.id for rule in log.memory.segments if judges[rule.id] != "none" or checker.checks_of(rule)}
        analysis: Analysis = with_findings(result, reflector, store, rejudged)
        if store and copies and copies.files:
            track(analysis, copies, store, first=n == order[0])
        if how.ablate and (named := list(dict.fromkeys(id_ for f in analysis.findings for id_ in f.segments))):
            analysis = fill_ablation(model, analysis, "mask", named, store, progress)
        noted = replace(analysis.episode, notes=(*analysis.episode.notes, *changes))
        results[n] = Result.of(replace(analysis, episode=noted), result.prompts)
    if total >= _WORTH_TIMING:
        name = how.model if isinstance(how.model, str | os.PathLike) else model.info.name
        work = Shape.of(name).work((one for load in planned.values() for one in load.passes), heads)
        keep_speed(name, work / seconds, loading if name is how.model else None)
    return [results[n] for n in range(len(ready))]


def log_key(model: ModelInfo, heads: Sequence[Head], query: Query, episode: Episode) -> str:
    return digest(model.identity, heads, query, episode.identity)


def steps_key(model: ModelInfo, heads: Sequence[Head], query: Query, episode: Episode) -> str:
    """The id of a log's episode, whichever of its steps are measured."""
    log = as_logged(episode)
    is_bulky = sum(len(step.dropped) for step in log.steps) > _MANY_DROPPED  # after compactions, and slow to hash
    return log_key(model, heads, query, with_steps(log, {}) if is_bulky else log)


def read_episode(
    model: Model, episode: Episode, heads: Sequence[Head], query: Query, store: Store | None, id_: str = ""
) -> Result:
    """Measure those of a recorded episode's steps that the store lacks, and add them to the ones that it has."""
    id_, known = id_ or log_key(model.info, heads, query, episode), []
    while True:  # again, if another process has added steps meanwhile
        stored = store.get(id_) if store is not None and id_ in store else None
        if stored and {*measured_steps(episode)} <= {*measured_steps(stored.episode)}:
            return Result.of(stored, episode_prompts(model, stored.episode))
        if stored:
            known.append(stored.utilization)
            steps = {t: part.steps[t] for part in (episode, stored.episode) for t in measured_steps(part)}
            episode = with_steps(as_logged(episode), steps)
        prompts = episode_prompts(model, episode)
        known = [u := measure(model, episode.memory, prompts, heads, query, known=known)]
        if any(step.shortened or not is_measured(step) for step in episode.steps):
            u = replace(u, arrival=np.array(arrivals(episode), np.int64))
        analysis = Analysis(id_, episode, model.info, u)
        if store is None or (store.put_steps(analysis) and not stored):
            return Result.of(analysis, prompts)


def _each(prepare: Callable[[Episode], T], episodes: Sequence[Episode], skipped: OnSkip | None) -> list[T]:
    """Prepare each episode. With `skipped`, one that is refused is passed over, unless all are."""
    ready, refused = [], list[tuple[Episode, InputError]]()
    for episode in episodes:
        try:
            ready.append(prepare(episode))
        except InputError as error:
            if skipped is None:
                raise
            refused.append((episode, error))
    if refused and not ready:
        raise refused[0][1]
    if skipped:
        for episode, reason in refused:
            skipped(episode.origin, str(reason))
    return ready
