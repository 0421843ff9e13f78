"""`python -m benchmarks drafts`, `judge`, `judge-cost` and `hook`."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option, Typer

from agmr.app.cli.output import print_json
from agmr.app.setup.endpoints import open_endpoint

app = Typer()
ModelOption = Annotated[str | None, Option(help="The model's name at the endpoint.")]


@app.command()
def drafts(
    half: Annotated[Literal["tuning", "test"], Option(help="Which projects to read.")] = "test",
    endpoint: Annotated[str | None, Option(help="Drafts the checks. Without it, only plain orders get one.")] = None,
    reviewer: Annotated[str | None, Option(help="An endpoint that labels each check as right or wrong.")] = None,
    endpoint_model: ModelOption = None,
) -> None:
    """Draft checks for public rule files, and count the directives that get one."""
    from benchmarks.drafts import bench_drafts

    drafter, judge = (open_endpoint(url, endpoint_model, {}, None) if url else None for url in (endpoint, reviewer))
    print_json(asdict(bench_drafts(half, drafter, judge)))


@app.command()
def judge(
    endpoint: Annotated[str, Option(help="The language model that judges.")],
    endpoint_model: ModelOption = None,
    count: Annotated[int, Option(min=1, help="Conversations of each domain.")] = 30,
) -> None:
    """Score the language-model judge on CompliBench's conversations."""
    from benchmarks.judge import bench_judge

    scores = bench_judge(open_endpoint(endpoint, endpoint_model, {}, None), count)
    print_json({domain: asdict(score) for domain, score in scores.items()})


@app.command("judge-cost")
def judge_cost(
    endpoint: Annotated[str, Option(help="The language model that judges.")], endpoint_model: ModelOption = None
) -> None:
    """Count the tokens that the judge takes on real coding logs, and the known breaches that it finds."""
    from benchmarks.judge import bench_judge_cost

    scores = bench_judge_cost(open_endpoint(endpoint, endpoint_model, {}, None))
    print_json({way: asdict(score) for way, score in scores.items()})


@app.command()
def hook() -> None:
    """Time the hook on one tool call, with 20 checks."""
    from benchmarks.hook import bench_hook

    print_json(bench_hook())
