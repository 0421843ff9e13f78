"""`agmr bench`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from agmr.app.cli.options import STORE, HeadsOption, JsonOption, ModelOptions, QueryOption, StoreOption, grouped
from agmr.app.cli.output import print_json, print_table, progress_display, say

if TYPE_CHECKING:
    from agmr.app.benchmarks.meter import Cost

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
    _print_costs(report.ways)
    say(f"\n{report.speedup_over_run_with_cache:.2f} times faster than run_with_cache.")
    say(f"{report.ratio_to_sdpa:.2f} times a bare SDPA forward pass.")
    say(f"The largest relative difference from run_with_cache's C is {report.max_relative_error:.1e}.")


@app.command()
@grouped
def rollouts(
    model: ModelOptions,
    episodes: Annotated[int, Option(min=1, help="How many play in one batch.")] = 8,
    steps: Annotated[int, Option(min=1, help="The most that each may take.")] = 5,
    decoding: Annotated[Literal["choice", "free"], Option(help="As in `agmr run`.")] = "choice",
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Time a batch of episodes beside one at a time, and beside transformers' generate. Run it on idle cores."""
    from agmr.app.benchmarks.rollouts import bench_rollouts

    with progress_display() as progress:
        report = bench_rollouts(
            model=model.lazy(), episodes=episodes, steps=steps, decoding=decoding, heads=heads, store=store,
            progress=progress,
        )  # fmt: skip
    if as_json:
        return print_json(asdict(report))
    say(f"{report.model} ({report.dtype}), {report.episodes} episodes, {report.decoding} decoding\n")
    _print_costs(report.ways)
    say(f"\nThe batch plays {report.speedup_over_generate:.2f} times as many episodes an hour as generate.")
    say(f"A rollout that measures C takes {report.cost_of_measuring:.2f} times as long as one that does not.")
    say("Every way played the same episodes." if report.same_episodes else "The ways' episodes differ.")


def _print_costs(ways: "dict[str, Cost]") -> None:
    rows = ((name, f"{way.seconds:.2f}", f"{way.extra_gb:.2f}") for name, way in ways.items())
    print_table(("way", "seconds", "extra GB"), rows)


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
    from agmr.app.benchmarks.faithfulness import Estimate, bench_faithfulness

    with progress_display() as progress:
        report = bench_faithfulness(
            trajectories=trajectories, logs=log or (), model=model.lazy(), episodes=episodes, max_tokens=max_tokens,
            store=store, progress=progress,
        )  # fmt: skip
    if as_json:
        return print_json(asdict(report))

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
    return say(f"\n{report.model}; drops are in nats; 95% bootstrap intervals over steps.")


@app.command()
def retrieval(
    entries: Annotated[int, Option(min=1, help="The library's size.")] = 100_000,
    queries: Annotated[int, Option(min=1, help="How many reads to time.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """Time reads from a large synthetic library, after the query is embedded. Run it on idle cores."""
    from agmr.app.benchmarks.retrieval import bench_retrieval

    with progress_display() as progress:
        report = bench_retrieval(entries=entries, queries=queries, progress=progress)
    if as_json:
        return print_json(asdict(report))
    rows = (
        (name, f"{r.median_ms:.1f}", f"{r.slowest_ms:.1f}", f"{r.found:.0%}") for name, r in report.policies.items()
    )
    print_table(("policy", "median ms", "slowest ms", "found"), rows)
    return say(f"\nA sorted scan takes {report.sorted_scan_ms:.0f} ms, and indexing {report.index_seconds:.1f} s.")


@app.command()
def viewer(
    episodes: Annotated[int, Option(min=1, help="How many the large store holds.")] = 10_000,
    size: Annotated[int, Option(min=5, help="Segments and steps of its newest episode.")] = 200,
    repeats: Annotated[int, Option(min=1, help="Rounds of timing. The median counts.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """Time the viewer in Chromium, on a large store beside a small one. Run it on idle cores."""
    from agmr.app.benchmarks.viewer import bench_viewer

    with progress_display() as progress:
        report = bench_viewer(episodes=episodes, size=size, repeats=repeats, progress=progress)
    if as_json:
        return print_json(asdict(report))
    pairs = {
        name: (getattr(report.small, name), getattr(report.large, name)) for name in ("first_page", "draw", "click")
    }
    return print_table(
        ("seconds", *(f"{t.episodes:,} episodes, {t.size} by {t.size}" for t in (report.small, report.large)), "ratio"),
        (
            (name.replace("_", " "), f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}")
            for name, (small, large) in pairs.items()
        ),
    )
