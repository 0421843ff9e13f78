"""Episodes, findings and verdicts in the terminal."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from agmr.app.cli.output import print_table, say, shorten

if TYPE_CHECKING:
    from agmr.app.jobs.estimate import Estimate
    from agmr.app.memory.entries import DecidedVerdict
    from agmr.app.results.episode import Result
    from agmr.interp.records import Episode, Floats, Memory

OWN_MODEL = "--endpoint tests on your own model."


def print_estimates(estimates: "Sequence[Estimate]") -> None:
    for estimate in estimates:
        print_outline(estimate.episode)
    print_table(
        ("episode", "steps", "measured", "tokens in the log", "to read", "time"),
        (
            (e.episode.task.id, len(e.episode.steps), len(e.steps), f"{e.log_tokens:,}", f"{e.tokens:,}", _time([e]))
            for e in estimates
        ),
    )
    timed = all(e.timed for e in estimates)
    pace = "at the pace of this model's last run here" if timed else "on this CPU, as busy as it is now"
    say(f"\nAbout {sum(e.tokens for e in estimates):,} tokens to read, in about {_time(estimates)} {pace}.")


def _time(estimates: "Sequence[Estimate]") -> str:
    seconds = sum(estimate.seconds for estimate in estimates)
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def print_outline(episode: "Episode") -> None:

    segments = episode.memory.segments
    say(f"{episode.task.id}: {len(segments)} segments, {len(episode.steps)} steps, {episode.outcome}", "bold")
    if segments:
        print_table(("segment", "source", "text"), ((s.id, s.source, shorten(s.text, 90)) for s in segments))
    print_table(
        ("step", "message", "action"),
        (
            (t, s.message, shorten(s.action, 90) + (" (error)" if s.rejected else ""))
            for t, s in enumerate(episode.steps)
        ),
    )
    say()


def print_result(result: "Result") -> None:
    from agmr.app.results.episode import provenance

    say(f"{result.episode.task.id} ({result.episode.outcome}), stored as {result.id}", "bold")
    say(provenance(result))
    _print_matrix(result, result.scaled("share"), "share by step", "{:.0%}".format, "absent")
    print_findings(result)
    say()


def print_ablation(result: "Result") -> None:
    if result.ablation:
        _print_matrix(result, result.ablation.drops, "fall by step", "{:.2f} nats".format, None)


def print_findings(result: "Result") -> None:
    from agmr.app.memory.suggestions import suggestion
    from agmr.app.results.episode import finding_text

    for finding in result.findings:
        say(f"{finding.pattern}: {finding_text(finding)}")
    for edit in suggestion(result):
        say(f"suggested, unverified: {edit.kind} {edit.segment} {shorten(edit.text, 80)}".strip())


def print_verdict(memory: "Memory", verdict: "DecidedVerdict") -> None:
    from agmr.app.results.episode import regression_size
    from agmr.interp.context.edits import apply_edits, changed_lines

    print_diff(changed_lines(memory, apply_edits(memory, verdict.edits)))
    say(f"{verdict.title}. {verdict.explanation}")
    for regression in verdict.regressions:
        say(f"regression: episode {regression.episode}, step {regression.step}, {regression_size(verdict, regression)}")
    if verdict.proxy:
        say(f"{verdict.proxy} {OWN_MODEL}")


def print_diff(lines: Iterable[tuple[str, str, str]]) -> None:
    for sign, id_, text in lines:
        say(f"{sign} [{id_}] {text}", {"-": "red", "+": "green"}.get(sign, ""))


def _print_matrix(
    result: "Result", matrix: "Floats", title: str, show: Callable[[float], str], empty: str | None
) -> None:
    """One shade for each measured step. A row with no cell says `empty`, or is left out."""
    import numpy as np

    from agmr.interp.context.shorten import measured_steps
    from agmr.interp.context.steps import format_steps

    steps = measured_steps(result.episode)
    if len(steps) < len(result.steps):
        say(f"The columns are steps {format_steps(steps)}.")
    if shortened := [t for t in steps if result.steps[t].shortened]:
        say(f"Read shortened: steps {format_steps(shortened)}.")
    matrix = matrix[:, steps]
    shades = "·░▒▓█" if (sys.stdout.encoding or "").lower().startswith("utf") else ".:+*#"
    positive = np.nan_to_num(matrix).clip(0)
    levels = np.ceil(positive / (positive.max() or 1) * len(shades)).clip(1).astype(int) - 1
    print_table(
        ("segment", title, "peak", "text"),
        (
            (
                segment.id,
                Text("".join(" " if np.isnan(v) else shades[n] for v, n in zip(row, level, strict=True)), "blue"),
                empty if np.isnan(row).all() else f"{show(np.nanmax(row))} at {steps[np.nanargmax(row)]}",
                shorten(segment.text, 60),
            )
            for segment, row, level in zip(result.segments, matrix, levels, strict=True)
            if empty or not np.isnan(row).all()
        ),
    )
