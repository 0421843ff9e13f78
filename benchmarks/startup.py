"""How soon the command answers, beside an interpreter that does nothing."""

import subprocess
import sys
from dataclasses import dataclass
from statistics import median
from time import perf_counter


@dataclass(frozen=True)
class StartupReport:
    """Median seconds, each in a new process, and the slow libraries that `--help` imported: there should be none."""

    help: float
    python: float
    slow_imports: tuple[str, ...] = ()


def slow_imports(*arguments: str) -> tuple[str, ...]:
    log = subprocess.run([sys.executable, "-P", "-X", "importtime", *arguments], check=True, capture_output=True).stderr
    return tuple(name for name in ("numpy", "pydantic", "h5py", "dash", "torch") if f" {name}\n".encode() in log)


def bench_startup(*, repeats: int = 9) -> StartupReport:
    def seconds(*arguments: str) -> float:
        start = perf_counter()
        subprocess.run([sys.executable, "-P", *arguments], check=True, capture_output=True)
        return perf_counter() - start

    rounds = [(seconds("-m", "agmr", "--help"), seconds("-c", "")) for _ in range(repeats)]
    ours, bare = map(median, zip(*rounds, strict=True))
    return StartupReport(ours, bare, slow_imports("-m", "agmr", "--help"))
