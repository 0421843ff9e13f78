"""Which steps of a log to measure: those that the user names, or the most telling ones."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, zip_longest

from agmr.interp.errors import InputError
from agmr.interp.records import Episode

_RANGE = re.compile(r"(\d{1,9})(-(\d{0,9}))?")


def named_steps(episode: Episode, steps: str | Iterable[int]) -> list[int]:
    """Numbers, or a text such as `3,10-20,40-,failed,last` or `all`. A range may reach past the log's end."""
    every, chosen = range(len(episode.steps)), set[int]()
    words = {"all": every, "last": every[-1:], "failed": _failed(episode)}
    for part in map(str.strip, steps.split(",") if isinstance(steps, str) else map(str, steps)):
        if part in words:
            chosen.update(words[part])
        elif not (found := _RANGE.fullmatch(part)):
            raise InputError(
                f"cannot read {part!r} in --steps: write numbers and ranges (3,10-20), failed, last or all"
            )
        elif found[2]:
            chosen.update(every[int(found[1]) : int(found[3]) + 1 if found[3] else None])
        else:
            episode.step(int(part))
            chosen.add(int(part))
    if not chosen:
        raise InputError(f"--steps names no step of {episode.task.id}: its steps are 0 to {len(every) - 1}")
    return sorted(chosen)


def essential_steps(episode: Episode) -> list[int]:
    """The first step that failed, which the finding is about, and the last."""
    return [*_failed(episode)[:1], len(episode.steps) - 1]


def ranked_steps(episode: Episode) -> Iterator[int]:
    """Failed steps and any steps in turn, each so that however many are taken, they are spread over the log."""
    pairs = zip_longest(_spread(_failed(episode)), _spread(range(len(episode.steps))))
    return (t for t in chain.from_iterable(pairs) if t is not None)


def format_steps(steps: Sequence[int]) -> str:
    """Ascending numbers, as `--steps` reads them."""
    runs = ([t for _, t in run] for _, run in groupby(enumerate(steps), key=lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _failed(episode: Episode) -> list[int]:
    return [t for t, step in enumerate(episode.steps) if step.rejected]


def _spread(steps: Sequence[int]) -> Iterator[int]:
    """The first, then the middle, then the middles of the halves, and so on."""
    yield from steps[:1]
    parts = deque([range(1, len(steps))])
    while parts:
        if part := parts.popleft():
            middle = len(part) // 2
            yield steps[part[middle]]
            parts += [part[:middle], part[middle + 1 :]]
