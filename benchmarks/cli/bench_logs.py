"""The commands that measure long logs."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from agmr.app.cli.options import STORE, HeadsOption, JsonOption, ModelOptions, StoreOption, grouped
from agmr.app.cli.output import print_json, print_table, progress_display, say
from agmr.app.setup.settings import DEFAULT_MODEL
from benchmarks.cli.speed import ShapeOption, shaped_model

if TYPE_CHECKING:
    from benchmarks.long_logs import ComparisonReport

app = typer.Typer()
LogsArgument = Annotated[list[Path], Argument(metavar="LOG...", help="Files or folders.")]
MemoryOption = Annotated[list[Path] | None, Option(help="As in `agmr analyze`.")]


@app.command()
@grouped
def shortening(
    logs: LogsArgument,
    model: ModelOptions,
    memory: MemoryOption = None,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Read logs whole and shortened, and compare the time and each step's top segment."""
    from benchmarks.long_logs import bench_shortening

    with progress_display() as progress:
        report = bench_shortening(logs, memory=memory, model=model.lazy(), heads=heads, store=store, progress=progress)
    return print_json(asdict(report)) if as_json else _print_comparison(report)


@app.command()
def int8(
    logs: LogsArgument,
    model: Annotated[str, Option(help="A Hugging Face id or a folder.")] = DEFAULT_MODEL,
    memory: MemoryOption = None,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Read logs on a CPU in float32 and in int8, and compare the time and each step's top segment."""
    from benchmarks.long_logs import bench_int8

    with progress_display() as progress:
        report = bench_int8(logs, memory=memory, model=model, heads=heads, store=store, progress=progress)
    return print_json(asdict(report)) if as_json else _print_comparison(report)


@app.command()
@grouped
def length(
    model: ModelOptions,
    shape: ShapeOption = None,
    tokens: Annotated[int, Option(min=1, help="The long log's length. A tenth must fit the context.")] = 300_000,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Time a very long log with no flags, beside a log of a tenth of its length that is read whole."""
    from benchmarks.long_logs import bench_length

    with progress_display() as progress:
        report = bench_length(
            model=shaped_model(model, shape), tokens=tokens, heads=heads, store=store, progress=progress
        )
    if as_json:
        return print_json(asdict(report))
    seconds = [f"{own:.2f}" for own in report.seconds]
    columns = report.log_tokens, report.tokens_read, report.steps, report.measured, seconds
    print_table(
        ("way", "tokens", "read", "steps", "measured", "seconds"), zip(("no flags", "whole"), *columns, strict=True)
    )
    return say(f"\n{report.model}: the long log takes {report.ratio:.2f} times as long as the short one.")


def _print_comparison(report: "ComparisonReport") -> None:
    print_table(
        ("log", "tokens read", "seconds", "steps", "same top", "in top 3", "with a clear lead", "constant", "moved"),
        (
            (
                c.log, "{:,} to {:,}".format(*c.tokens), "{:.1f} to {:.1f}".format(*c.seconds), c.steps, c.same_top,
                c.top_three, f"{c.clear_same_top} of {c.clear}", c.constant, f"{c.moved:.0%}",
            )
            for c in report.logs
        ),
    )  # fmt: skip
    say(f"\n{report.model}: {report.speedup:.2f} times faster, with the same top in {report.same_top:.0%} of steps.")
