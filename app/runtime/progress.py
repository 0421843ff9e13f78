"""Time left, from the pace of the work so far."""

from collections.abc import Callable
from time import monotonic


class Pace:
    """A new phase begins when the total changes or the count falls. One that resumes is timed from where it resumed."""

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._total, self._done, self._start = 0, 0, (0, clock())

    def described(self, done: int, total: int, message: str) -> str:
        """The message, with the time left once that can be told."""
        now = self._clock()
        if total != self._total or done < self._done:
            self._start = (done, now)
        self._total, self._done = total, done
        first, began = self._start
        if not first < done < total:
            return message
        return f"{message}, about {_duration((now - began) / (done - first) * (total - done))} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
