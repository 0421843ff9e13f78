"""Fit a long log into a window of tokens by cutting old turns. The instructions, the task and the memory stay."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from agmr.interp.context.prompt import step_prompt
from agmr.interp.errors import PromptTooLongError
from agmr.interp.protocols import Tokenizer
from agmr.interp.records import Episode

# A cut goes well below the limit, so that the next steps share their prefix and need no pass of their own.
_REFILL = 0.75


def windowed(tokenizer: Tokenizer, episode: Episode, limit: int) -> Episode:
    """A turn goes together with its replies. One that brought memory goes only if nothing else is left to cut."""
    turns = [range(a.message, b.message) for a, b in pairwise(episode.steps)]
    holders = {placement.message for placement in episode.placements}
    steps, dropped = [], tuple[int, ...]()
    for t, whole in enumerate(episode.steps):
        step = replace(whole, dropped=dropped)
        size = len(step_prompt(tokenizer, episode, step).ids)
        uncut = [turn for turn in turns[:t] if turn.start not in dropped] if size > limit else []
        for precious, turn in sorted(
            ((2 * any(n in holders for n in turn) + (turn == turns[t - 1]), turn) for turn in uncut),
            key=lambda pair: pair[0],
        ):
            if size <= (limit if precious else _REFILL * limit):
                break
            dropped = (*dropped, *turn)
            step = replace(whole, dropped=dropped)
            size = len(step_prompt(tokenizer, episode, step).ids)
        if size > limit:
            raise PromptTooLongError(
                f"{episode.task.id}: step {t} has {size:,} tokens with every earlier turn cut, and the window is "
                f"{limit:,}. Use a model with a longer context (--model), or a part of the memory."
            )
        steps.append(step)
    if not dropped:
        return episode
    first = next(t for t, step in enumerate(steps) if step.dropped)
    note = f"windowed to {limit:,} tokens: {len(dropped)} old messages were cut, from step {first} on"
    return replace(episode, steps=tuple(steps), notes=(*episode.notes, note))
