"""A step's margin under an intervention on its memory. Every causal figure that agmr shows is a change in it.

margin = log p(wanted action) - log p(action taken), or log p(action taken) where no action is wanted
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agmr.interp.context.actions import at_step
from agmr.interp.context.prompt import episode_prompts, passes
from agmr.interp.evidence.interventions import UNCHANGED, Intervention
from agmr.interp.protocols import Model
from agmr.interp.records import Case, Episode, Floats


def margins(model: Model, cases: Sequence[Case], intervention: Intervention = UNCHANGED) -> Floats:
    """One for each case. The cases are steps of one episode, in order."""
    episode = cases[0].episode
    found = action_log_probs(model, replace(episode, steps=tuple(episode.steps[c.step] for c in cases)), intervention)
    for n, case in enumerate(cases):
        if case.wanted:
            found[n] = action_log_probs(model, at_step(episode, case.step, case.wanted), intervention)[0] - found[n]
    return found


def action_log_probs(model: Model, episode: Episode, intervention: Intervention = UNCHANGED) -> Floats:
    """Each step's log p(action | prompt)."""
    return totals(token_log_probs(model, episode, intervention))


def token_log_probs(model: Model, episode: Episode, intervention: Intervention = UNCHANGED) -> list[Floats]:
    """The same for each token of each action, from as few passes as the prompts allow. An unmeasured step has none."""
    prompts = episode_prompts(model, intervention.shown(episode))
    found = [np.zeros(0, np.float32)] * len(prompts)
    for steps in passes(prompts):
        last = prompts[steps[-1]]
        values = model.log_probs(last.ids, [p for t in steps for p in prompts[t].action], intervention.bias(last))
        found[steps.start : steps.stop] = np.split(values, np.cumsum([len(prompts[t].action) for t in steps[:-1]]))
    return found


def totals(log_probs: Sequence[Floats]) -> Floats:
    return np.array([values.sum() for values in log_probs], np.float32)
