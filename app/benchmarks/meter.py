"""Time a call, and watch the memory that it adds."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Thread
from time import perf_counter

import psutil


@dataclass(frozen=True)
class Cost:
    """`extra_gb` is the peak of the process's resident memory over its level at the start. It omits a GPU's."""

    seconds: float
    extra_gb: float


def metered(call: Callable[[], object]) -> Cost:
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or freed pages would be reused, and the peak understated
    process, finished = psutil.Process(), Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.05):
            sizes.append(process.memory_info().rss)

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    start = perf_counter()
    try:
        call()
        seconds = perf_counter() - start
        sizes.append(process.memory_info().rss)
    finally:
        finished.set()
        watcher.join()
    return Cost(seconds, (max(sizes) - sizes[0]) / 1e9)
