"""The commands of `agmr bench` that experiment on the paper's loop in an environment."""

from typing import Annotated, Literal

import typer
from typer import Option

import agmr
from agmr.app.cli.bench_repair import spread
from agmr.app.cli.options import (
    STORE,
    EnvOption,
    JsonOption,
    LoopOptions,
    ModelOptions,
    SeedOption,
    StoreOption,
    grouped,
)
from agmr.app.cli.output import measured, print_table, say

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
        agmr.bench_controls, as_json, env=env, tasks=tasks, split=split, draws=draws, seed=seed, model=model.lazy(),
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
        agmr.bench_losses, as_json, env=env, tasks=tasks, seed=seed, model=model.lazy(), settings=loop.settings(),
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
