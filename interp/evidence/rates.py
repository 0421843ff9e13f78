"""How often something happens in samples of a step, with 95% intervals that hold for few samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import hypot
from typing import Literal

_CHANCE = 0.05


@dataclass(frozen=True)
class Rate:
    """`samples` leaves out those that were cut off, refused or not judged."""

    hits: int
    samples: int

    def __add__(self, other: "Rate") -> "Rate":
        return Rate(self.hits + other.hits, self.samples + other.samples)

    def __str__(self) -> str:
        return f"{self.hits} of {self.samples}"

    @property
    def share(self) -> float:
        return self.hits / self.samples if self.samples else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's."""
        from scipy.stats import binomtest  # slow to import

        low, high = binomtest(self.hits, self.samples).proportion_ci(method="wilson") if self.samples else (0, 1)
        return float(low), float(high)


@dataclass(frozen=True)
class RateChange:
    before: Rate
    after: Rate

    def __str__(self) -> str:
        low, high = (round(100 * bound) for bound in self.interval)
        return f"from {self.before} to {self.after}, a change of {100 * self.size:+.0f} points [{low:+d}, {high:+d}]"

    @property
    def size(self) -> float:
        return self.after.share - self.before.share

    @property
    def interval(self) -> tuple[float, float]:
        """Newcombe's, which joins the two rates' own."""
        (after, (after_low, after_high)), (before, (before_low, before_high)) = (
            (rate.share, rate.interval) for rate in (self.after, self.before)
        )
        down, up = hypot(after - after_low, before_high - before), hypot(after_high - after, before - before_low)
        return self.size - down, self.size + up

    @property
    def chance(self) -> float:
        """Of such a fall with no real change, by Fisher's exact test."""
        from scipy.stats import fisher_exact

        table = [[rate.hits, rate.samples - rate.hits] for rate in (self.after, self.before)]
        return float(fisher_exact(table, "less").pvalue)

    def falls(self, tries: int = 1) -> bool:
        """Beyond chance, as one of so many `tries`. The interval alone would pass 2 of 2 against 0 of 2."""
        return self.interval[1] < 0 and self.chance * tries < _CHANCE - 1e-12  # 1/20 is no less

    @property
    def rises(self) -> bool:
        return self.interval[0] > 0


def falling(changes: Sequence[RateChange]) -> list[int]:
    """Those that fall beyond chance, given that all were tried, by Holm's method. The surest comes first."""
    order = sorted(range(len(changes)), key=lambda n: (changes[n].chance, changes[n].size))
    return [n for _, n in takewhile(lambda pair: changes[pair[1]].falls(len(order) - pair[0]), enumerate(order))]


@dataclass(frozen=True)
class Variant:
    """The step sampled with one segment cut from the prompt, or repeated at its end."""

    segment: str
    kind: Literal["cut", "repeated"]
    rate: Rate


@dataclass(frozen=True)
class Resampling:
    """Experiments on the user's own `model`. `counted` says which samples are hits; `logged` has no change."""

    model: str
    counted: str
    logged: Rate
    variants: tuple[Variant, ...]
