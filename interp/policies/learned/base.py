"""What the learned policies share: their network, and how training tasks train it."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from typing import ClassVar, Literal, Protocol, Self

from pydantic import PositiveInt

from agmr.interp.errors import InputError
from agmr.interp.learning.network import Decider, Network
from agmr.interp.learning.trainers import Each, Optimizer, Rollout, Round, by_worth, grpo
from agmr.interp.policies.entries import Entry
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Policy
from agmr.interp.records import Floats, Task


class Practice(Protocol):
    """The training tasks, played by the system that the policy is part of."""

    tasks: Sequence[Task]
    library: Library
    seed: int
    optimizer: Optimizer
    each: Each

    def attempt(self, policy: Learned, tasks: Sequence[Task]) -> Rollout:
        """The mean reward and the mean number of reminders, with this policy in the place of its untrained self."""

    def influence(self, task: Task, entries: Sequence[Entry]) -> Floats:
        """Each entry's influence on the task's right actions, when all are in the prompt."""


@dataclass(frozen=True, kw_only=True)
class Learned(Policy):
    """It trains for `rounds` rounds of `batch` problems, unless it is given a file of `weights`.

    A `signal` of reward means GRPO, with a `group` of rollouts on each problem.
    """

    tasks_a_problem: ClassVar[int] = 1
    signal: Literal["reward", "influence"] = "reward"
    rounds: PositiveInt = 12
    batch: PositiveInt = 8
    group: int = 4
    weights: str = field(default="", repr=False)
    trained: Decider | None = None

    def __post_init__(self) -> None:
        if self.group < 2:
            raise InputError(f"a group needs at least 2 rollouts to compare, not {self.group}")

    def prior(self) -> Mapping[str, float]:
        """The features that the network sees, each with its weight before training."""
        raise NotImplementedError

    def measure(self, practice: Practice, tasks: Sequence[Task]) -> Iterator[tuple[Floats, Floats]]:
        """Options' features with their worth, from influence."""
        raise NotImplementedError

    def charged(self, rollout: Rollout) -> Rollout:
        """With the cost that this policy pays, in place of the number of reminders."""
        return replace(rollout, cost=0.0)

    @property
    def reads_attention(self) -> bool:
        return False

    @property
    def decider(self) -> Decider:
        return self.trained or Decider(Network.new(self.prior()))

    def using(self, decider: Decider) -> Self:
        return replace(self, trained=decider)

    def training(self, practice: Practice) -> Iterator[tuple[Network, Round]]:
        """The network after each round. The tasks come in a new order each time that all have been used."""
        rng, network = random.Random(practice.seed), Network.new(self.prior(), practice.seed)
        order = chain.from_iterable(rng.sample(practice.tasks, len(practice.tasks)) for _ in count())
        if self.signal == "influence":
            batches = [list(islice(order, self.batch)) for _ in range(self.rounds)]
            return by_worth(
                network,
                batches,
                lambda candidate, tasks: list(self.using(candidate).measure(practice, tasks)),
                practice.optimizer,
            )
        problems = [[list(islice(order, self.tasks_a_problem)) for _ in range(self.batch)] for _ in range(self.rounds)]

        def attempt(decider: Decider, tasks: list[Task]) -> Rollout:
            return self.charged(practice.attempt(self.using(decider), tasks))

        return grpo(network, problems, attempt, practice.optimizer, self.group, practice.seed, practice.each)
