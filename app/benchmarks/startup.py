"""How soon the command answers, beside an interpreter that does nothing."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass
from statistics import median
from time import perf_counter


@dataclass(frozen=True)
class StartupReport:
    """Median seconds, each in a new process."""

    help: float
    python: float


def bench_startup(*, repeats: int = 9) -> StartupReport:
    def seconds(*arguments: str) -> float:
        start = perf_counter()
        subprocess.run([sys.executable, "-P", *arguments], check=True, capture_output=True)
        return perf_counter() - start

    rounds = [(seconds("-m", "agmr", "--help"), seconds("-c", "")) for _ in range(repeats)]
    return StartupReport(*map(median, zip(*rounds, strict=True)))
