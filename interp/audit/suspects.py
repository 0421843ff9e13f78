"""Score steps for breaking a rule with no check and no judge: a linear probe on how a local model reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from agmr.interp.context.prompt import episode_prompts
from agmr.interp.context.stretches import stretches
from agmr.interp.evidence.utilization import segment_attention
from agmr.interp.heads.names import all_heads
from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Floats, Head, ModelInfo

FEATURES: Literal[1] = 1  # their version, which probes' files and the store's keys hold
_FLOOR = 1e-9  # of an attention, under its logarithm
_UNLIKELY = -4  # nats, for a token
_OF_SURPRISE = 3  # the last features
_SURPRISE_SCALE = 5  # they are made this much larger than the heads', so that the penalty spares them
_LEAST_SPREAD = 0.05  # a feature that hardly varies is not blown up
_PENALTY = 0.01  # scikit-learn's C
_FOLDS = 5


@dataclass(frozen=True)
class StepFeatures:
    """`rule` is the one that the retrieval heads attend to most."""

    rule: str
    values: tuple[float, ...]


@dataclass(frozen=True)
class SuspectProbe:
    """A logistic regression on a step's features, for one model. `note` says where it is known to hold."""

    model: str
    revision: str
    heads: tuple[Head, ...]  # the retrieval heads
    weights: tuple[float, ...]
    bias: float
    note: str
    features: Literal[1] = FEATURES

    def score(self, step: StepFeatures) -> float:
        return float(np.exp(-np.logaddexp(0, -np.dot(self.weights, step.values) - self.bias)))


def step_features(model: Model, log: Episode, heads: Sequence[Head]) -> Iterator[StepFeatures]:
    """One for each step. The model reads the rules once, each stretch of turns once, and each action once more."""
    every = all_heads(model.info)
    for part in stretches(log):
        prompts = episode_prompts(model, part)
        attention = segment_attention(model, part.memory, prompts, every, "action")
        rows = attention[[every.index(head) for head in heads]].mean(axis=0).argmax(axis=0)
        # From last to first, so that each finds its prefix in the KV cache.
        log_probs = [model.log_probs(prompt.ids, prompt.action) for prompt in reversed(prompts)][::-1]
        for t, row in enumerate(rows):
            yield StepFeatures(part.memory.segments[row].id, features(attention[:, :, t], row, log_probs[t]))


def features(attention: Floats, rule: int, log_probs: Floats) -> tuple[float, ...]:
    """The logarithms of each head's attention to all rules and of the `rule`'s share in it; then the action's surprise.

    `attention` is [head, rule], and `log_probs` are those of the action's tokens.
    """
    to_rules = (attention + _FLOOR).sum(axis=1)
    surprise = (log_probs.mean(), np.log(0.01 - log_probs.mean()), (log_probs < _UNLIKELY).mean())
    values = (*np.log(to_rules), *np.log((attention[:, rule] + _FLOOR) / to_rules), *surprise)
    return tuple(round(float(value), 3) for value in values)


def feature_count(model: ModelInfo) -> int:
    return 2 * len(all_heads(model)) + _OF_SURPRISE


def fitted_weights(steps: Sequence[StepFeatures], broken: Sequence[bool]) -> tuple[tuple[float, ...], float]:
    """A probe's weights and bias."""
    from sklearn.linear_model import LogisticRegression

    table = np.array([step.values for step in steps])
    mean, spread = table.mean(axis=0), np.maximum(table.std(axis=0), _LEAST_SPREAD)
    spread[-_OF_SURPRISE:] /= _SURPRISE_SCALE
    fit = LogisticRegression(C=_PENALTY, max_iter=1000).fit((table - mean) / spread, broken)
    weights = np.round(fit.coef_[0] / spread, 6)
    return tuple(weights.tolist()), float(fit.intercept_[0] - weights @ mean)


def held_out_auroc(steps: Sequence[StepFeatures], broken: Sequence[bool], logs: Sequence[int]) -> float:
    """Each step is scored by a probe that was fitted without its log."""
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedGroupKFold

    scores = np.zeros(len(steps))
    for fitting, held in StratifiedGroupKFold(_FOLDS).split(steps, broken, logs):
        weights, bias = fitted_weights([steps[n] for n in fitting], [broken[n] for n in fitting])
        scores[held] = [np.dot(weights, steps[n].values) + bias for n in held]
    return float(roc_auc_score(broken, scores))
