"""How often something happens in samples of a step, with 95% intervals that hold for few samples."""

from dataclasses import dataclass
from math import comb, hypot, sqrt
from typing import Literal

_Z, _CHANCE = 1.96, 0.05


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
        spread = _Z * sqrt(self.hits * (1 - self.share) + _Z**2 / 4)
        low, high = ((self.hits + _Z**2 / 2 + sign * spread) / (self.samples + _Z**2) for sign in (-1, 1))
        return max(low, 0), min(high, 1)


@dataclass(frozen=True)
class Change:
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
    def falls(self) -> bool:
        """Beyond chance. The interval alone would pass 2 of 2 against 0 of 2, so Fisher's exact test must agree."""
        before, after, hits = self.before.samples, self.after.samples, self.before.hits + self.after.hits
        as_low = sum(comb(after, k) * comb(before, hits - k) for k in range(self.after.hits + 1))
        return self.interval[1] < 0 and as_low / comb(before + after, hits) < _CHANCE

    @property
    def rises(self) -> bool:
        return self.interval[0] > 0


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
