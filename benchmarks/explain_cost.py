"""What `explain` costs in time and memory, beside removing every segment."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.interp.evidence.ablation import ablations
from agmr.interp.evidence.experiments import run_experiments, step_influences
from agmr.interp.protocols import Model
from agmr.interp.records import Case, Floats
from benchmarks.meter import Cost, race
from benchmarks.workload import transcript, warm_model

SWEEP = "remove each segment"


@dataclass(frozen=True)
class ExplainCostReport:
    """`speedup` is over the sweep, and `max_error` the most that their removals differ, in nats."""

    model: str
    dtype: str
    tokens: int
    segments: int
    ways: dict[str, Cost]
    speedup: float | None
    max_error: float | None


def bench_explain_cost(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    tokens: int = 1800,
    segments: int = 100,
    compare: bool = True,
    progress: OnProgress = quiet,
) -> ExplainCostReport:
    """One step, from a cold cache. The sweep is `agmr ablate`, which reuses the KV cache before each segment.

    Without `compare` it takes only the gradient through every position, where memory peaks, which suits a long prompt.
    """
    hooked = warm_model(model)
    episode = transcript(hooked, tokens, 1, segments)
    case, share = Case(episode, 0), np.random.default_rng(0).dirichlet(np.ones(segments)).astype(np.float32)

    def explained() -> Floats:
        ((_, values),) = step_influences(hooked, [case], "action" if compare else "all")
        if not compare:
            return values
        effects, *_ = run_experiments(hooked, case, values, share, False, None)
        return np.array([np.nan if effect.removed is None else -effect.removed for effect in effects], np.float32)

    ways: dict[str, Callable[[], Floats]] = {"explain": explained}
    if compare:
        ways[SWEEP] = lambda: list(ablations(hooked, episode, "remove"))[-1].drops[:, 0]
    costs, drops = race(ways, progress, before=hooked.forget)
    speedup = costs[SWEEP].seconds / costs["explain"].seconds if compare else None
    error = float(np.nanmax(abs(drops["explain"] - drops[SWEEP]))) if compare else None
    return ExplainCostReport(hooked.info.name, hooked.info.dtype, tokens, segments, costs, speedup, error)
