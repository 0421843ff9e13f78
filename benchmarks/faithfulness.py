"""How well each way of ranking segments agrees with ablation, on episodes that no head was chosen on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from agmr.app.jobs.read_logs import read_logs
from agmr.app.results.statistics import mean_interval
from agmr.app.runtime.ablations import filled_rows
from agmr.app.setup.models import as_model, require_hooked
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import MATTERS
from agmr.interp.protocols import Model, Ranker
from agmr.interp.records import Ablation, Case, Episode, Floats, digest
from benchmarks.rankers import ALL_HEADS, faithfulness_rankers
from benchmarks.replays import alfworld_pairs, openings, public_file

_CLEAR = 1.0  # nats
_DATA_FILES = ("react_alfworld_3prompts.json", "taubench_gpt4o_airline_4ep.json")


@dataclass(frozen=True)
class Estimate:
    """A mean over steps, with its 95% bootstrap interval. Steps that share a memory are resampled together."""

    mean: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, values: Sequence[float], memories: Sequence[str]) -> Estimate:
        return cls(fmean(values), mean_interval(values, memories))


@dataclass(frozen=True)
class Agreement:
    """`top1` is how often the top segment is the one whose masking costs most.

    `top1_gain` is its paired difference from the all-head mean's, and `top1_clear` its value on the clear steps alone.
    A drop is in nats: that of the top segment, or the sum of the top three's.
    """

    top1_clear: float | None
    top1: Estimate
    top1_gain: Estimate
    top1_drop: Estimate
    top3_drop: Estimate
    spearman: Estimate


@dataclass(frozen=True)
class SetReport:
    """Only `steps` at which some segment matters are scored. At `clear_steps`, one costs over 1 nat.

    `best_drop` is the top-1 drop of a perfect ranking.
    """

    episodes: int
    steps: int
    clear_steps: int
    chance: float
    best_drop: float
    methods: dict[str, Agreement]


@dataclass(frozen=True)
class FaithfulnessReport:
    model: str
    sets: dict[str, SetReport]


@dataclass(frozen=True, eq=False)
class _Step:
    memory: str
    drops: Floats
    agreements: dict[str, Floats]


def bench_faithfulness(
    *,
    trajectories: PathLike | None = None,
    logs: Sequence[PathLike] = (),
    model: PathLike | Model = DEFAULT_MODEL,
    episodes: int | None = None,
    max_tokens: int = 4096,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> FaithfulnessReport:
    """`trajectories` is ReAct's ALFWorld prompt file, and `logs` are any logs with a system prompt.

    With neither, both come from $AGMR_TEST_DATA. Each ablation row is stored as it finishes, so the benchmark resumes.
    """
    if trajectories is None and not logs:
        trajectories, *logs = (public_file("logs", name) for name in _DATA_FILES)
    sets = {"trajectories": alfworld_pairs(Path(trajectories))} if trajectories else {}
    read = read_logs(logs) if logs else []
    hooked, store = require_hooked(as_model(model)), as_store(store)
    sets |= {"logs": openings(hooked.tokenizer, read, max_tokens)} if read else {}
    rankers, reports = faithfulness_rankers(hooked, store, progress), {}
    for name, found in sets.items():
        chosen, steps = found[:episodes], list[_Step]()
        for done, episode in enumerate(chosen):
            progress(done, len(chosen), f"Ablating {episode.task.id}")
            steps += _steps(episode, whole_ablation(hooked, episode, store).drops, rankers)
        if not steps:
            raise InputError(f"in the {name}, masking no segment cost an action {MATTERS} nats: nothing to compare")
        reports[name] = _report(len(chosen), steps)
    return FaithfulnessReport(hooked.info.name, reports)


def _steps(episode: Episode, drops: Floats, rankers: Mapping[str, Sequence[Ranker]]) -> Iterator[_Step]:
    for t in np.flatnonzero((drops > MATTERS).any(axis=0)):
        held, case = ~np.isnan(drops[:, t]), [Case(episode, int(t))]
        agreements = {
            way: np.mean([agreement(ranker.rank(case)[held], drops[held, t]) for ranker in draws], axis=0)
            for way, draws in rankers.items()
        }
        yield _Step(episode.memory.version, drops[held, t], agreements)


def _report(episodes: int, steps: Sequence[_Step]) -> SetReport:
    clear, methods = np.array([step.drops.max() > _CLEAR for step in steps]), {}
    base = np.array([step.agreements[ALL_HEADS][0] for step in steps])
    for way in steps[0].agreements:
        top1, *others = np.transpose([step.agreements[way] for step in steps])
        estimates = (
            Estimate.of(column.tolist(), [step.memory for step in steps]) for column in (top1, top1 - base, *others)
        )
        methods[way] = Agreement(float(top1[clear].mean()) if clear.any() else None, *estimates)
    chance, best = fmean(1 / len(step.drops) for step in steps), fmean(step.drops.max() for step in steps)
    return SetReport(episodes, len(steps), int(clear.sum()), chance, best, methods)


def agreement(scores: Floats, drops: Floats) -> tuple[float, float, float, float]:
    """At one step: top-1 agreement, the top segment's drop, the top three's, and Spearman's rho.

    Tied segments share their places evenly, so no way gains from the order of the rows.
    """
    above, tied = rankdata(-scores, "min") - 1, (scores[:, None] == scores).sum(axis=0)
    first, three = (np.clip((k - above) / tied, 0, 1) for k in (1, 3))
    rho = np.corrcoef(rankdata(scores), rankdata(drops))[0, 1] if np.ptp(scores) and np.ptp(drops) else 0
    return float(first[drops.argmax()]), float(first @ drops), float(three @ drops), float(rho)


def whole_ablation(model: Model, episode: Episode, store: Store | None) -> Ablation:
    """The full masking matrix of an episode that is not itself in the store."""
    key, ids = digest(model.info.identity, episode.identity), [segment.id for segment in episode.memory.segments]
    if (ablation := filled_rows(model, episode, "mask", ids, key, store, quiet)) is None:
        raise InputError(f"{episode.task.id} has no memory to ablate")
    return ablation
