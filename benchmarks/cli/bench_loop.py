"""The commands that play episodes: experiments on the paper's loop, and memory systems."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from agmr.app.cli.loop import print_evaluation
from agmr.app.cli.options import (
    STORE,
    EnvOption,
    JsonOption,
    LoopOptions,
    ModelOptions,
    PolicyOption,
    SeedOption,
    StoreOption,
    grouped,
    named_values,
)
from agmr.app.cli.output import measured, print_table, say
from benchmarks.cli.bench_repair import spread
from benchmarks.controls import bench_controls
from benchmarks.library import bench_library
from benchmarks.losses import bench_following, bench_losses

app = typer.Typer()


@app.command()
@grouped
def controls(
    model: ModelOptions,
    loop: LoopOptions,
    env: EnvOption = "runbook",
    tasks: Annotated[int, Option(min=1, help="How many held-out tasks to play.")] = 20,
    split: Annotated[Literal["dev", "test"], Option(help="The held-out split. Tune on dev.")] = "test",
    draws: Annotated[int, Option(min=1, help="Sets of random heads for each task.")] = 3,
    seed: SeedOption = 0,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """The paper's controls: reward without the top heads or random ones, and the most or least used segments."""
    report = measured(
        bench_controls, as_json, env=env, tasks=tasks, split=split, draws=draws, seed=seed, model=model.lazy(),
        settings=loop.settings(), store=store,
    )  # fmt: skip
    say(f"{report.env}, {report.model}, heads {report.heads}, {report.tasks} tasks; 95% intervals over memories\n")
    rows = ((name, spread(own), spread(report.change[name], form="+.1f")) for name, own in report.reward.items())
    print_table(("condition", "reward", "change"), rows)


@app.command()
@grouped
def losses(
    model: ModelOptions,
    loop: LoopOptions,
    env: EnvOption = "scienceworld",
    tasks: Annotated[int, Option(min=1, help="How many training tasks to play.")] = 14,
    seed: SeedOption = 0,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Where the loop's gain is lost: in retrieval, the diagnosis, the edit, or the model's use of a memory."""
    report = measured(
        bench_losses, as_json, env=env, tasks=tasks, seed=seed, model=model.lazy(), settings=loop.settings(),
        store=store,
    )  # fmt: skip
    say(f"{report.env}, {report.model}: {len(report.failures)} of {report.tasks} training tasks failed\n")
    rows = [
        (f.task, f.own_family, f.wanted, f.followed, *(f"{100 * getattr(f, name):.0f}" for name in report.reward))
        for f in report.failures
    ]
    print_table(
        ("task", "its family's memory", "wanted", "followed", "first", "action forced", "edited", "own gold path"),
        [*rows, ("mean", "", "", "", *map(spread, report.reward.values()))],
    )


@app.command()
@grouped
def following(
    model: ModelOptions,
    loop: LoopOptions,
    env: EnvOption = "scienceworld",
    tasks: Annotated[int, Option(min=1, help="How many dev tasks to play.")] = 14,
    seed: SeedOption = 0,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Can the agent follow a memory? Play dev tasks with their own gold paths, and with retrieved ones."""
    report = measured(
        bench_following, as_json, env=env, tasks=tasks, seed=seed, model=model.lazy(), settings=loop.settings(),
        store=store,
    )  # fmt: skip
    rows = ((name, spread(mean), f"{report.solved[name]} of {report.tasks}") for name, mean in report.reward.items())
    print_table(("gold path", "reward", "solved"), rows)


@app.command()
@grouped
def library(
    model: ModelOptions,
    loop: LoopOptions,
    methods: Annotated[
        str, Option(help="As in eval. Gains are over the first.")
    ] = "vector+read-only,read-learned+read-only",
    policy_option: PolicyOption = None,
    data: Annotated[Path | None, Option(help="Banking77's folder. By default, in $AGMR_TEST_DATA.")] = None,
    entries: Annotated[int, Option(min=1, help="The cases in the library.")] = 1000,
    tasks: Annotated[int, Option(min=1, help="How many held-out queries to score, of 308.")] = 154,
    train_tasks: Annotated[int, Option(min=1, help="How many training queries there are, of 308.")] = 96,
    split: Annotated[Literal["dev", "test"], Option(help="The held-out split. Tune on dev.")] = "test",
    seed: SeedOption = 0,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Compare memory systems on a library of cases from Banking77 (by PolyAI). It resumes."""
    settings = replace(loop.settings(), policy_options=named_values("--policy-option", policy_option))
    report = measured(
        bench_library, as_json, methods=methods, data=data, entries=entries, tasks=tasks, train_tasks=train_tasks,
        seed=seed, split=split, model=model.lazy(), settings=settings, store=store,
    )  # fmt: skip
    print_evaluation(report)
