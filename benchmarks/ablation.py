"""What the ablation matrix costs, beside one pass for each segment and step."""

from dataclasses import dataclass

import numpy as np

from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.evidence.ablation import ablations
from agmr.interp.protocols import Model
from agmr.interp.records import Floats
from benchmarks.meter import Cost, race
from benchmarks.reference import masked_log_prob
from benchmarks.workload import transcript, warm_model


@dataclass(frozen=True)
class AblationReport:
    """`max_error` is the largest difference between the two matrices, and `max_drop` their largest cell, in nats."""

    model: str
    dtype: str
    tokens: int
    steps: int
    segments: int
    ways: dict[str, Cost]
    speedup: float
    max_error: float
    max_drop: float


def bench_ablation(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    tokens: int = 768,
    steps: int = 20,
    segments: int = 5,
    progress: OnProgress = quiet,
) -> AblationReport:
    """The plain way reads each step's own prompt, and no more, through transformers' SDPA."""
    hooked = warm_model(model)
    episode, log_prob = transcript(hooked, tokens, steps, segments), masked_log_prob(hooked)
    prompts = episode_prompts(hooked, episode)

    def ours() -> Floats:
        *_, whole = ablations(hooked, episode)
        return whole.drops

    def plain() -> Floats:
        rows = []
        for done, masked in enumerate([range(0), *prompts[-1].segments.values()]):
            progress(done, segments + 1, "Timing a pass for each step")
            rows.append([log_prob(prompt.ids, prompt.action, masked) for prompt in prompts])
        return np.array(rows[0], np.float32) - np.array(rows[1:], np.float32)

    costs, drops = race({"agmr": ours, "a pass a cell": plain}, progress, before=hooked.forget)
    (fast, slow), (found, expected) = costs.values(), drops.values()
    sizes = (len(prompts[-1].ids), steps, segments)
    errors = float(np.abs(found - expected).max()), float(np.abs(expected).max())
    return AblationReport(hooked.info.name, hooked.info.dtype, *sizes, costs, slow.seconds / fast.seconds, *errors)
