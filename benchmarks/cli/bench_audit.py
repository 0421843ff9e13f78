"""The commands that measure the audit, and a proxy's shortlist."""

import json
from dataclasses import asdict, replace
from pathlib import Path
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
    suspects: Annotated[bool, Option(help="Also score the top suspect, by the default model and its probe.")] = False,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Score the reflector for logs on failed tau-bench runs in $AGMR_TEST_DATA, beside the first tool error."""
    report = measured(
        bench_failing_step, as_json, runs=runs, count=count, suspects=suspects, store=store, **judges.arguments()
    )
    say(f"In {report.by_the_agent} of {report.runs} runs, the labelled step is the agent's.\n")
    print_table(
        ("step named by", "right", "95% interval"),
        ((way, rate, "{:.0%} to {:.0%}".format(*rate.interval)) for way, rate in report.right.items()),
    )


@app.command()
@grouped
def suspects(
    model: ModelOptions,
    count: Annotated[int | None, Option(min=5, help="Conversations of each domain. By default, all.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the probe that is fitted to all.")] = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Score the probe of audit --suspects on each CompliBench domain, fitted to the other. It resumes."""
    from benchmarks.suspects import bench_suspects

    report = measured(bench_suspects, as_json, count=count, model=model.lazy(), store=store)
    if output:
        output.write_text(json.dumps(asdict(report.probe)) + "\n")
    for name, own in report.domains.items():
        aurocs = {**own.auroc, "the probe's lead over text": own.lead}
        print_table((f"{name}, {own.turns} turns", "AUROC"), ((way, spread(a, 1, ".3f")) for way, a in aurocs.items()))
        named = ", ".join(f"{rate} by {way}" for way, rate in own.named.items())
        say(f"Of the broken turns, the rule is named in {named}. The upper half of the scores has {own.in_top_half}.\n")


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
