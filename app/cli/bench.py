"""`agmr bench`."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer
from typer import Option

from agmr.app.cli.options import STORE, HeadsOption, JsonOption, ModelOptions, QueryOption, StoreOption, grouped
from agmr.app.cli.output import print_json, print_table, progress_display, say

app = typer.Typer(no_args_is_help=True, help="Measure the figures that the docs quote.")


@app.command()
@grouped
def capture(
    model: ModelOptions,
    tokens: Annotated[int, Option(min=1, help="The transcript's length.")] = 2048,
    steps: Annotated[int, Option(min=1, help="Its assistant turns.")] = 20,
    repeats: Annotated[int, Option(min=1, help="Rounds of timing. The median counts.")] = 1,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Time C beside a bare forward pass and run_with_cache. Run it on idle cores."""
    from agmr.app.benchmarks.capture import bench_capture

    with progress_display() as progress:
        report = bench_capture(
            model=model.lazy(), tokens=tokens, steps=steps, repeats=repeats, heads=heads, store=store, progress=progress
        )
    if as_json:
        return print_json(asdict(report))
    say(f"{report.model} ({report.dtype}), {report.tokens} tokens, {report.steps} steps, heads {report.heads}\n")
    print_table(
        ("way", "seconds", "extra GB"),
        ((name, f"{way.seconds:.2f}", f"{way.extra_gb:.2f}") for name, way in report.ways.items()),
    )
    say(f"\n{report.speedup_over_run_with_cache:.2f} times faster than run_with_cache.")
    say(f"{report.ratio_to_sdpa:.2f} times a bare SDPA forward pass.")
    say(f"The largest relative difference from run_with_cache's C is {report.max_relative_error:.1e}.")


@app.command()
@grouped
def diagnosis(
    model: ModelOptions,
    families: Annotated[Literal["unseen", "tuning"], Option(help="Nothing was tuned on the unseen ones.")] = "unseen",
    seeds: Annotated[int, Option(min=1, help="Worlds, of 25 cases each.")] = 4,
    seed: Annotated[int, Option(help="The first world's seed.")] = 1000,
    heads: HeadsOption = None,
    query: QueryOption = "action",
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Plant each kind of fault in runbook memories, and score the diagnosis against the answer key."""
    from agmr.app.benchmarks.diagnosis import bench_diagnosis

    with progress_display() as progress:
        report = bench_diagnosis(
            model=model.lazy(), families=families, seeds=range(seed, seed + seeds), heads=heads, query=query,
            store=store, progress=progress,
        )  # fmt: skip
    if as_json:
        return print_json(asdict(report))
    answers = sorted({answer for row in report.confusion.values() for answer in row})
    print_table(
        ("planted", "F1", *answers),
        (
            (truth, f"{report.f1[truth]:.2f}", *(row.get(a, 0) for a in answers))
            for truth, row in report.confusion.items()
        ),
    )
    low, high = report.segment_interval
    say(f"\nThe faulty segment was found in {report.segment_accuracy:.0%} [{low:.0%}, {high:.0%}] of {report.n} cases.")
    say(f"The pattern's macro-F1 is {report.macro_f1:.2f}.")
