"""Compare methods: build each one's memory on training tasks, freeze it, and score held-out tasks."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from agmr.app.export.documents import as_csv
from agmr.app.export.figures import FIGURES
from agmr.app.jobs.dry_run import DryRun, check_evaluation
from agmr.app.jobs.systems import live
from agmr.app.memory.library import read_library
from agmr.app.render.charts import reward_chart
from agmr.app.render.figures import CONFIG
from agmr.app.render.tables import frame, html_table
from agmr.app.results.scores import Score, score_methods, score_table
from agmr.app.runtime.guided import SEARCHES, search_bank
from agmr.app.runtime.methods import (
    BASELINES,
    METHODS,
    Method,
    Methods,
    author,
    is_policies,
    learner,
    named_methods,
    own_learner,
)
from agmr.app.runtime.practice import Learning
from agmr.app.runtime.runner import Runner, open_runner, split_tasks
from agmr.app.runtime.training import Training
from agmr.app.setup.config import check_settings
from agmr.app.setup.fingerprint import fingerprint
from agmr.app.setup.outputs import write_output
from agmr.app.setup.plugins import make_method
from agmr.app.setup.policies import policy_names
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.bank import StoredBank
from agmr.cache.runs import Played, Row, Run, Scored
from agmr.cache.store import Store
from agmr.interp.errors import InputError, map_past_waits
from agmr.interp.policies.policy import Policy
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Analysis, Memory, Split, Task, slug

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
    learned: dict[str, list[Learning]] = field(default_factory=dict)  # by method

    @property
    def caveat(self) -> str:
        """A sentence on how many of the tasks are synthetic, if any are."""
        tasks = {row.task: row.synthetic for row in self.rows}
        return f"Synthetic tasks: {sum(tasks.values())} of {len(tasks)}." if any(tasks.values()) else ""

    def to_pandas(self) -> DataFrame:
        """One row for each method and held-out task."""
        return frame(map(asdict, self.rows))

    def write(self, path: PathLike) -> None:
        """By the suffix: the rows as .csv, the scores as a plot (.pdf, .png, .svg, .html), or everything as .json."""
        suffix = output_suffix(path)
        if suffix[1:] in FIGURES:
            from agmr.app.render.canvas import saved
            from agmr.app.render.plots import reward_bars

            return write_output(path, saved(reward_bars(self.methods), suffix[1:]))
        if suffix == ".csv":
            text = as_csv([column.name for column in fields(Row)], map(asdict, self.rows))
        elif suffix == ".html":
            text = reward_chart(self.methods).to_html(config=CONFIG, include_plotlyjs=True)
        else:
            text = json.dumps(asdict(self), indent=1) + "\n"
        return write_output(path, text.encode())

    def _repr_html_(self) -> str:
        caption = f"{self.env}, {self.split} split; 95% intervals. {self.caveat}".strip()
        return html_table(frame(score_table(self.methods)), caption)


def output_suffix(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".csv", ".pdf", ".png", ".svg", ".html", ".json"):
        raise InputError(f"cannot write an evaluation to {path}: use .csv, .pdf, .png, .svg, .html or .json")
    return suffix


@overload
def evaluate(*arguments: Any, dry_run: Literal[True], **keywords: Any) -> DryRun: ...


@overload
def evaluate(
    env: str | Environment = ..., methods: Methods = ..., *, model: PathLike | Model = ...,
    store: PathLike | Store = ..., tasks: int = ..., train_tasks: int = ..., seed: int = ...,
    split: Literal["dev", "test"] = ..., settings: Settings | None = ..., progress: OnProgress = ...,
    dry_run: Literal[False] = ...,
) -> Evaluation: ...  # fmt: skip


def evaluate(  # type: ignore[misc]
    env: str | Environment = "runbook",
    methods: Methods = ("traj", "agmr"),
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store = DEFAULT_STORE,
    tasks: int = 40,
    train_tasks: int = 20,
    seed: int = 0,
    split: Literal["dev", "test"] = "test",
    settings: Settings | None = None,
    progress: OnProgress = quiet,
    dry_run: bool = False,
) -> Evaluation | DryRun:
    """`none` has no memory, `traj` the raw trajectories, and `agmr` the same trajectories refined.

    docs/loop.md explains the baselines and the controls, and docs/policies.md the methods that are made of
    policies. A method may also be your own refiner, reflector or policy: an object, or a dotted path. A mapping gives
    each the name of its row. Gains are over the first method, and over `agmr` for those that follow it.

    A `dry_run` only checks the environment, the endpoints and the memory needed, and estimates episodes and tokens.
    """
    settings = settings or Settings()
    named = named_methods(methods, settings)
    read_library(settings.library)
    if dry_run:
        check_settings(replace(settings, reflector="local", refiner="local"))  # the endpoint has a check of its own
        return check_evaluation(env, named, model, (train_tasks, split, tasks), seed, settings, progress)
    with open_runner("eval", env, model, store, seed, settings, progress) as runner:
        training, held_out = split_tasks(runner.env, train_tasks, split, tasks)
        with runner.running("eval", train_tasks=len(training)) as job:
            compared = _Methods(runner, job, runner.seeds(job), training, split, held_out, named)

            def score(name: str) -> Scored:
                job.put_scored(found := compared.score(name))
                return found

            # C costs little during a rollout and a whole pass later, so a shared episode goes to who needs it first.
            order = sorted(named, key=lambda name: name in BASELINES)
            by_name = dict(zip(order, map_past_waits(score, order), strict=True))
            for method in (scored := [by_name[name] for name in named]):
                job.put_scored(method)  # in the user's order now, since the viewer's gains are over the first
            if settings.measure_all:
                runner.measure_all(job)
            runner.report(job, len(held_out), len(held_out), "Finished")
        notes = runner.abilities.family_notes() if runner.settings.seed_memory else {}
        scores, flat = score_methods(scored), tuple(row for method in scored for row in method.rows)
        about = (job.id, runner.env.name, runner.agent.model.info.name, split, len(training))
        return Evaluation(*about, scores, notes, flat, compared.learned)


@dataclass(frozen=True)
class _Methods:
    """What all methods share."""

    runner: Runner
    job: Run
    seeds: StoredBank
    training: Sequence[Task]
    split: Split
    held_out: Sequence[Task]
    methods: Mapping[str, Method]
    learned: dict[str, list[Learning]] = field(default_factory=dict)

    def score(self, method: str) -> Scored:
        given, s = self.methods.get(method, method), self.runner.settings
        runner = replace(self.runner, measures=s.measure_all or method not in BASELINES)
        if isinstance(given, str | Policy) and is_policies(given):
            tasks, options = (self.training, (self.split, self.held_out)), self._matched(method)
            played, reruns, learned = live(runner, self.job, method, given, self.seeds, *tasks, options)
            self.learned.update({method: learned} if learned else {})
        else:
            memories, reruns = self._build(runner, method, given)
            if s.agent_endpoint:  # no method reads a held-out episode, and its C would now take a pass of its own
                runner = replace(runner, measures=s.measure_all)
            nearest = runner.nearest(self.held_out, memories)
            played = runner.play_all(self.job, Played(self.split), nearest, f"Scoring {method}")
        seeds = self.runner.nearest(self.held_out, self.seeds.memories())
        is_synthetic, writer = runner.abilities.is_synthetic, author(given, runner.settings)
        rows = (
            _row(method, one, seed.name.removeprefix(self.seeds.prefix), is_synthetic(one.episode.task), writer)
            for one, seed in zip(played, seeds.values(), strict=True)
        )
        return Scored(method, self.split, reruns, tuple(rows))

    def _build(self, runner: Runner, method: str, given: Method) -> tuple[list[Memory], int]:
        """A method's frozen memories, and the re-runs that it spent on them."""
        if method == "none":
            return [], 0
        own = None
        if method not in METHODS:  # its fingerprint names its bank alone, so an edit to it retrains no other method
            own = make_method(given, runner.settings, runner.agent.model, runner.store)
            method = f"{slug(method, 'method')}-{fingerprint(own)}"
        bank = StoredBank(runner.store.memories, f"{self.job.id}-{method}")
        if method in SEARCHES:
            reruns = search_bank(runner, self.job, method, self.seeds, bank, self.training)
            return bank.memories(), reruns
        on = (runner, self.job, self.training)
        loop = learner(method, *on) if own is None else own_learner(own, *on)
        bank.copy(self.seeds, loop.prepared)
        finished = Training(runner, self.job, bank, loop, method).on(self.training)
        return bank.memories(), sum(task.reruns for task in finished)

    def _matched(self, method: str) -> dict[str, float]:
        """Controls speak as often as `remind-learned` did on the same tasks, if that is among the methods.

        Otherwise `remind-random` matches the attention trigger. An option that the user gave wins.
        """
        for control, option in (("remind-random", "rate"), ("remind-schedule", "interval")):
            if control not in policy_names(method) or option in self.runner.settings.policy_options:
                continue
            if (leader := method.replace(control, "remind-learned")) not in self.methods:
                if option == "interval":
                    break
                leader = method.replace(control, "remind-attention")
            rows = self.score(leader).rows
            said, chances = sum(row.reminders for row in rows), [row.steps - 1 for row in rows]
            if option == "rate":
                return {option: round(said / max(1, sum(chances)), 3)}
            # The longest interval that gives no fewer reminders.
            enough = (n for n in range(1, 2 + max(chances)) if sum(steps // n for steps in chances) >= said)
            return {option: max(enough)}
        return {}


def _row(method: str, analysis: Analysis, seed: str, synthetic: bool, writer: str) -> Row:
    """Tasks are grouped by the seed memory that they retrieve, or by family if they use one that was learned."""
    episode, tokens = analysis.episode, analysis.utilization.memory_tokens
    reward = 100 * (episode.reward or 0.0)
    task, learned = episode.task, any(placement.message == 0 for placement in episode.placements)
    group = seed or (learned and task.family) or task.id
    return Row(
        method,
        task.id,
        task.family,
        analysis.id,
        reward,
        len(episode.steps),
        tokens,
        episode.reminders,
        group,
        synthetic,
        writer,
    )
