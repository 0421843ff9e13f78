"""`agmr compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import agmr
from agmr.app.cli.evidence import EpisodeArgument
from agmr.app.cli.options import STORE, HeadsOption, JsonOption, ModelOptions, StoreOption
from agmr.app.cli.output import print_json, print_table, progress_display, say


def compare(
    episode: EpisodeArgument,
    model: ModelOptions,
    heads: HeadsOption = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A figure: .pdf, .png or .svg.")] = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Read an episode on a second model or checkpoint (--model, --revision), and show where attention moved."""
    with progress_display() as progress:
        found = agmr.compare(episode, model.lazy(), heads=heads, store=store, progress=progress)
    if output:
        agmr.export(found, output=output)
    if as_json:
        return print_json(found.to_dict())
    say(f"The first is {found.names[0]}, and the second {found.names[1]}, now episode {found.second.id}.\n")
    return print_table(
        ("step", "first's top segment", "second's", "attention to memory that moved"),
        ((row["step"], row["first"], row["second"], f"{row['moved']:.0%}") for row in found.steps()),
    )
