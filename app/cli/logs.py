"""`agmr analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from agmr.app.cli.options import STORE, HeadsOption, JsonOption, ModelOptions, QueryOption, StoreOption
from agmr.app.cli.output import print_json, progress_display, viewer_hint, warn
from agmr.app.cli.report import print_outline, print_result

if TYPE_CHECKING:
    from agmr.interp.records import Episode


def analyze(
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="Files or folders. The format is detected.")],
    model: ModelOptions,
    memory: Annotated[
        Path | None, Option(help="A memory file that the prompt holds. By default, the system prompt.")
    ] = None,
    insert_memory: Annotated[bool, Option("--insert-memory", help="Put that file in a prompt that lacks it.")] = False,
    memory_message: Annotated[
        list[int] | None, Option(help="A message that is memory, counted from 0. Repeatable.")
    ] = None,
    memory_tool: Annotated[list[str] | None, Option(help="A tool whose results are memory. Repeatable.")] = None,
    step: Annotated[int | None, Option(help="The step that went wrong. By default, the first tool error.")] = None,
    segment: Annotated[
        str | None, Option(help="The id of the rule that it broke. By default, the nearest in words.")
    ] = None,
    window: Annotated[
        bool, Option("--window", help="Cut old turns to fit the model's context. The memory stays.")
    ] = False,
    window_tokens: Annotated[int | None, Option(min=1, help="Cut old turns to fit this many tokens.")] = None,
    ablate: Annotated[
        bool, Option("--ablate", help="Check each finding causally, at a pass for each of its segments.")
    ] = False,
    heads: HeadsOption = None,
    query: QueryOption = "action",
    dry_run: Annotated[bool, Option("--dry-run", help="Load no model: show the segments and steps.")] = False,
    tokens: Annotated[bool, Option("--tokens", help="Add token ids and positions to the JSON.")] = False,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Show which parts of its memory the agent in a log used, step by step."""
    from agmr.app.jobs import analyze as jobs
    from agmr.app.jobs.read_logs import read_logs
    from agmr.app.results.episode import outline

    choice: dict[str, Any] = {
        "memory": memory,
        "insert_memory": insert_memory,
        "memory_messages": memory_message or (),
        "memory_tools": memory_tool or (),
    }
    if dry_run:
        episodes = read_logs(logs, **choice)
        _warn_of_notes(episodes)
        if as_json:
            return print_json({"episodes": [outline(episode) for episode in episodes]})
        for episode in episodes:
            print_outline(episode)
        return None
    with progress_display() as progress:
        results = jobs.analyze(
            logs, model=model.lazy(), heads=heads, query=query, step=step, segment=segment, store=store,
            window=window_tokens or window, ablate=ablate, progress=progress, **choice,
        )  # fmt: skip
    _warn_of_notes([result.episode for result in results])
    if as_json:
        return print_json({"episodes": [result.to_dict(tokens) for result in results]})
    for result in results:
        print_result(result)
    return viewer_hint(store)


def _warn_of_notes(episodes: "list[Episode]") -> None:
    for episode in episodes:
        for note in episode.notes:
            warn(f"note: {episode.task.id}: {note}")
