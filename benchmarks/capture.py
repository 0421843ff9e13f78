"""What reading C costs, beside a bare forward pass and other tools, and how its memory grows with the prompt."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.errors import InputError
from agmr.interp.heads.names import format_heads
from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Head
from benchmarks.meter import Cost, race
from benchmarks.reference import bare_forward, row_readers, tail_reader
from benchmarks.workload import bench_heads, our_matrix, relative_error, their_matrix, transcript, warm_model

LENGTHS = (1024, 8192)
_WARM_UP_TOKENS, _STEPS = 128, 20


@dataclass(frozen=True)
class CaptureReport:
    """`max_relative_error` is the furthest that any other way's C is from agmr's."""

    model: str
    dtype: str
    heads: str
    tokens: int
    steps: int
    ways: dict[str, Cost]
    speedup_over_run_with_cache: float
    ratio_to_sdpa: float
    max_relative_error: float


@dataclass(frozen=True)
class MemoryReport:
    """From the shortest length to the longest, memory grows as tokens to the power `growth`: 2 for full matrices.

    `max_relative_error` compares each last step's C with transformers' eager attention.
    """

    model: str
    dtype: str
    lengths: dict[int, Cost]
    growth: float
    max_relative_error: float


def bench_capture(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    tokens: int = 2048,
    steps: int = _STEPS,
    repeats: int = 1,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> CaptureReport:
    """agmr's time includes templating and tokenizing, from a cold cache. The others are handed the ids."""
    hooked = warm_model(model, heads)
    chosen = bench_heads(hooked, heads, store, progress)
    forward, readers = bare_forward(hooked), row_readers(hooked, chosen)

    def ways(episode: Episode) -> dict[str, Callable[[], Any]]:
        prompts = episode_prompts(hooked, episode)
        others = {name: partial(their_matrix, read, prompts) for name, read in readers.items()}
        return {
            "agmr": partial(our_matrix, hooked, episode, chosen),
            "sdpa": partial(forward, prompts[-1].ids),
            **others,
        }

    timed = transcript(hooked, tokens, steps, segments=steps)
    race(ways(transcript(hooked, _WARM_UP_TOKENS, 1, 1)), quiet)
    costs, results = race(ways(timed), progress, repeats, hooked.forget)
    return CaptureReport(
        model=hooked.info.name,
        dtype=hooked.info.dtype,
        heads=format_heads(chosen),
        tokens=len(episode_prompts(hooked, timed)[-1].ids),
        steps=steps,
        ways=costs,
        speedup_over_run_with_cache=costs["run_with_cache"].seconds / costs["agmr"].seconds,
        ratio_to_sdpa=costs["agmr"].seconds / costs["sdpa"].seconds,
        max_relative_error=max(relative_error(results["agmr"], results[name]) for name in readers),
    )


def bench_memory(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    tokens: Sequence[int] = LENGTHS,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> MemoryReport:
    """The memory that C adds for a transcript of each length, with 20 steps."""
    if len(lengths := sorted(set(tokens))) < 2:
        raise InputError("growth needs at least two lengths")
    hooked = warm_model(model, heads)
    chosen = bench_heads(hooked, heads, store, progress)
    episodes = {f"{n:,} tokens": transcript(hooked, n, _STEPS, _STEPS) for n in lengths}
    last = {name: episode_prompts(hooked, episode)[-1:] for name, episode in episodes.items()}
    ways = {name: partial(our_matrix, hooked, episode, chosen) for name, episode in episodes.items()}
    costs, found = race(ways, progress, before=hooked.forget)
    progress(0, 0, "Checking against transformers")
    read, (least, *_, most) = tail_reader(hooked, chosen), (max(cost.extra_gb, 1e-6) for cost in costs.values())
    return MemoryReport(
        model=hooked.info.name,
        dtype=hooked.info.dtype,
        lengths=dict(zip(lengths, costs.values(), strict=True)),
        growth=math.log(most / least, lengths[-1] / lengths[0]),
        max_relative_error=max(relative_error(found[name][:, -1:], their_matrix(read, last[name])) for name in found),
    )
