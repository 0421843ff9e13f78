"""The commands that measure time and memory."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from agmr.app.cli.options import STORE, HeadsOption, JsonOption, ModelOptions, StoreOption, grouped
from agmr.app.cli.output import measured, print_json, print_table, say
from benchmarks.ablation import bench_ablation
from benchmarks.capture import bench_capture, bench_memory
from benchmarks.retrieval import bench_retrieval
from benchmarks.reuse import bench_reuse
from benchmarks.rollouts import bench_rollouts
from benchmarks.serving import bench_serving
from benchmarks.startup import bench_startup
from benchmarks.viewer import bench_viewer

if TYPE_CHECKING:
    from agmr.app.setup.models import ModelSpec
    from agmr.interp.protocols import Model
    from benchmarks.meter import Cost

app = typer.Typer()
ShapeOption = Annotated[
    Literal["small", "qwen2.5-7b"] | None,
    Option(help="Use random weights of this shape, with the tokenizer of --model.", rich_help_panel="Model"),
]
RepeatsOption = Annotated[int, Option(min=1, help="Rounds of timing.")]
TokensOption = Annotated[int, Option(min=1, help="The transcript's length.")]
StepsOption = Annotated[int, Option(min=1, help="Its assistant turns.")]


def shaped_model(options: ModelOptions, shape: str | None) -> "ModelSpec | Model":
    from benchmarks.shapes import random_model

    return random_model(shape, options.lazy().name, options.device, options.dtype) if shape else options.lazy()


def print_costs(ways: "Mapping[Any, Cost]", what: str = "way") -> None:
    rows = ((name, f"{way.seconds:.3f}", f"{way.extra_gb:.2f}") for name, way in ways.items())
    print_table((what, "seconds", "extra GB"), rows)


@app.command()
@grouped
def capture(
    model: ModelOptions,
    shape: ShapeOption = None,
    tokens: TokensOption = 2048,
    steps: StepsOption = 20,
    repeats: RepeatsOption = 1,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Time C beside a bare forward pass, run_with_cache, output_attentions and, if it is installed, AT2."""
    report = measured(
        bench_capture, as_json, model=shaped_model(model, shape), tokens=tokens, steps=steps, repeats=repeats,
        heads=heads, store=store,
    )  # fmt: skip
    say(f"{report.model} ({report.dtype}), {report.tokens} tokens, {report.steps} steps, heads {report.heads}\n")
    print_costs(report.ways)
    say(f"\n{report.speedup_over_run_with_cache:.2f} times faster than run_with_cache.")
    say(f"{report.ratio_to_sdpa:.2f} times a bare SDPA forward pass.")
    say(f"The largest relative difference from another way's C is {report.max_relative_error:.1e}.")


@app.command()
@grouped
def memory(
    model: ModelOptions,
    shape: ShapeOption = None,
    tokens: Annotated[list[int] | None, Option(min=1, help="A length. Repeatable; by default 1024 and 8192.")] = None,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Measure how the memory that C needs grows with the prompt."""
    from benchmarks.capture import LENGTHS

    report = measured(
        bench_memory, as_json, model=shaped_model(model, shape), tokens=tokens or LENGTHS,
        heads=heads, store=store,
    )  # fmt: skip
    say(f"{report.model} ({report.dtype})\n")
    print_costs(report.lengths, "tokens")
    say(f"\nMemory grows as tokens to the power {report.growth:.2f}.")
    say(f"The largest relative difference from eager attention's C is {report.max_relative_error:.1e}.")


@app.command()
@grouped
def rollouts(
    model: ModelOptions,
    shape: ShapeOption = None,
    episodes: Annotated[int, Option(min=1, help="How many play in one batch.")] = 8,
    steps: Annotated[int, Option(min=1, help="The most that each may take.")] = 5,
    decoding: Annotated[Literal["choice", "free"], Option(help="As in `agmr run`.")] = "choice",
    repeats: RepeatsOption = 1,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Time a batch of episodes beside one at a time, and beside transformers' generate."""
    report = measured(
        bench_rollouts, as_json, model=shaped_model(model, shape), episodes=episodes, steps=steps,
        decoding=decoding,
        repeats=repeats, heads=heads, store=store,
    )  # fmt: skip
    say(f"{report.model} ({report.dtype}), {report.episodes} episodes, {report.decoding} decoding\n")
    print_costs(report.ways)
    say(f"\nThe batch plays {report.speedup_over_generate:.2f} times as many episodes an hour as generate.")
    say(f"A rollout that measures C takes {report.cost_of_measuring:.2f} times as long as one that does not.")
    say("Every way played the same episodes." if report.same_episodes else "The ways' episodes differ.")


@app.command()
@grouped
def serving(
    model: ModelOptions,
    gguf: Annotated[Path | None, Option(help="The same weights for llama.cpp. SmolLM2's are converted here.")] = None,
    episodes: Annotated[int, Option(min=1, help="How many play at once.")] = 8,
    steps: Annotated[int, Option(min=1, help="The most that each may take.")] = 5,
    decoding: Annotated[Literal["choice", "free"], Option(help="As in `agmr run`.")] = "choice",
    thought_tokens: Annotated[int, Option(min=0, help="The longest thought in free decoding.")] = 16,
    heads: HeadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time episodes on a llama.cpp server, which this starts, beside our own batch."""
    report = measured(
        bench_serving, as_json, model=model.lazy(), gguf=gguf, episodes=episodes, steps=steps, decoding=decoding,
        thought_tokens=thought_tokens, heads=heads,
    )  # fmt: skip
    say(f"{report.model} ({report.dtype}) and {report.gguf}, {report.episodes} episodes, {report.decoding} decoding\n")
    print_table(
        ("way", "seconds", "steps", "episodes an hour", "steps an hour, over the batch", "episodes as the batch's"),
        (
            (name, f"{w.seconds:.1f}", w.steps, f"{w.episodes_an_hour:.0f}", f"{w.speedup:.2f}", w.same)
            for name, w in report.ways.items()
        ),
    )


@app.command()
@grouped
def ablation(
    model: ModelOptions,
    shape: ShapeOption = None,
    tokens: TokensOption = 768,
    steps: StepsOption = 20,
    segments: Annotated[int, Option(min=1, help="The segments of its memory.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """Time the ablation matrix beside one pass for each segment and step."""
    report = measured(
        bench_ablation, as_json, model=shaped_model(model, shape), tokens=tokens, steps=steps, segments=segments,
    )  # fmt: skip
    say(f"{report.model} ({report.dtype}), {report.tokens} tokens, {report.segments} by {report.steps}\n")
    print_costs(report.ways)
    say(f"\n{report.speedup:.2f} times faster.")
    say(f"The matrices differ by at most {report.max_error:.1e} nats; their largest cell is {report.max_drop:.2f}.")


@app.command()
@grouped
def reuse(
    model: ModelOptions,
    shape: ShapeOption = None,
    logs: Annotated[int, Option(min=1, help="How many logs share two prompts.")] = 8,
    heads: HeadsOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Count and time what a kept prefix saves, among logs and in a re-run."""
    report = measured(bench_reuse, as_json, model=shaped_model(model, shape), logs=logs, heads=heads, store=store)
    say(f"{report.model} ({report.dtype})\n")
    print_table(
        ("job", "tokens", "shared", "saved", "times faster", "difference in C"),
        (
            (name, job.tokens, job.shared, job.saved, f"{job.speedup:.2f}", f"{job.max_relative_error:.1e}")
            for name, job in report.jobs.items()
        ),
    )


@app.command()
def startup(repeats: RepeatsOption = 9, as_json: JsonOption = False) -> None:
    """Time `agmr --help` beside an interpreter that does nothing."""
    report = bench_startup(repeats=repeats)
    if as_json:
        return print_json(asdict(report))
    say(f"agmr --help takes {report.help:.2f} s, and Python alone {report.python:.2f} s.")


@app.command()
def retrieval(
    entries: Annotated[int, Option(min=1, help="The library's size.")] = 100_000,
    queries: Annotated[int, Option(min=1, help="How many reads to time.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """Time reads from a large synthetic library, after the query is embedded."""
    report = measured(bench_retrieval, as_json, entries=entries, queries=queries)
    rows = (
        (name, f"{r.median_ms:.1f}", f"{r.slowest_ms:.1f}", f"{r.found:.0%}") for name, r in report.policies.items()
    )
    print_table(("policy", "median ms", "slowest ms", "found"), rows)
    return say(f"\nA sorted scan takes {report.sorted_scan_ms:.0f} ms, and indexing {report.index_seconds:.1f} s.")


@app.command()
def viewer(
    episodes: Annotated[int, Option(min=1, help="How many the large store holds.")] = 10_000,
    size: Annotated[int, Option(min=5, help="Steps of its newest episode.")] = 200,
    rules: Annotated[int | None, Option(min=5, help="That episode's rules. By default, as many as steps.")] = None,
    repeats: RepeatsOption = 5,
    as_json: JsonOption = False,
) -> None:
    """Time the viewer in Chromium, on a large store beside a small one."""
    report = measured(bench_viewer, as_json, episodes=episodes, size=size, rules=rules, repeats=repeats)
    pairs = {
        name: (getattr(report.small, name), getattr(report.large, name))
        for name in ("first_page", "draw", "click", "scale")
    }
    return print_table(
        (
            "seconds",
            *(f"{t.episodes:,} episodes, {t.drawn[0]} by {t.size}" for t in (report.small, report.large)),
            "ratio",
        ),
        (
            (name.replace("_", " "), f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}")
            for name, (small, large) in pairs.items()
        ),
    )
