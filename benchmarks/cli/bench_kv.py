"""`python -m benchmarks kv`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import agmr
from agmr.app.cli.options import STORE, HeadsOption, JsonOption, ModelOptions, StoreOption, grouped
from agmr.app.cli.output import measured, print_table, say
from benchmarks.cli.bench_repair import spread
from benchmarks.kv import bench_kv


@grouped
def kv(
    model: ModelOptions,
    data: Annotated[Path | None, Option(help="Banking77's folder. By default, in $AGMR_TEST_DATA.")] = None,
    entries: Annotated[int, Option(min=1, help="The cases in the library.")] = 1000,
    k: Annotated[int, Option(min=1, help="The cases that each query gets.")] = 8,
    tasks: Annotated[int, Option(min=0, help="The queries to score. With 0, it only times.")] = 308,
    timed: Annotated[int, Option(min=1, help="The queries to time.")] = 12,
    split: Annotated[Literal["dev", "test"], Option(help="The held-out split. Tune on dev.")] = "test",
    seed: Annotated[int, Option(help="Draws the cases and the queries.")] = 0,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Compare stored keys and values with the same entries in the prompt, on Banking77 (by PolyAI). It resumes."""
    report = measured(
        bench_kv, as_json, data=data, entries=entries, k=k, tasks=tasks, timed=timed, split=split, seed=seed,
        model=model.lazy(), settings=agmr.Settings(heads=heads), store=store,
    )  # fmt: skip
    say(f"{report.model} ({report.dtype}), {report.k} of {report.entries:,} cases for each query\n")
    if report.reward:
        print_table(("way", "reward"), ((way, spread(own)) for way, own in report.reward.items()))
        say(f"kv less vector: {spread(report.gain, form='+.1f')}, on {report.tasks} {split} queries; 95% intervals.\n")
    print_table(
        ("first token", "seconds", "CPU seconds", "tokens read"),
        ((way, f"{t.seconds:.3f}", f"{t.cpu_seconds:.3f}", f"{t.tokens:.0f}") for way, t in report.first_token.items()),
    )
    say(f"kv is {report.speedup:.1f} times sooner, and {report.cpu_speedup:.1f} times in CPU time.")
    say(f"An entry's file has {report.entry_bytes:,.0f} bytes.")
