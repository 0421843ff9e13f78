"""The commands that measure quality."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from agmr.app.cli.options import STORE, HeadsOption, JsonOption, ModelOptions, QueryOption, StoreOption, grouped
from agmr.app.cli.output import measured, print_table, say
from benchmarks.cli import (
    bench_audit,
    bench_checks,
    bench_kv,
    bench_logs,
    bench_loop,
    bench_repair,
    bench_replay,
    bench_scaling,
    speed,
)
from benchmarks.diagnosis import bench_diagnosis
from benchmarks.faithfulness import bench_faithfulness

app = typer.Typer(no_args_is_help=True, help="Measure the figures that the docs quote. Time on idle cores.")
app.add_typer(bench_repair.app)
app.add_typer(bench_loop.app)
app.add_typer(speed.app)
app.command()(bench_replay.replay)
app.add_typer(bench_checks.app)
app.command()(bench_kv.kv)
app.add_typer(bench_logs.app)
app.add_typer(bench_audit.app)
app.add_typer(bench_scaling.app)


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
    report = measured(
        bench_diagnosis, as_json, model=model.lazy(), families=families, seeds=range(seed, seed + seeds),
        heads=heads, query=query, store=store,
    )  # fmt: skip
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
    say(f"A rule that reads only the environment's feedback found it in {report.feedback_accuracy:.0%}.")
    say(f"The pattern's macro-F1 is {report.macro_f1:.2f}.")


@app.command()
@grouped
def faithfulness(
    model: ModelOptions,
    trajectories: Annotated[Path | None, Option(help="ReAct's alfworld_3prompts.json.")] = None,
    log: Annotated[list[Path] | None, Option(help="Logs with a system prompt. Repeatable.")] = None,
    episodes: Annotated[int | None, Option(min=1, help="At most this many from each set.")] = None,
    max_tokens: Annotated[int, Option(min=1, help="Score a log's steps up to this length.")] = 4096,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Compare heads and baselines with ablation. By default both sets come from $AGMR_TEST_DATA. It resumes."""
    from benchmarks.faithfulness import Estimate

    report = measured(
        bench_faithfulness, as_json, trajectories=trajectories, logs=log or (), model=model.lazy(),
        episodes=episodes, max_tokens=max_tokens, store=store,
    )  # fmt: skip

    def spread(e: Estimate, scale: int, form: str) -> str:
        return "{:{f}} [{:{f}}, {:{f}}]".format(*(scale * value for value in (e.mean, *e.interval)), f=form)

    for name, found in report.sets.items():
        say(
            f"\n{name}: {found.steps} steps of {found.episodes} episodes, {found.clear_steps} of them over 1 nat",
            "bold",
        )
        say(f"Chance is {found.chance:.0%}, and the best possible top-1 drop is {found.best_drop:.2f}.")
        print_table(
            ("ranking", "top-1 %", "over all heads", "over 1 nat", "top-1 drop", "top-3 drop", "Spearman"),
            (
                (
                    way,
                    spread(a.top1, 100, ".0f"),
                    spread(a.top1_gain, 100, "+.0f"),
                    "" if a.top1_clear is None else f"{100 * a.top1_clear:.0f}",
                    *(spread(e, 1, ".2f") for e in (a.top1_drop, a.top3_drop, a.spearman)),
                )
                for way, a in found.methods.items()
            ),
        )
    return say(f"\n{report.model}; drops are in nats; 95% bootstrap intervals over memories.")
