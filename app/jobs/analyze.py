"""Measure C on users' logs, by replaying them on an open model."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, TypeVar

from agmr.app.jobs.estimate import keep_speed, loads, opening, require_measurable
from agmr.app.jobs.read_logs import Logs, OnSkip, named_paths, read_logs, warn_skipped
from agmr.app.memory.decisions import track
from agmr.app.memory.sources import copy_files
from agmr.app.results.episode import Result
from agmr.app.runtime.ablations import fill_ablation
from agmr.app.runtime.head_choice import check_query, named_heads, pick_heads
from agmr.app.setup.judges import Judges
from agmr.app.setup.models import as_model
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.audit.panel import Panel
from agmr.interp.context.fit import BUDGET, Extent
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.context.shorten import measured_steps
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError, map_past_waits
from agmr.interp.evidence.ablation import with_ablation
from agmr.interp.evidence.utilization import measure
from agmr.interp.patterns import classify
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Episode, Finding, Head, ModelInfo, Query, digest
from agmr.interp.repair.rules import RuleReflector
from agmr.interp.ticks import moving

T = TypeVar("T")
_QUOTED = 200  # characters
_GUESS = "No judge found a breach, so the rule is a guess from its wording; --segment names another."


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

    `step` and `segment` name the step that went wrong and the rule that it broke, where you know them. Otherwise the
    finding is about the first breach that the judges find: `audit` explains `checks` and `endpoint`. `ablate` checks
    each finding's segments causally. With a `store`, each episode is kept as it finishes, and one that is already there
    is not measured again. `skipped(file, reason)` is told of whatever in a folder cannot be measured.

    A long log is shortened to its memory, its task and `budget` tokens of turns. `steps` names the steps to measure, as
    numbers or as a text such as `3,10-20,failed`; the others are NaN in C. `whole` reads a log as it is, and `window`
    only cuts old turns, to fit the model's context or that many tokens.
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
    """Logs are judged whole, and then shortened and read."""

    def fitted(episode: Episode) -> tuple[Episode, RuleReflector]:
        reflector = judged[id(episode)]
        episode = how.extent.fitted(model.tokenizer, episode, model.info.context, reflector.telling_step(episode))
        episode_prompts(model, episode)  # refuse any that is too long before the first is measured
        return episode, reflector

    copies = copy_files(episodes, store) if store else None
    breaches = zip(episodes, map_past_waits(panel.breaches, episodes), strict=True)
    judged = {id(log): RuleReflector(how.extent.step, how.segment, found) for log, found in breaches}
    progress(0, 0, "Loading the model")
    model = as_model(how.model)
    ready = _each(fitted, episodes, skipped)
    logs, heads, results = [log for log, _ in ready], pick_heads(model, how.heads, how.query, store, progress), {}
    order = sorted(range(len(logs)), key=lambda n: opening(logs[n]))
    todo = [n for n in order if store is None or log_key(model.info, heads, how.query, logs[n]) not in store]
    load_of = dict(zip(todo, loads(episode_prompts(model, logs[n]) for n in todo), strict=True))
    done, total = 0, sum(load.tokens for load in load_of.values())
    for number in order:
        (log, reflector), load, start = ready[number], load_of.get(number), perf_counter()
        with moving(progress, in_tokens=True) as report:
            report(done, total, f"Reading the tokens of {log.task.id}" if load else f"{log.task.id} is in the store")
            done += load.tokens if load else 0
            result = read_episode(model, log, heads, how.query, store)
        if load:
            keep_speed(model.info.name, load.work, perf_counter() - start)
        finding = finding_of(result, reflector)
        analysis: Analysis = with_ablation(replace(result, findings=(finding,) if finding else ()), result.ablation)
        if store:
            store.put_findings(analysis)
            store.audits.put_breaches(analysis.id, (r for r in reflector.breaches if r.step < len(log.steps)))
            if copies and copies.files:
                track(analysis, copies, store, first=number == order[0])
        if how.ablate and finding and finding.segments:
            analysis = fill_ablation(model, analysis, "mask", finding.segments, store, progress)
        results[number] = Result.of(analysis, result.prompts)
    return [results[number] for number in range(len(logs))]


def log_key(model: ModelInfo, heads: Sequence[Head], query: Query, episode: Episode) -> str:
    return digest(model.identity, heads, query, episode.identity)


def read_episode(model: Model, episode: Episode, heads: Sequence[Head], query: Query, store: Store | None) -> Result:
    """Measure a recorded episode and store it, unless the store has it already."""
    prompts, id_ = episode_prompts(model, episode), log_key(model.info, heads, query, episode)
    if store is not None and id_ in store:
        return Result.of(store.get(id_), prompts)
    analysis = Analysis(id_, episode, model.info, measure(model, episode.memory, prompts, heads, query))
    if store is not None:
        store.put(analysis)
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


def finding_of(analysis: Analysis, reflector: RuleReflector) -> Finding | None:
    episode = analysis.episode
    breach = reflector.breach(measured_steps(episode))
    if not episode.placements:
        explanation = f"{episode.memory.name} was never in the prompt, so the agent could not have used it."
        return Finding("absent", breach.step if breach else None, (), explanation)
    finding = classify(analysis, reflector.reflect(episode))
    if finding and breach:
        said = f'The step breaks {breach.rule}: "{textwrap.shorten(breach.quote, _QUOTED)}".'
        return replace(finding, explanation=f"{finding.explanation} {said}")
    if finding and finding.step is not None and finding.segments and reflector.segment is None:
        return replace(finding, explanation=f"{finding.explanation} {_GUESS}")
    return finding
