"""How often `explain` names the segment that removing every one would name, and for what share of that cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from agmr.app.runtime.runner import open_runner
from agmr.app.setup.models import as_model, in_form
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, quiet
from agmr.cache.runs import Played
from agmr.cache.store import Store, as_store
from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.errors import InputError
from agmr.interp.evidence.deciding import DECIDES, Costs, StepExperiments, decider, removals
from agmr.interp.evidence.interventions import UNCHANGED, Removal, steerable
from agmr.interp.evidence.margins import action_log_probs
from agmr.interp.evidence.rates import Rate
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Case, Episode, Floats, digest
from benchmarks.replays import public_file, short_openings


@dataclass(frozen=True)
class ExplainReport:
    """`top1` is over the steps where one removal leads by a nat. `declared` is how often `explain` says there that
    this segment decides, and `undecided` how often it says at the other steps that none does.

    `cost` is its tokens over those of a sweep, for one step at a time from a cold cache.
    """

    model: str
    dtype: str
    episodes: int
    top1: dict[str, Rate]
    declared: Rate
    undecided: Rate
    cost: float


@dataclass(frozen=True)
class _Masks:
    masked: list[float]
    costs: Costs


def bench_explain(
    *,
    env: str | None = None,
    log: PathLike | None = None,
    logs: int = 14,
    tokens: int = 260,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> ExplainReport:
    """On the model's own episodes in `env`'s dev tasks, or on the steps of logs within `tokens` of their system prompt.

    By default `log` is tau-bench's airline runs, from $AGMR_TEST_DATA. Every pass is stored, so the benchmark resumes.
    `explain`'s own search runs here, but looks each removal up in the sweep.
    """
    loaded, opened = as_model(model), as_store(store)
    if env:
        with open_runner("follow", env, loaded, opened, 0, None, progress) as runner, runner.running("follow") as job:
            memories = runner.nearest(runner.tasks("dev", logs), runner.seeds(job).memories())
            episodes = [a.episode for a in runner.play_all(job, Played("dev"), memories, "Playing")]
            loaded = as_model(in_form(loaded, runner.abilities.form))
    else:
        episodes = short_openings(
            loaded, log or public_file("failures", "taubench_gpt4o_airline.json.xz"), logs, tokens
        )
    named, truth, said, spent, sweep = dict[str, list[int]](), list[int | None](), list[int | None](), 0, 0
    for case, drops, masks in _steps(steerable(loaded), [e for e in episodes if e.placements], opened, progress):
        masked, costs = -np.array(masks.masked, np.float32), masks.costs
        removed = removals(masked, drops.item, costs)
        truth.append(decider(drops, drops))
        said.append(decider(masked, removed))
        spent += costs.masks + sum(cost for row, cost in costs.removals.items() if not np.isnan(removed[row]))
        sweep += costs.sweep
        words = bm25_scores(case.taken, [segment.text for segment in case.episode.memory.segments])
        for way, values in {"explain": removed, "its masks alone": masked, "BM25": words}.items():
            named.setdefault(way, []).append(int(np.nanargmax(values)))
    if not (clear := [n for n, row in enumerate(truth) if row is not None]):
        raise InputError(f"at no step does one removal lead by {DECIDES:g} nats: nothing to compare")
    named["one fixed segment, the best"] = [max((truth[n] or 0 for n in clear), key=truth.count)] * len(truth)

    def right(rows: Sequence[int | None], among: Sequence[int]) -> Rate:
        return Rate(sum(rows[n] == truth[n] for n in among), len(among))

    top1, others = {way: right(rows, clear) for way, rows in named.items()}, sorted({*range(len(truth))} - {*clear})
    info = loaded.info
    return ExplainReport(
        info.name, info.dtype, len(episodes), top1, right(said, clear), right(said, others), spent / sweep
    )


def _steps(
    model: Steerable, episodes: Sequence[Episode], store: Store, progress: OnProgress
) -> Iterator[tuple[Case, Floats, _Masks]]:
    """Each step with the fall under each removal. Episodes with one memory take turns, to share its KV cache."""

    def log_probs(episode: Episode, id_: str) -> Floats:
        def measure() -> dict[str, list[float]]:
            return {"values": action_log_probs(model, episode, Removal([id_]) if id_ else UNCHANGED).tolist()}

        return np.array(store.remembered(key(model, episode, id_), dict, measure)["values"], np.float32)

    for _, alike in groupby(episodes, key=lambda episode: episode.memory.version):
        group = list(alike)
        ids, rows = ["", *(s.id for s in reversed(group[0].memory.segments))], list[list[Floats]]()
        for id_ in ids:
            progress(len(rows), len(ids), "Removing each segment")
            rows.append([log_probs(episode, id_) for episode in group])
        for n, episode in enumerate(group):
            progress(n, len(group), "Masking")
            drops = rows[0][n] - np.array([row[n] for row in rows[:0:-1]])
            for case in (Case(episode, step) for step in range(len(episode.steps))):
                masks = store.remembered(key(model, episode, case.step), _Masks, partial(_masks, model, case))
                yield case, drops[:, case.step], masks


def key(model: Model, episode: Episode, part: object) -> str:
    return f"explain-{digest(model.info.identity, episode.identity, part)}"


def _masks(model: Steerable, case: Case) -> _Masks:
    tests = StepExperiments(model, case)
    return _Masks(tests.masked().tolist(), tests.costs)
