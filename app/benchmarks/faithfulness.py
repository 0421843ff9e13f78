"""How well each way of ranking segments agrees with ablation, on episodes that no head was chosen on."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from agmr.app.benchmarks.rankers import ALL_HEADS, Rankers
from agmr.app.benchmarks.replays import alfworld_pairs, openings
from agmr.app.jobs.ablate import whole_ablation
from agmr.app.logs import read_logs
from agmr.app.models import as_model, require_hooked
from agmr.app.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, quiet
from agmr.app.statistics import mean_interval
from agmr.cache.store import Store, as_store
from agmr.interp.ablation import MATTERS
from agmr.interp.errors import InputError
from agmr.interp.protocols import Model
from agmr.interp.records import Floats

_DATA_FILES = ("react_alfworld_3prompts.json", "taubench_gpt4o_airline_4ep.json")


@dataclass(frozen=True)
class Estimate:
    """A mean over steps, with its 95% bootstrap interval."""

    mean: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, values: Sequence[float]) -> Estimate:
        return cls(fmean(values), mean_interval(values))


@dataclass(frozen=True)
class Agreement:
    """`top1` is how often the top segment is the one whose masking costs most, and `top1_gain` its paired difference
    from the all-head mean's. A drop is in nats: that of the top segment, or the sum of the top three's."""

    top1: Estimate
    top1_gain: Estimate
    top1_drop: Estimate
    top3_drop: Estimate
    spearman: Estimate


@dataclass(frozen=True)
class SetReport:
    """`steps` counts those at which some segment matters. No other step is scored."""

    episodes: int
    steps: int
    chance: float
    methods: dict[str, Agreement]


@dataclass(frozen=True)
class FaithfulnessReport:
    model: str
    sets: dict[str, SetReport]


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
        trajectories, *logs = _public_files()
    sets = {"trajectories": alfworld_pairs(Path(trajectories))} if trajectories else {}
    read = read_logs(logs) if logs else []
    hooked, store = require_hooked(as_model(model)), as_store(store)
    sets |= {"logs": openings(hooked.tokenizer, read, max_tokens)} if read else {}
    rankers, reports = Rankers.of(hooked, store, progress), {}
    for name, found in sets.items():
        chosen, chances, steps = found[:episodes], [], defaultdict[str, list[Floats]](list)
        for done, episode in enumerate(chosen):
            progress(done, len(chosen), f"Ablating {episode.task.id}")
            drops, ways = whole_ablation(hooked, episode, store).drops, rankers.rank(episode)
            for t in np.flatnonzero((drops > MATTERS).any(axis=0)):
                held = ~np.isnan(drops[:, t])
                chances.append(1 / held.sum())
                for way, draws in ways.items():
                    steps[way].append(np.mean([agreement(draw[held, t], drops[held, t]) for draw in draws], axis=0))
        if not chances:
            raise InputError(f"in the {name}, masking no segment cost an action {MATTERS} nats: nothing to compare")
        base = np.array(steps[ALL_HEADS])[:, 0]
        methods = {}
        for way, values in steps.items():
            top1, *others = np.transpose(values)
            methods[way] = Agreement(*(Estimate.of(column.tolist()) for column in (top1, top1 - base, *others)))
        reports[name] = SetReport(len(chosen), len(chances), fmean(chances), methods)
    return FaithfulnessReport(hooked.info.name, reports)


def agreement(scores: Floats, drops: Floats) -> tuple[float, float, float, float]:
    """At one step: top-1 agreement, the top segment's drop, the top three's, and Spearman's rho.

    Tied segments share their places evenly, so no way gains from the order of the rows.
    """
    above, tied = rankdata(-scores, "min") - 1, (scores[:, None] == scores).sum(axis=0)
    first, three = (np.clip((k - above) / tied, 0, 1) for k in (1, 3))
    rho = np.corrcoef(rankdata(scores), rankdata(drops))[0, 1] if np.ptp(scores) and np.ptp(drops) else 0
    return float(first[drops.argmax()]), float(first @ drops), float(three @ drops), float(rho)


def _public_files() -> list[Path]:
    paths = [Path(os.environ.get("AGMR_TEST_DATA", "../shared/data"), "logs", name) for name in _DATA_FILES]
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"{missing[0]} is not there: give --trajectories or --log, or set AGMR_TEST_DATA")
    return paths
