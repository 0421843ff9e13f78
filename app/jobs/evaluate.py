"""Compare methods: build each one's memory on training tasks, freeze it, and score held-out tasks."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from agmr.app.charts import reward_chart
from agmr.app.export.documents import as_csv
from agmr.app.figures import CONFIG
from agmr.app.files import write_bytes
from agmr.app.jobs.harness import Harness, open_harness
from agmr.app.jobs.methods import METHODS, learner
from agmr.app.jobs.training import Training
from agmr.app.scores import Score, score_methods, score_table
from agmr.app.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.app.tables import frame, html_table
from agmr.cache.bank import StoredBank
from agmr.cache.runs import Row, Run, Scored
from agmr.cache.store import Store
from agmr.interp.errors import EnvError, InputError
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Analysis, Memory, Task

if TYPE_CHECKING:
    from pandas import DataFrame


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

    def to_pandas(self) -> DataFrame:
        """One row for each method and held-out task."""
        return frame(map(asdict, self.rows))

    def write(self, path: PathLike) -> None:
        """By the suffix: the rows as .csv, the scores as an offline .html plot, or everything as .json."""
        suffix = check_output(path)
        if suffix == ".csv":
            text = as_csv([field.name for field in fields(Row)], map(asdict, self.rows))
        elif suffix == ".html":
            text = reward_chart(self.methods).to_html(config=CONFIG, include_plotlyjs=True)
        else:
            text = json.dumps(asdict(self), indent=1) + "\n"
        write_bytes(Path(path), text.encode())

    def _repr_html_(self) -> str:
        return html_table(frame(score_table(self.methods)), f"{self.env}, {self.split} split; 95% intervals")


def check_output(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".csv", ".html", ".json"):
        raise InputError(f"cannot write an evaluation to {path}: use .csv, .html or .json")
    if not Path(path).parent.is_dir():
        raise InputError(f"cannot write an evaluation to {path}: its folder does not exist")
    return suffix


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
    """`none` has no memory, `traj` the raw trajectories, and `agmr` the same trajectories refined.

    docs/comparing.md explains the baselines and the controls. Gains are over the first method.
    """
    names = list(dict.fromkeys(name.strip() for name in (methods.split(",") if isinstance(methods, str) else methods)))
    if not names or set(names) - set(METHODS):
        raise InputError(f"cannot evaluate the methods {','.join(names)!r}: choose among {', '.join(METHODS)}")
    with open_harness(env, model, store, seed, settings, progress) as harness:
        training, held_out = harness.tasks("train", train_tasks), harness.tasks(split, tasks)
        if shared := {task.id for task in training} & {task.id for task in held_out}:
            raise EnvError(f"{harness.env.name} has the task {min(shared)} in both its train and its {split} split")
        with harness.running("eval", train_tasks=len(training)) as job:
            seeds = harness.seeded_bank(job, f"{harness.bank_name}-seeds")  # shared, since gold paths can vary
            scored = []
            for name in names:
                memories, reruns = _build(harness, job, name, seeds, training)
                played = harness.attempt(job, split, held_out, memories, f"Scoring {name}")
                scored.append(Scored(name, split, reruns, tuple(_row(name, analysis) for analysis in played)))
                job.put_scored(scored[-1])
            harness.report(job, len(held_out), len(held_out), "Finished")
        notes: dict[str, str] = getattr(harness.env, "family_notes", dict)() if harness.settings.seed_memory else {}
        scores, flat = score_methods(scored), tuple(row for method in scored for row in method.rows)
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
    loop = learner(method, harness, job, training)
    bank.copy(seeds, loop.prepared)
    finished = Training(harness, job, bank, loop, method).on(training)
    return bank.memories(), sum(task.reruns for task in finished)


def _row(method: str, analysis: Analysis) -> Row:
    episode, tokens = analysis.episode, analysis.utilization.memory_tokens
    reward = 100 * (episode.reward or 0.0)
    return Row(method, episode.task.id, episode.task.family, analysis.id, reward, len(episode.steps), tokens)
