"""Train a system's learned policies on the training tasks.

Every rollout, influence and update of GRPO is kept as a checkpoint. A run that resumes goes through its rounds again on
those, and so reaches the same weights without the model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from agmr.app.runtime.runner import Runner
from agmr.cache.runs import Played, Run
from agmr.cache.store import Store
from agmr.interp.agent.cases import episode_cases, labelled_case
from agmr.interp.agent.rollout import Agent, act, episode_key
from agmr.interp.agent.scene import Companion
from agmr.interp.evidence.interventions import steerable
from agmr.interp.importers.files import read_bytes
from agmr.interp.learning.network import Decider, Decision, Network
from agmr.interp.learning.trainers import Each, Optimizer, Rollout, Round
from agmr.interp.learning.weights import Weights, decode_weights
from agmr.interp.policies.entries import Entry
from agmr.interp.policies.learned.base import Learned
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Request, System, as_prompt
from agmr.interp.policies.training import upkeep
from agmr.interp.protocols import Environment
from agmr.interp.records import Floats, Memory, Task, digest
from agmr.interp.repair.rankers import InfluenceRanker


@dataclass(frozen=True)
class Learning:
    """A learned policy's file of weights, and its learning curve."""

    policy: str
    weights: str
    curve: tuple[Round, ...]


def trained(
    runner: Runner, run: Run, system: System, library: Library, tasks: Sequence[Task]
) -> tuple[System, list[Learning]]:
    """The system with each of its learned policies trained in turn, or given the weights that its options name."""
    learned, info = [], runner.agent.model.info
    for name, policy in system.policies.items():
        if not isinstance(policy, Learned):
            continue
        heads = runner.agent.heads if policy.reads_attention else ()
        if path := policy.weights:
            weights = decode_weights(read_bytes(Path(path)), path)
            weights.require_fit(name, policy.decider.network, info, heads, path)
        else:
            rounds, practice = (
                list[tuple[Network, Round]](),
                _PracticeOnTasks(runner, run, system, name, library, tasks),
            )
            runner.report(run, 0, policy.rounds, f"Training {name}")
            for done in policy.training(practice):
                rounds.append(done)
                runner.report(run, len(rounds), policy.rounds, f"Training {name}")
            weights = Weights(rounds[-1][0], name, info.name, info.revision, heads, tuple(point for _, point in rounds))
            path = str(runner.store.put_weights(weights))
        system = system.having(name, policy.using(Decider(weights.network)))
        learned.append(Learning(name, path, weights.curve))
    return system, learned


@dataclass(frozen=True)
class _Practised:
    """An episode of practice. Each decision that was made during it has its options' features and its target."""

    reward: float
    reminders: int
    decisions: list[tuple[list[list[float]], list[float]]]


@dataclass(frozen=True)
class _MeasuredInfluence:
    values: list[float]


@dataclass(frozen=True)
class _NewWeights:
    weights: dict[str, list[Any]]


class _Checkpointed:
    """An update's last bits vary with the CPU and its threads, and the next round's rollouts are keyed by them."""

    def __init__(self, optimizer: Optimizer, store: Store) -> None:
        self._optimizer, self._store = optimizer, store

    def reinforce(self, network: Network, decisions: Sequence[Decision], advantages: Sequence[float]) -> Network:
        def update() -> _NewWeights:
            weights = self._optimizer.reinforce(network, decisions, advantages).weights
            return _NewWeights({name: values.tolist() for name, values in weights.items()})

        key = digest(network.key, list(map(_as_lists, decisions)), advantages)
        found = self._store.remembered(f"update-{key}", _NewWeights, update)
        return replace(network, weights={name: np.array(lists, np.float32) for name, lists in found.weights.items()})

    def fit(self, network: Network, decisions: Sequence[Decision]) -> Network:
        return self._optimizer.fit(network, decisions)


class _PracticeOnTasks:
    def __init__(
        self, runner: Runner, run: Run, system: System, name: str, library: Library, tasks: Sequence[Task]
    ) -> None:
        from agmr.interp.models.optimizer import Adam

        self._runner, self._run, self._system, self._name = runner, run, system, name
        self.library, self.tasks, self.seed = library, tasks, runner.recipe.seed
        self.optimizer: Optimizer = _Checkpointed(Adam(), runner.store)
        self.each: Each = partial(runner.pool.each, finished=lambda _: None)

    def attempt(self, policy: Learned, tasks: Sequence[Task]) -> Rollout:
        system, decider = self._system.having(self._name, policy), policy.decider
        *_, library = self.library, *(managed for _, managed in upkeep(system, self.library))
        memories = [as_prompt(system.read(Request.of(task), library)) for task in tasks]
        decisions, runner, companion = list(decider.decisions), self._runner, system.companion(library)
        outcomes = []
        for task, memory in zip(tasks, memories, strict=True):
            play = partial(runner.in_slot, partial(_play, task, memory, companion, decider))
            key = episode_key(runner.agent, runner.env, task, memory, companion)
            outcomes.append(runner.store.remembered(f"practice-{key}", _Practised, play))
            decisions += (Decision(*(np.array(part, np.float32) for part in made)) for made in outcomes[-1].decisions)
        return Rollout(fmean(o.reward for o in outcomes), fmean(o.reminders for o in outcomes), decisions)

    def influence(self, task: Task, entries: Sequence[Entry]) -> Floats:
        """The entries stand in a random order, or the network would learn the model's liking for the last one."""
        runner, order = self._runner, Random(task.id).sample(range(len(entries)), len(entries))
        memory = as_prompt([entries[row] for row in order])

        def measure() -> _MeasuredInfluence:
            if answer := runner.abilities.answer:
                cases = [labelled_case(runner.env, memory, task, answer(task))]
            else:
                episode = runner.play(self._run, Played("train"), task, memory).episode
                cases = episode_cases(episode, runner.reflector.reflect(episode))
            ranker = InfluenceRanker(steerable(runner.agent.model), "action")
            return _MeasuredInfluence(ranker.rank(cases).tolist() if cases else [0.0] * len(entries))

        key = digest(episode_key(runner.agent, runner.env, task, memory), self._run.id)  # the run names the reflector
        found = runner.store.remembered(f"influence-{key}", _MeasuredInfluence, measure)
        return np.array(found.values, np.float32)[np.argsort(order)]


def _play(
    task: Task, memory: Memory, companion: Companion | None, decider: Decider, agent: Agent, env: Environment
) -> _Practised:
    """On a worker, `decider` is a copy, and the very one that the copy of `companion` holds."""
    before = len(decider.decisions)
    episode, _ = act(agent, env, task, memory, companion=companion)
    made = [_as_lists(decision) for decision in decider.decisions[before:]]
    return _Practised(episode.reward or 0.0, episode.reminders, made)


def _as_lists(decision: Decision) -> tuple[list[list[float]], list[float]]:
    return decision.rows.tolist(), decision.target.tolist()
