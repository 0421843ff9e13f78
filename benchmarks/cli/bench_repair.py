"""The commands that measure `explain` and the guided search."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from agmr.app.cli.options import STORE, JsonOption, ModelOptions, StoreOption, grouped
from agmr.app.cli.output import measured, print_table, say
from benchmarks.cli.speed import ShapeOption, TokensOption, print_costs, shaped_model
from benchmarks.explain import bench_explain
from benchmarks.explain_cost import bench_explain_cost
from benchmarks.repair import bench_repair

if TYPE_CHECKING:
    from benchmarks.faithfulness import Estimate

app = typer.Typer()


def spread(estimate: "Estimate | None", scale: int = 1, form: str = ".1f") -> str:
    numbers = (estimate.mean, *estimate.interval) if estimate else ()
    return "{:{f}} [{:{f}}, {:{f}}]".format(*(scale * n for n in numbers), f=form) if numbers else ""


@app.command()
@grouped
def repair(
    model: ModelOptions,
    data: Annotated[Path | None, Option(help="Banking77's folder. By default, in $AGMR_TEST_DATA.")] = None,
    seeds: Annotated[int, Option(min=1, help="Each gives a memory of cases and a rulebook.")] = 4,
    seed: Annotated[int, Option(help="The first seed.")] = 0,
    methods: Annotated[str | None, Option(help="Joined by commas. By default, all.")] = None,
    split: Annotated[Literal["dev", "test"], Option(help="The held-out split. Tune on dev.")] = "test",
    budget: Annotated[int, Option(min=1, help="The tokens that each search may read.")] = 16_000,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Compare the guided search with its controls, gepa and calibration, on Banking77 (by PolyAI). It resumes."""
    report = measured(
        bench_repair, as_json, data=data, seeds=range(seed, seed + seeds), split=split, budget=budget,
        model=model.lazy(), store=store, **{"methods": methods.split(",")} if methods else {},
    )  # fmt: skip
    say(f"{report.model} ({report.dtype}), {split} split; 95% intervals over memories\n")
    memories = list(dict.fromkeys(row.memory for row in report.rows))
    print_table(
        ("method", "accuracy", "guided's lead", *memories),
        (
            (
                name,
                spread(own),
                spread(report.lead.get(name), form="+.1f"),
                *(f"{r.accuracy:.0f}" for r in report.rows if r.method == name),
            )
            for name, own in report.accuracy.items()
        ),
    )


@app.command()
@grouped
def explain(
    model: ModelOptions,
    log: Annotated[Path | None, Option(help="Logs that share a policy. By default, in $AGMR_TEST_DATA.")] = None,
    env: Annotated[str | None, Option(help="Instead, the model's own episodes in this environment.")] = None,
    logs: Annotated[int, Option(min=1, help="How many conversations or dev tasks to take.")] = 14,
    tokens: Annotated[int, Option(min=1, help="Score a log's steps within this many tokens of the policy.")] = 260,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """How often explain names the segment that removing every one names, and what it costs. It resumes."""
    report = measured(
        bench_explain, as_json, env=env, log=log, logs=logs, tokens=tokens, model=model.lazy(), store=store
    )
    rates = {**report.top1, "says that it decides": report.declared, "elsewhere, says that none does": report.undecided}
    print_table(
        ("way", "right", "95% interval"), ((way, r, "{:.0%} to {:.0%}".format(*r.interval)) for way, r in rates.items())
    )
    say(f"\n{report.model} ({report.dtype}), {report.episodes} episodes; {report.cost:.0%} of a sweep's tokens.")


@app.command("explain-cost")
@grouped
def explain_cost(
    model: ModelOptions,
    shape: ShapeOption = None,
    tokens: TokensOption = 1800,
    segments: Annotated[int, Option(min=2, help="The segments of its memory.")] = 100,
    compare: Annotated[bool, Option(help="Without it, take only the gradient, where memory peaks.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Time explain beside removing each segment, and measure its memory."""
    how = {"tokens": tokens, "segments": segments, "compare": compare}
    report = measured(bench_explain_cost, as_json, model=shaped_model(model, shape), **how)
    say(f"{report.model} ({report.dtype}), {report.tokens} tokens, {report.segments} segments\n")
    print_costs(report.ways)
    if compare:
        say(
            f"explain is {report.speedup:.1f} times faster; its removals differ by at most {report.max_error:.1e} nats."
        )
