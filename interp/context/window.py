"""Fit a step into a window of tokens by cutting old turns. The instructions, the task and the memory stay."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from agmr.interp.records import Episode, Step

_BLOCKS = 4  # turns go in blocks of this part of the window, so that neighbouring steps share their prefix


def windowed(episode: Episode, step: Step, sizes: Sequence[int], limit: int, fits: Callable[[Step], bool]) -> Step:
    """The step with the fewest cuts that it `fits` with, or else with all. `sizes` are the messages' rough tokens.

    A turn goes together with its replies. One that brought memory goes last, and before that the step's previous turn.
    """
    hidden, holders = set(step.dropped), {placement.message for placement in episode.placements}
    excerpt = dict(step.excerpt) or {n: 0 for n in range(step.message + 1) if n not in hidden}
    turns = [range(a.message, b.message) for a, b in pairwise(episode.steps) if a.message in excerpt]
    turns = [turn for turn in turns if turn.stop <= step.message]
    precious = {turn: (not holders.isdisjoint(turn), turn.stop == step.message) for turn in turns}
    cut, ends, block = list[int](), [0], 0
    for turn in sorted(turns, key=precious.__getitem__):
        if any(precious[turn]) and block:
            ends.append(len(cut))
        cut += turn
        block += sum(sizes[turn.start : turn.stop])
        if any(precious[turn]) or block >= limit / _BLOCKS:
            ends.append(len(cut))
            block = 0

    def without(end: int) -> Step:
        gone = set(cut[:end])
        return replace(step, excerpt=tuple(pair for pair in excerpt.items() if pair[0] not in gone))

    least = bisect_left(ends, True, key=lambda end: fits(without(end)))
    return without(ends[least] if least < len(ends) else len(cut))
