"""`agmr store`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from agmr.app.cli.options import STORE, JsonOption, StoreOption
from agmr.app.cli.output import print_json, print_table, say, warn
from agmr.interp.errors import InputError

if TYPE_CHECKING:
    from agmr.cache.store import Store

app = typer.Typer(no_args_is_help=True, help="List or check what a store holds.")


def opened(path: Path) -> "Store":
    from agmr.cache.store import Store

    return Store(path)


@app.command("list")
def list_episodes(store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """List the episodes, newest first. A damaged file is named and skipped."""
    listing = opened(store).listing()
    for problem in listing.damaged:
        warn(f"skipped: {problem}")
    if as_json:
        return print_json(asdict(listing))
    if not listing.episodes:
        return say(f"{store} has no episodes. `agmr demo` and `agmr analyze LOG` make some.")
    print_table(
        ("episode", "origin", "task", "reward", "steps", "finding"),
        (
            (e.id, e.origin, e.task, "" if e.reward is None else f"{e.reward:.0%}", e.steps, ", ".join(e.patterns))
            for e in listing.episodes
        ),
    )


@app.command()
def check(store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """Read every file and test its checksums. Exits 1 if any is damaged."""
    if not store.is_dir():
        raise InputError(f"there is no store at {store}")
    problems = opened(store).check()
    if as_json:
        print_json({"ok": not problems, "damaged": problems})
    else:
        say("\n".join(problems) or f"{store} is whole.")
    raise typer.Exit(1 if problems else 0)
