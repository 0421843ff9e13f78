"""What `explain` costs in time and memory, beside masking every segment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np

from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.interp.evidence.ablation import ablations
from agmr.interp.evidence.experiments import run_experiments, step_influences
from agmr.interp.protocols import Model
from agmr.interp.records import Case, Floats, Reach
from benchmarks.meter import Cost, race
from benchmarks.workload import transcript, warm_model

MASKING = "mask each segment"


@dataclass(frozen=True)
class ExplainCostReport:
    """`speedups` are over masking, and `max_error` the furthest that one of `explain`'s masks is from that, in nats."""

    model: str
    dtype: str
    tokens: int
    segments: int
    ways: dict[str, Cost]
    speedups: dict[str, float]
    max_error: float | None


def bench_explain_cost(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    tokens: int = 1800,
    segments: int = 100,
    compare: bool = True,
    progress: OnProgress = quiet,
) -> ExplainCostReport:
    """One failed step, from a cold cache. Masking is `agmr ablate`, which reuses the KV cache before each segment.

    Without `compare` it takes only the gradient, where memory peaks, which suits a long prompt.
    """
    hooked = warm_model(model)
    episode = transcript(hooked, tokens, 1, segments)
    case, share = Case(episode, 0), np.random.default_rng(0).dirichlet(np.ones(segments)).astype(np.float32)

    def explained(reach: Reach) -> Floats:
        ((_, values),) = step_influences(hooked, [case], reach)
        if not compare:
            return values
        effects, _ = run_experiments(hooked, case, values, share, True, None, lambda *_: None)
        return np.array([np.nan if effect.masked is None else -effect.masked for effect in effects], np.float32)

    ways: dict[str, Callable[[], Floats]] = {
        f"explain, reach {r}": partial(explained, r) for r in get_args(Reach)[: 1 + compare]
    }
    if compare:
        ways[MASKING] = lambda: list(ablations(hooked, episode))[-1].drops[:, 0]
    costs, drops = race(ways, progress, before=hooked.forget)
    speedups = {way: costs[MASKING].seconds / cost.seconds for way, cost in costs.items() if compare and way != MASKING}
    error = max((float(np.nanmax(abs(drops[way] - drops[MASKING]))) for way in speedups), default=None)
    return ExplainCostReport(hooked.info.name, hooked.info.dtype, tokens, segments, costs, speedups, error)
