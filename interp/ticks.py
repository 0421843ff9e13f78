"""Keep a job's progress moving while a model reads, however deep in the job that happens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

Report = Callable[[int, int, str], None]  # done, total, message
PAUSE = 5.0  # seconds from one report until it is repeated
_listeners: list[Callable[[int], None]] = []


def tick(tokens: int) -> None:
    """A model has read this many more. The innermost listener hears first, so its report spares the others theirs."""
    for listener in _listeners[::-1]:
        listener(tokens)


@contextmanager
def moving(progress: Report, in_tokens: bool = False) -> Iterator[Report]:
    """`progress`, with its last report repeated as tokens are read. They add to a count that is `in_tokens`."""
    last, read, told = (0, 0, "Working"), 0, monotonic()

    def report(done: int, total: int, message: str) -> None:
        nonlocal last, read, told
        last, read, told = (done, total, message), 0, monotonic()
        progress(*last)

    def listener(tokens: int) -> None:
        nonlocal read, told
        read += tokens
        if monotonic() - told >= PAUSE:
            (done, total, message), told = last, monotonic()
            if in_tokens and done + read <= total:
                progress(done + read, total, message)
            else:
                progress(total if in_tokens else done, total, f"{message}, {read:,} tokens read")

    _listeners.append(listener)
    try:
        yield report
    finally:
        _listeners.remove(listener)
