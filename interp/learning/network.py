"""A network that scores options by their features. A softmax over the scores is its attention to the options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agmr.interp.records import Floats, digest

_HIDDEN = 8


def forward(weights: Mapping[str, Any], rows: Any) -> Any:
    """A score for each row of features: a linear term and one hidden layer. It takes numpy's arrays or torch's."""
    return rows @ weights["linear"] + (rows @ weights["inner"] + weights["bias"]).clip(min=0) @ weights["outer"]


@dataclass(frozen=True, eq=False)
class Network:
    features: tuple[str, ...]
    weights: Mapping[str, Floats]

    @classmethod
    def new(cls, prior: Mapping[str, float], seed: int = 0) -> Network:
        """Until it is trained, an option's score is its features weighted by `prior`."""
        inner = np.random.default_rng(abs(seed)).normal(0, len(prior) ** -0.5, (len(prior), _HIDDEN))
        weights = {"linear": [*prior.values()], "inner": inner, "bias": [0] * _HIDDEN, "outer": [0] * _HIDDEN}
        return cls(tuple(prior), {name: np.array(values, np.float32) for name, values in weights.items()})

    @property
    def key(self) -> str:
        return digest(self.features, {name: values.tolist() for name, values in self.weights.items()})

    def __repr__(self) -> str:
        return f"Network({self.key})"

    def rows(self, columns: Mapping[str, Sequence[float] | Floats]) -> Floats:
        """Features by name, as [option, feature]."""
        return np.stack([np.asarray(columns[name], np.float32) for name in self.features], axis=1)

    def scores(self, rows: Floats) -> Floats:
        return np.asarray(forward(self.weights, rows))


@dataclass(frozen=True, eq=False)
class Decision:
    """Options, as [option, feature], with a weight on each: 1 on the one that was chosen, or shares that sum to 1."""

    rows: Floats
    target: Floats


@dataclass(frozen=True, eq=False)
class Decider:
    """Takes the option with the best score. With `sample`, a seed, it draws from the softmax and keeps a record."""

    network: Network
    sample: tuple[int, ...] = ()
    decisions: list[Decision] = field(default_factory=list, repr=False)

    def choose(self, rows: Floats) -> int:
        scores = self.network.scores(rows)
        if not self.sample:
            return int(scores.argmax())
        chosen = int(
            (scores + np.random.default_rng([*self.sample, len(self.decisions)]).gumbel(size=len(rows))).argmax()
        )
        self.decisions.append(Decision(rows, np.eye(len(rows), dtype=np.float32)[chosen]))
        return chosen
