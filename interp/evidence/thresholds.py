"""When a segment counts as attended, or as idle. These are ours: the paper's are not known to us."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """All apply to a segment's share of a step's attention to memory. A lift is a multiple of the even share, 1/L."""

    attended_share: float = 0.3
    attended_lift: float = 3.0  # in a long memory no segment gets 30%, so either one is enough
    redundant_mean_lift: float = 0.25
    redundant_max_lift: float = 0.75

    def attended(self, segments: int) -> float:
        """The share from which a segment counts as attended, in a memory of this many."""
        return min(self.attended_share, self.attended_lift / segments)
