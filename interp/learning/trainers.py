"""Two ways to train a network: GRPO on rewards, and regression on a worth that is known for every option."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol, TypeVar

import numpy as np

from agmr.interp.learning.network import Decider, Decision, Network
from agmr.interp.records import Floats

T = TypeVar("T")
Each = Callable[[Callable[[Any], Any], Sequence[Any]], Sequence[Any]]
"""Like `map`, though it may work on several items at once."""


class Optimizer(Protocol):
    def reinforce(self, network: Network, decisions: Sequence[Decision], advantages: Sequence[float]) -> Network:
        """The network after some steps up the clipped objective. It made these decisions itself."""

    def fit(self, network: Network, decisions: Sequence[Decision]) -> Network:
        """The network whose softmax is nearest to the decisions' targets."""


@dataclass(frozen=True)
class Rollout:
    reward: float
    cost: float
    decisions: Sequence[Decision]


@dataclass(frozen=True)
class Round:
    """One point of a learning curve, measured on training tasks before the round's update.

    Under GRPO, `score` is the mean reward and `cost` the mean cost. Under `by_worth`, `score` is the share of
    decisions in which the network's best option had a worth above 0.
    """

    score: float
    cost: float = 0.0


def group_advantages(returns: Sequence[float]) -> list[float]:
    """Each return less its group's mean.

    It is not divided by the group's deviation: a group that differs only in a small cost would then count as much as
    one that differs in success.
    """
    return [value - fmean(returns) for value in returns]


def grpo(
    network: Network,
    batches: Sequence[Sequence[T]],
    attempt: Callable[[Decider, T], Rollout],
    optimizer: Optimizer,
    group: int = 4,
    seed: int = 0,
    each: Each = lambda work, items: list(map(work, items)),
) -> Iterator[tuple[Network, Round]]:
    """A round for each batch of problems: a `group` of sampled rollouts on each problem, and then one update."""
    for number, batch in enumerate(batches):
        draws = [
            (Decider(network, (abs(seed), number, row, member)), problem)
            for row, problem in enumerate(batch)
            for member in range(group)
        ]
        rollouts: Sequence[Rollout] = each(lambda draw: attempt(*draw), draws)
        returns = [rollout.reward - rollout.cost for rollout in rollouts]
        advantages = [a for start in range(0, len(draws), group) for a in group_advantages(returns[start:][:group])]
        if decisions := [decision for rollout in rollouts for decision in rollout.decisions]:
            spread = [a for a, rollout in zip(advantages, rollouts, strict=True) for _ in rollout.decisions]
            network = optimizer.reinforce(network, decisions, spread)
        yield network, Round(fmean(r.reward for r in rollouts), fmean(r.cost for r in rollouts))


def by_worth(
    network: Network,
    batches: Sequence[Sequence[T]],
    measure: Callable[[Decider, Sequence[T]], Sequence[tuple[Floats, Floats]]],
    optimizer: Optimizer,
) -> Iterator[tuple[Network, Round]]:
    """`measure` gives options' features with their worth. The softmax is fitted to each one's share of the good."""
    first, known = network, list[Decision]()
    for batch in batches:
        measured = measure(Decider(network), batch)
        helped = [worth[network.scores(rows).argmax()] > 0 for rows, worth in measured]
        known += [Decision(rows, good / good.sum()) for rows, worth in measured if (good := worth.clip(0)).any()]
        network = optimizer.fit(first, known) if known else first
        yield network, Round(float(np.mean(helped or [0])))
