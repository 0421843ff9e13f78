"""`python -m benchmarks scaling`."""

from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from agmr.app.cli.options import JsonOption
from agmr.app.cli.output import print_json, print_table, progress_display, say

app = typer.Typer()


@app.command()
def scaling(
    size: Annotated[int, Option(min=1, help="Turns, rules, edits or files in the smaller input.")] = 100,
    repeats: Annotated[int, Option(min=1, help="Rounds of timing.")] = 3,
    model: Annotated[str | None, Option(help="Also build prompts, with this model's tokenizer.")] = None,
    only: Annotated[str, Option(metavar="REGEX", help="Only the cases whose name matches.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Read, edit, store and export at two sizes, one ten times the other, and compare time and memory."""
    from benchmarks.scaling import FACTOR, bench_scaling

    with progress_display() as progress:
        report = bench_scaling(size=size, repeats=repeats, model=model, only=only, progress=progress)
    if as_json:
        return print_json(asdict(report))
    rows = (
        (
            c.case,
            f"{1000 * c.seconds[1]:.0f}",
            f"{c.time_ratio:.1f}",
            f"{c.peak_bytes[1] / 1e6:.1f}",
            f"{c.memory_ratio:.1f}",
        )
        for c in report.cases
    )
    print_table(("case", "ms", "times", "MB", "times"), rows)
    return say(f"\nCPU time and peak heap at size {FACTOR * size}, and as multiples of those at size {size}.")
