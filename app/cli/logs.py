"""`agmr analyze`."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agmr.app.cli.options import STORE, HeadsOption, JsonOption, JudgeOptions, ModelOptions, QueryOption, StoreOption
from agmr.app.cli.output import print_json, progress_display, viewer_hint, warn
from agmr.app.cli.report import print_estimates, print_result

LogsArgument = Annotated[list[Path], Argument(metavar="LOG...", help="Files or folders. The format is detected.")]
MemoryOption = Annotated[
    list[Path] | None, Option(help="A rule file of the agent's. Repeatable. By default, the system prompt.")
]
_LONG = "Long logs"


def analyze(
    logs: LogsArgument,
    model: ModelOptions,
    judges: JudgeOptions,
    memory: MemoryOption = None,
    episode: Annotated[str | None, Option(metavar="NAME", help="Only this conversation.")] = None,
    insert_memory: Annotated[bool, Option("--insert-memory", help="Add them to a prompt that lacks them.")] = False,
    memory_message: Annotated[
        list[int] | None, Option(help="A message that is memory, counted from 0. Repeatable.")
    ] = None,
    memory_tool: Annotated[list[str] | None, Option(help="A tool whose results are memory. Repeatable.")] = None,
    step: Annotated[int | None, Option(help="A step that went wrong. By default, the judges say.")] = None,
    segment: Annotated[str | None, Option(help="The id of the rule that it broke. By default, the judges say.")] = None,
    steps: Annotated[
        str | None, Option(help="The steps to measure: 3,10-20,failed,last or all.", rich_help_panel=_LONG)
    ] = None,
    budget: Annotated[
        int | None,
        Option(min=1, help="Tokens of turns to read; more measure more steps. By default 8192.", rich_help_panel=_LONG),
    ] = None,
    whole: Annotated[bool, Option("--whole", help="Read every step whole.", rich_help_panel=_LONG)] = False,
    window: Annotated[
        bool, Option("--window", help="Only cut old turns, to fit the model's context.", rich_help_panel=_LONG)
    ] = False,
    window_tokens: Annotated[
        int | None, Option(min=1, help="Only cut old turns, to fit this many tokens.", rich_help_panel=_LONG)
    ] = None,
    ablate: Annotated[
        bool, Option("--ablate", help="Check each finding causally, at a pass for each of its segments.")
    ] = False,
    heads: HeadsOption = None,
    query: QueryOption = "action",
    dry_run: Annotated[bool, Option("--dry-run", help="Load no model: show the steps, tokens and time.")] = False,
    tokens: Annotated[bool, Option("--tokens", help="Add token ids and positions to the JSON.")] = False,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Show which parts of its memory the agent in a log used, step by step."""
    from agmr.app.jobs import analyze as jobs
    from agmr.app.jobs.estimate import estimate
    from agmr.app.results.episode import outline
    from agmr.interp.context.fit import BUDGET

    skipped: list[dict[str, str]] = []

    def skip(file: str, reason: str) -> None:
        skipped.append({"file": file, "reason": reason})
        warn(f"skipped {file}: {reason}")

    choice: dict[str, Any] = {
        "model": model.lazy(), "memory": memory, "insert_memory": insert_memory,
        "memory_messages": memory_message or (), "memory_tools": memory_tool or (), "step": step, "steps": steps,
        "whole": whole, "window": window_tokens or window, "budget": budget or BUDGET, "skipped": skip,
        "episode": episode, "heads": heads, "query": query,
    }  # fmt: skip
    if dry_run:
        estimates = estimate(logs, checks=judges.checks, **choice)
        _warn_of_notes((e.episode.task.id, e.notes) for e in estimates)
        if not as_json:
            return print_estimates(estimates)
        episodes = [
            outline(e.episode)
            | {"notes": e.notes, "measured": e.steps, "log_tokens": e.log_tokens, "tokens": e.tokens}
            | {"seconds": round(e.seconds, 1)}
            for e in estimates
        ]
        return print_json({"episodes": episodes, "skipped": skipped})
    with progress_display() as progress:
        results = jobs.analyze(
            logs, segment=segment, store=store, ablate=ablate, progress=progress, **choice, **judges.arguments()
        )
    _warn_of_notes((result.episode.task.id, result.episode.notes) for result in results)
    if as_json:
        return print_json({"episodes": [result.to_dict(tokens) for result in results], "skipped": skipped})
    for result in results:
        print_result(result)
    return viewer_hint(store)


def _warn_of_notes(episodes: Iterable[tuple[str, Iterable[str]]]) -> None:
    """Once for each note: the logs of a folder share many."""
    names = defaultdict(list)
    for name, notes in episodes:
        for note in notes:
            names[note].append(name)
    for note, logs in names.items():
        warn(f"note: {logs[0]}{f' and {len(logs) - 1} more' if logs[1:] else ''}: {note}")
