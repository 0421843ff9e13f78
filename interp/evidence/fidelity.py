"""Say that a result is a proxy's, and how well that proxy predicts the logged actions."""

from collections.abc import Sequence

import numpy as np

from agmr.interp.context.actions import measured_cases
from agmr.interp.evidence.margins import Contrast, read_probes
from agmr.interp.protocols import Steerable
from agmr.interp.records import Analysis, Floats

_PREDICTED = np.log(0.5)


def proxy_note(analysis: Analysis, log_probs: Sequence[Floats]) -> str:
    """From each logged action's tokens. A token is predicted if it gets over half the probability."""
    if not analysis.proxy:
        return ""
    predicted = [values > _PREDICTED for values in log_probs if len(values)]
    return (
        f"This is a proxy's result: {analysis.model.name} read a log by {analysis.episode.agent or 'another model'}. "
        f"It predicts {np.concatenate(predicted).mean():.0%} of the tokens in the logged actions, and "
        f"{sum(map(all, predicted))} of {len(predicted)} actions whole."
    )


def proxy_note_until(model: Steerable, analysis: Analysis, step: int) -> str:
    """On the actions as far as `step`, which costs little once the model has read that step's prompt."""
    cases = [case for case in measured_cases(analysis.episode) if case.step <= step and analysis.proxy]
    return proxy_note(analysis, read_probes(model, [Contrast.of(model, case) for case in cases])) if cases else ""
