"""Which steps of a log to measure: those that the user names, or the most telling ones."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, zip_longest

from agmr.interp.context.prompt import is_measured
from agmr.interp.errors import InputError
from agmr.interp.records import Episode, Step

_RANGE = re.compile(r"(\d{1,9})(-(\d{0,9}))?")
_SHORTENED = "shortened, since they do not fit"
_OUR_NOTE = re.compile(rf"{_SHORTENED}|measured \d+ of ")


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


def with_steps(log: Episode, measured: Mapping[int, Step]) -> Episode:
    """The log with only these steps measured, each as it is given. Its notes say what is left out.

    An unmeasured step spells out its dropped messages only where they change, or a long log's would fill a file.
    """
    steps, dropped = [], tuple[int, ...]()
    for t, step in enumerate(log.steps):
        own = () if step.dropped is dropped or step.dropped == dropped else step.dropped
        steps.append(measured.get(t) or replace(step, dropped=(*own, step.message)))
        dropped = step.dropped
    notes, failed = list(log.notes), [t in measured for t in _failed(log)]
    if short := [t for t in sorted(measured) if measured[t].shortened]:
        notes.append(f"{_SHORTENED} {'the window' if log.window else 'the model'}: steps {format_steps(short)}")
    if measured and len(measured) < len(steps):
        among = f", with {sum(failed)} of the {len(failed)} that failed" if failed else ""
        notes.append(f"measured {len(measured)} of {len(steps):,} steps{among}: {format_steps(sorted(measured))}")
    return replace(log, steps=tuple(steps), notes=tuple(notes))


def as_logged(episode: Episode) -> Episode:
    """The log that `with_steps` was given."""
    steps, dropped = [], tuple[int, ...]()
    for step in episode.steps:
        dropped = step.dropped if is_measured(step) else tuple(n for n in step.dropped if n != step.message) or dropped
        steps.append(replace(step, dropped=dropped, excerpt=()))
    return replace(episode, steps=tuple(steps), notes=tuple(n for n in episode.notes if not _OUR_NOTE.match(n)))


def arrivals(episode: Episode) -> list[int]:
    """For each segment, the first step that had it in the log, whether or not that step is measured."""
    log, turns = as_logged(episode), [step.message for step in episode.steps]
    first = {
        n: next((t for t in range(bisect_right(turns, n), len(turns)) if n not in log.steps[t].dropped), len(turns))
        for n in {placement.message for placement in log.placements}
    }
    placed = {placement.segment: first[placement.message] for placement in log.placements}
    return [placed.get(segment.id, len(turns)) for segment in log.memory.segments]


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
