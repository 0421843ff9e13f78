"""Say that a result is a proxy's, and how well that proxy predicts the logged actions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agmr.interp.context.prompt import episode_prompts
from agmr.interp.protocols import Steerable
from agmr.interp.records import Analysis, Episode, Floats, Reading

_PREDICTED = np.log(0.5)


def proxy_note(model: str, episode: Episode, log_probs: Sequence[Floats]) -> str:
    """From each logged action's tokens. A token is predicted if it gets over half the probability."""
    if episode.agent == model:
        return ""
    predicted = [values > _PREDICTED for values in log_probs if len(values)]
    return (
        f"This is a proxy's result: {model} read a log by {episode.agent or 'another model'}. "
        f"It predicts {np.concatenate(predicted).mean():.0%} of the tokens in the logged actions, and "
        f"{sum(map(all, predicted))} of {len(predicted)} actions whole."
    )


def proxy_note_until(model: Steerable, analysis: Analysis, step: int) -> str:
    """On the actions as far as `step`. Whatever is scored next finds that step's prompt in the KV cache."""
    if not analysis.proxy:
        return ""
    episode = replace(analysis.episode, steps=analysis.episode.steps[: step + 1])
    prompts = (prompt for prompt in episode_prompts(model, episode) if prompt.ids)
    readings = [Reading(prompt.ids, [(p, prompt.ids[p]) for p in prompt.action]) for prompt in prompts]
    return proxy_note(model.info.name, episode, model.score(readings))
