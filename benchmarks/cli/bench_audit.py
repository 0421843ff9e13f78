"""The commands that measure the audit, and a proxy's shortlist."""

from dataclasses import replace
from typing import Annotated, Literal

import typer
from typer import Option

from agmr.app.cli.options import STORE, JsonOption, JudgeOptions, ModelOptions, StoreOption, grouped
from agmr.app.cli.output import measured, print_table, say
from benchmarks.audit_scaling import bench_audit_scaling
from benchmarks.cli.bench_repair import spread
from benchmarks.failing_step import bench_failing_step
from benchmarks.proxy import bench_proxy

app = typer.Typer()


@app.command("failing-step")
@grouped
def failing_step(
    judges: JudgeOptions,
    runs: Annotated[Literal["agentrx", "airline"], Option(help="Tune on airline.")] = "agentrx",
    count: Annotated[int | None, Option(min=1, help="Only the first so many runs.")] = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Score the reflector for logs on failed tau-bench runs in $AGMR_TEST_DATA, beside the first tool error."""
    report = measured(bench_failing_step, as_json, runs=runs, count=count, store=store, **judges.arguments())
    say(f"In {report.by_the_agent} of {report.runs} runs, the labelled step is the agent's.\n")
    print_table(
        ("step named by", "right", "95% interval"),
        ((way, rate, "{:.0%} to {:.0%}".format(*rate.interval)) for way, rate in report.right.items()),
    )


@app.command("audit-scaling")
def audit_scaling(
    logs: Annotated[int, Option(min=1, help="The smaller number of logs.")] = 100, as_json: JsonOption = False
) -> None:
    """Time an audit by checks on some real logs, and on ten times as many."""
    report = measured(bench_audit_scaling, as_json, logs=logs)
    print_table(
        ("logs", "seconds", "breaches"), ((n, f"{s:.1f}", report.breaches[n]) for n, s in report.seconds.items())
    )
    say(f"\nTen times the logs take {report.ratio:.1f} times as long.")


@app.command()
@grouped
def proxy(
    model: ModelOptions,
    agent: Annotated[str, Option(help="The model whose decisions are explained.")] = "HuggingFaceTB/SmolLM3-3B",
    also: Annotated[list[str] | None, Option(help="Another proxy beside --model. Repeatable.")] = None,
    seed: Annotated[int, Option(help="Decides the rulebook.")] = 0,
    split: Annotated[Literal["dev", "test"], Option(help="The queries. Tune on dev.")] = "test",
    decisions: Annotated[int, Option(min=1, max=72)] = 60,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Does a proxy's shortlist hold the rule behind a larger model's answer? On Banking77 (by PolyAI). It resumes."""
    report = measured(
        bench_proxy, as_json, agent=replace(model, model=agent).lazy(), seed=seed, split=split, store=store,
        proxies=[model.lazy(), *(replace(model, model=name).lazy() for name in also or ())], decisions=decisions,
    )  # fmt: skip
    say(f"{report.decisions} decisions of {report.agent} under {report.rules} rules; 95% intervals over decisions\n")
    print_table(
        ("ranking", "first, %", "in the top three, %", f"on its {report.mistakes} wrong answers, %"),
        (
            (way, *(spread(own.get(way), 100, ".0f") for own in (report.top1, report.top3, report.wrong)))
            for way in report.top1
        ),
    )
