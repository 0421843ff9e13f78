"""Compare methods: build each one's memory on training tasks, freeze it, and score held-out tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from agmr.app.jobs.harness import Harness, open_harness
from agmr.app.models import PathLike
from agmr.app.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, Settings, quiet
from agmr.app.statistics import mean_interval
from agmr.cache.bank import StoredBank
from agmr.cache.runs import Run
from agmr.cache.store import Store
from agmr.interp.errors import EnvError, InputError
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Analysis, Memory, Task

METHODS = ("none", "traj", "agmr")


@dataclass(frozen=True)
class Row:
    """One held-out episode. The reward is from 0 to 100."""

    method: str
    task: str
    family: str
    episode: str
    reward: float
    steps: int
    memory_tokens: int


@dataclass(frozen=True)
class FamilyScore:
    n: int
    reward: float
    memory_tokens: float


@dataclass(frozen=True)
class Score:
    """Means over the held-out tasks. `gain` is over the first method, with a paired interval. Intervals are 95%."""

    n: int
    reward: float
    interval: tuple[float, float]
    gain: float
    gain_interval: tuple[float, float]
    success: float
    steps: float
    memory_tokens: float
    reruns: int
    families: dict[str, FamilyScore]


@dataclass(frozen=True)
class Evaluation:
    """`notes` is what the environment says of each family for this report, such as the fault that it planted."""

    run: str
    env: str
    model: str
    split: str
    train_tasks: int
    methods: dict[str, Score]
    notes: dict[str, str]
    rows: tuple[Row, ...]


def evaluate(
    env: str | Environment = "runbook",
    methods: str | Sequence[str] = ("traj", "agmr"),
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store = DEFAULT_STORE,
    tasks: int = 40,
    train_tasks: int = 20,
    seed: int = 0,
    split: Literal["dev", "test"] = "test",
    settings: Settings | None = None,
    progress: OnProgress = quiet,
) -> Evaluation:
    """`none` has no memory, `traj` the raw trajectories, and `agmr` the same trajectories refined."""
    names = list(dict.fromkeys(name.strip() for name in (methods.split(",") if isinstance(methods, str) else methods)))
    if not names or set(names) - set(METHODS):
        raise InputError(f"cannot evaluate the methods {','.join(names)!r}: choose among {', '.join(METHODS)}")
    with open_harness(env, model, store, seed, settings, progress) as harness:
        training, held_out = harness.tasks("train", train_tasks), harness.tasks(split, tasks)
        if shared := {task.id for task in training} & {task.id for task in held_out}:
            raise EnvError(f"{harness.env.name} has the task {min(shared)} in both its train and its {split} split")
        with harness.running("eval", train_tasks=len(training)) as job:
            seeds = harness.seeded_bank(job, f"{job.id}-seed")
            rows: dict[str, list[Row]] = {}
            scores = {}
            for name in names:
                memories, reruns = _build(harness, job, name, seeds, training)
                rows[name] = []
                for done, task in enumerate(held_out):
                    harness.report(job, done, len(held_out), f"Scoring {name} on {task.id}")
                    rows[name].append(_row(name, harness.attempt(task, memories)))
                scores[name] = _score(rows[name], rows[names[0]], reruns)
            harness.report(job, len(held_out), len(held_out), "Finished")
        notes: dict[str, str] = getattr(harness.env, "family_notes", dict)() if harness.settings.seed_memory else {}
        flat = tuple(row for name in names for row in rows[name])
        return Evaluation(
            job.id, harness.env.name, harness.agent.model.info.name, split, len(training), scores, notes, flat
        )


def _build(
    harness: Harness, job: Run, method: str, seeds: StoredBank, training: Sequence[Task]
) -> tuple[list[Memory], int]:
    """A method's frozen memories, and the re-runs that it spent on them."""
    if method == "none":
        return [], 0
    bank = StoredBank(harness.store.memories, f"{job.id}-{method}", job)
    bank.copy(seeds)
    finished = harness.train(job, bank, training, edit=method == "agmr")
    return bank.memories(), sum(len(task.trials) for task in finished)


def _row(method: str, analysis: Analysis) -> Row:
    episode, tokens = analysis.episode, analysis.utilization.memory_tokens
    reward = 100 * (episode.reward or 0.0)
    return Row(method, episode.task.id, episode.task.family, analysis.id, reward, len(episode.steps), tokens)


def _score(rows: Sequence[Row], baseline: Sequence[Row], reruns: int) -> Score:
    rewards = [row.reward for row in rows]
    gains = [row.reward - base.reward for row, base in zip(rows, baseline, strict=True)]
    families = {row.family: [other for other in rows if other.family == row.family] for row in rows}
    return Score(
        n=len(rows),
        reward=fmean(rewards),
        interval=mean_interval(rewards),
        gain=fmean(gains),
        gain_interval=mean_interval(gains),
        success=100 * fmean(reward >= 100 for reward in rewards),
        steps=fmean(row.steps for row in rows),
        memory_tokens=fmean(row.memory_tokens for row in rows),
        reruns=reruns,
        families={
            name: FamilyScore(len(own), fmean(r.reward for r in own), fmean(r.memory_tokens for r in own))
            for name, own in families.items()
        },
    )
