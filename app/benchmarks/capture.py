"""What reading C costs, beside a bare forward pass and TransformerLens's `run_with_cache`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from agmr.app.benchmarks.meter import Cost, metered
from agmr.app.jobs.heads import pick_heads
from agmr.app.models import as_model, require_hooked
from agmr.app.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError
from agmr.interp.heads import format_heads
from agmr.interp.models.baselines import bare_forward, cached_rows
from agmr.interp.prompt import episode_prompts, passes
from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Floats, Head, Task
from agmr.interp.trajectory import from_steps, replayed
from agmr.interp.utilization import measure, utilization_matrix


@dataclass(frozen=True)
class CaptureReport:
    model: str
    dtype: str
    heads: str
    tokens: int
    steps: int
    ways: dict[str, Cost]
    speedup_over_run_with_cache: float
    ratio_to_sdpa: float
    max_relative_error: float


def bench_capture(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    tokens: int = 2048,
    steps: int = 20,
    repeats: int = 1,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> CaptureReport:
    """agmr's time includes templating and tokenizing, from a cold cache. The other two are handed the ids."""
    hooked = require_hooked(as_model(model))
    chosen = pick_heads(hooked, heads, "action", None if store is None else as_store(store), progress)
    episode = _transcript(hooked, tokens, steps)
    prompts = episode_prompts(hooked, episode)
    if len(list(passes(prompts))) > 1:
        raise InputError(f"{hooked.info.name}'s template rewrites earlier turns, so no single pass covers a transcript")
    ids, matrices = prompts[-1].ids, dict[str, Floats]()
    forward = bare_forward(hooked)

    def ours() -> None:
        hooked.engine.clear()
        matrices["agmr"] = utilization_matrix(measure(hooked, episode.memory, episode_prompts(hooked, episode), chosen))

    def cached() -> None:
        rows = cached_rows(hooked, ids, [prompt.queries("action") for prompt in prompts], chosen)
        cells = [
            [p.length * row[span].sum() for span in p.segments.values()] for p, row in zip(prompts, rows, strict=True)
        ]
        matrices["run_with_cache"] = np.array(cells, np.float32).T

    forward(ids[:64])  # page the weights in, and boot the bridge, before anything is timed
    cached_rows(hooked, ids[:64], [[1]], chosen)
    ways: dict[str, Callable[[], object]] = {"agmr": ours, "sdpa": lambda: forward(ids), "run_with_cache": cached}
    costs: dict[str, list[Cost]] = {name: [] for name in ways}
    for done, name in enumerate(list(ways) * repeats):
        progress(done, len(ways) * repeats, f"Timing {name}")
        costs[name].append(metered(ways[name]))
    best = {name: Cost(median(c.seconds for c in own), max(c.extra_gb for c in own)) for name, own in costs.items()}
    return CaptureReport(
        model=hooked.info.name,
        dtype=hooked.info.dtype,
        heads=format_heads(chosen),
        tokens=len(ids),
        steps=steps,
        ways=best,
        speedup_over_run_with_cache=best["run_with_cache"].seconds / best["agmr"].seconds,
        ratio_to_sdpa=best["agmr"].seconds / best["sdpa"].seconds,
        max_relative_error=float(np.abs(matrices["agmr"] / matrices["run_with_cache"] - 1).max()),
    )


def _transcript(model: Model, tokens: int, steps: int) -> Episode:
    """A synthetic episode whose observations are padded until it is `tokens` long."""

    def build(padding: int) -> Episode:
        actions = [f"open drawer {n}" for n in range(steps)]
        seen = [f"You see{' dust' * ((padding + n) // steps)}." for n in range(steps)]  # these sum to `padding` words
        memory = from_steps("bench", "Search the desk.", zip(actions, seen, strict=True))
        taken = [(action, "It is empty.") for action in actions]
        return replayed("You search a room.", memory, Task("bench", "Search the cabinet."), taken)

    def length(episode: Episode) -> int:
        return len(episode_prompts(model, replace(episode, steps=episode.steps[-1:]))[0].ids)

    least = length(build(0))
    if least > tokens:
        raise InputError(f"{steps} steps need at least {least} tokens")
    return build((tokens - least) // (length(build(1)) - least))
