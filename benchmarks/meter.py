"""Time a call, and watch the memory that it adds."""

import ctypes
import gc
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from threading import Event, Thread
from time import perf_counter
from typing import TypeVar

import psutil
import torch

from agmr.app.setup.settings import OnProgress

T = TypeVar("T")


@dataclass(frozen=True)
class Cost:
    """`extra_gb` is the peak of resident memory over its level at the start: the GPUs', if they are in use."""

    seconds: float
    extra_gb: float


def gpu_peak() -> int:
    """The most bytes that tensors have held on the GPUs since the last call, once the GPUs have finished."""
    peak = 0
    for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        torch.cuda.synchronize(index)
        peak += torch.cuda.max_memory_allocated(index)
        torch.cuda.reset_peak_memory_stats(index)
    return peak


def metered(call: Callable[[], object]) -> Cost:
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or freed pages would be reused, and the peak understated
    process, finished = psutil.Process(), Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.05):
            sizes.append(process.memory_info().rss)

    gpu_peak()
    on_gpu, watcher = gpu_peak(), Thread(target=watch, daemon=True)
    watcher.start()
    start = perf_counter()
    try:
        call()
        peak, seconds = gpu_peak(), perf_counter() - start
        sizes.append(process.memory_info().rss)
    finally:
        finished.set()
        watcher.join()
    return Cost(seconds, (peak - on_gpu if on_gpu else max(sizes) - sizes[0]) / 1e9)


def race(
    ways: Mapping[str, Callable[[], T]],
    progress: OnProgress,
    repeats: int = 1,
    before: Callable[[], None] = lambda: None,
) -> tuple[dict[str, Cost], dict[str, T]]:
    """Each way's best time and highest memory, and its result. The ways take turns; `before` is not timed.

    The best round counts because a shared machine only ever adds time, and can add a third.
    """
    costs, results = {name: list[Cost]() for name in ways}, dict[str, T]()

    def run(name: str) -> None:
        results[name] = ways[name]()

    for done, name in enumerate(list(ways) * repeats):
        progress(done, len(ways) * repeats, f"Timing {name}")
        before()
        costs[name].append(metered(partial(run, name)))
    return {n: Cost(min(c.seconds for c in own), max(c.extra_gb for c in own)) for n, own in costs.items()}, results
