"""Which of two actions a model chooses at a step.

A sum of log-probabilities mostly measures an action's length. Decoding decides at the forks, the tokens where the two
actions part, so each fork is scored alone.
"""

from __future__ import annotations

from dataclasses import dataclass

from agmr.interp.context.actions import forks_between
from agmr.interp.context.prompt import Prompt
from agmr.interp.errors import InputError
from agmr.interp.protocols import Model


@dataclass(frozen=True)
class Preference:
    """`log_prob` is the whole wanted action's. A margin is log p(wanted token) - log p(taken token) at one fork."""

    log_prob: float
    margins: tuple[float, ...]

    @property
    def margin(self) -> float:
        """The lowest. Above 0, greedy decoding between the two actions writes the wanted one."""
        return min(self.margins)


def preference(model: Model, wanted: Prompt, taken: Prompt) -> Preference:
    """Every fork is read after the wanted action's own earlier tokens. It costs one pass, and a token for each fork."""
    end = model.tokenizer.end_of_turn  # so that an action can lose to a longer one that starts with it
    ids, start = (*wanted.ids, end), min(wanted.length, taken.length)
    forks = forks_between(ids, (*taken.ids, end))
    if not forks:
        raise InputError(f"{model.info.name} reads the wanted action and the action taken as the same tokens")
    start = min(start, forks[0][0])
    own = model.log_probs(ids, range(start, len(ids)))
    # From the last fork to the first, each call finds its whole prefix in the KV cache.
    margins = [float(own[at - start] - model.log_probs((*ids[:at], token), [at])[0]) for at, token in forks[::-1]]
    return Preference(float(own[wanted.length - start : -1].sum()), tuple(margins[::-1]))
