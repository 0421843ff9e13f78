"""Fit a long log into a window of tokens by cutting old turns. The instructions, the task and the memory stay."""

from dataclasses import replace
from itertools import pairwise

from agmr.interp.context.prompt import is_measured, step_prompt
from agmr.interp.errors import PromptTooLongError
from agmr.interp.protocols import Tokenizer
from agmr.interp.records import Episode, Step

# A cut goes well below the limit, so that the next steps share their prefix and need no pass of their own.
_REFILL = 0.75


def windowed(tokenizer: Tokenizer, episode: Episode, limit: int) -> Episode:
    """A turn goes together with its replies. One that brought memory goes only if nothing else is left to cut.

    What a step already lacks, after a compaction or a shortening, stays out.
    """
    turns = [range(a.message, b.message) for a, b in pairwise(episode.steps)]
    holders = {placement.message for placement in episode.placements}
    steps, cut, first = list(episode.steps), list[int](), None

    def without_cuts(step: Step) -> tuple[Step, int]:
        step = replace(step, dropped=tuple(dict.fromkeys([*step.dropped, *cut])))
        return step, len(step_prompt(tokenizer, episode, step).ids)

    for t, whole in enumerate(episode.steps):
        if not is_measured(whole):
            continue
        steps[t], size = without_cuts(whole)
        gone = set(steps[t].dropped)
        uncut = [turn for turn in turns[:t] if turn.start not in gone] if size > limit else []
        precious = {turn: (not holders.isdisjoint(turn), turn == turns[t - 1]) for turn in uncut}
        for turn in sorted(uncut, key=precious.__getitem__):
            if size <= (limit if any(precious[turn]) else _REFILL * limit):
                break
            cut += turn
            first = t if first is None else first
            steps[t], size = without_cuts(whole)
        if size > limit:
            raise PromptTooLongError(
                f"{episode.task.id}: step {t} has {size:,} tokens with every earlier turn cut, and the window is "
                f"{limit:,}. Use a model with a longer context (--model), or a part of the memory."
            )
    if not cut:
        return episode
    note = f"windowed to {limit:,} tokens: {len(cut)} old messages were cut, from step {first} on"
    return replace(episode, steps=tuple(steps), notes=(*episode.notes, note))
