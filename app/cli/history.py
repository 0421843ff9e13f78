"""`agmr history`, `keep`, `undo` and `apply`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import agmr
from agmr.app.cli.options import STORE, JsonOption, StoreOption
from agmr.app.cli.output import print_json, print_patch, print_table, say, shorten, store_flag, warn
from agmr.app.cli.report import print_verdict
from agmr.app.cli.store import opened
from agmr.interp.errors import StoreError

if TYPE_CHECKING:
    from agmr.app.memory.entries import DecidedVerdict
    from agmr.app.memory.history import FileHistory

Episode = Annotated[str | None, Argument(help="Only this episode's memory files. By default, every file.")]
EditArgument = Annotated[str, Argument(help="An id from `agmr history`, or the start of one.")]
FileOption = Annotated[Path | None, Option(help="The file that the edits are for, if it has moved or was not named.")]


def history(
    episode: Episode = None, file: FileOption = None, store: StoreOption = STORE, as_json: JsonOption = False
) -> None:
    """List each memory file's edits: tried, kept or undone, and whether the file has them."""
    found = agmr.history(episode, file=file, store=store)
    if as_json:
        return print_json({"files": [_plain(rule_file) for rule_file in found.files]})
    if not found.entries:
        return say(f"No edit has been tried{' on these files' * bool(episode)}. `agmr verify` tries one.")
    for rule_file in (rule_file for rule_file in found.files if rule_file.entries):
        say(rule_file.name if rule_file.path else f"{rule_file.name} (no file on this machine)", "bold")
        print_table(("edit", "state", "applied", "when", "episode", "evidence", "change"), map(_row, rule_file.entries))
        for conflict in (*rule_file.conflicts, *rule_file.left_out):
            say(f"\n{conflict}", "red")
        say()
    if found.can_apply:
        warn(f"To bring the files up to date: agmr apply{store_flag(store)}")


def keep(edit: EditArgument, store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """Keep an edit, whatever its evidence. `agmr apply` or a patch then writes it."""
    _print_decided(agmr.keep(edit, store=store), store, as_json)


def undo(edit: EditArgument, store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """Drop an edit. If your file has it, the next `agmr apply` or patch takes it out."""
    _print_decided(agmr.undo(edit, store=store), store, as_json)


def apply(
    episode: Episode = None,
    undo: Annotated[bool, Option("--undo", help="Take back the last apply. Its edits stay kept.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the diff, and write nothing.")] = False,
    file: FileOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Write the kept edits into your memory files, and show the diff. Every file changes, or none."""
    done = (agmr.undo_apply if undo else agmr.apply)(episode, file=file, dry_run=dry_run, store=store)
    if as_json:
        return print_json(asdict(done), exact=True)
    if not done.files:
        return warn(f"Nothing to change: {done.note}.")
    print_patch(done.diff)
    back = "" if undo or dry_run else f" To take it back: agmr apply --undo{store_flag(store)}"
    warn(f"{'Would change' if dry_run else 'Changed'} {', '.join(done.files)}.{back}")


def next_step(verdict: "DecidedVerdict", store: Path) -> None:
    """Tell the user what would bring their file in line with this verdict."""
    try:
        found = agmr.history(verdict.episode, store=store)
    except StoreError as error:
        return warn(f"The file's history cannot be read: {error}")
    entry, flag = next((entry for entry in found.entries if entry.id == verdict.id), None), store_flag(store)
    if entry is None or opened(store).get(entry.episode).episode.memory.task:  # an environment's memory is in no file
        return
    if entry.state == "tried":
        warn(f"To keep it{'' if verdict.accepted else ' anyway'}: agmr keep {entry.id[:8]}{flag}")
    elif conflicts := [conflict for conflict in found.conflicts if conflict.entry in (entry.id, "")]:
        warn("\n".join(["It cannot be applied as the file stands:", *map(str, conflicts)]))
    elif found.can_apply:
        warn(f"Edit {entry.id[:8]} is {entry.state}. To bring your files up to date: agmr apply{flag}")
    elif any(rule_file.changed for rule_file in found.files):
        warn(f"Edit {entry.id[:8]} is {entry.state}. For a patch: agmr export {verdict.episode} -o fix.patch{flag}")


def _print_decided(verdict: "DecidedVerdict", store: Path, as_json: bool) -> None:
    if as_json:
        return print_json(verdict.to_dict() | {"id": verdict.id})
    print_verdict(agmr.open_store(store).get(verdict.episode).episode.memory, verdict)
    next_step(verdict, store)


def _row(verdict: "DecidedVerdict") -> tuple[str, ...]:

    change = "; ".join(f"{e.kind} {e.segment} {shorten(e.text, 40)}".strip() for e in verdict.edits[:3])
    change += f"; and {len(verdict.edits) - 3} more" if len(verdict.edits) > 3 else ""
    passed = ", passed" if verdict.state == "tried" and verdict.accepted else ""
    when = f"{datetime.fromtimestamp(verdict.created):%Y-%m-%d %H:%M}" if verdict.created else ""
    applied = "yes" if verdict.applied else ""
    if verdict.superseded:
        applied = f"{applied}, but superseded at {', '.join(verdict.superseded)}".removeprefix(", but ")
    return verdict.id[:8], verdict.state, applied, when, verdict.episode[:8], verdict.evidence + passed, change


def _plain(file: "FileHistory") -> dict[str, Any]:
    entries = [
        {"id": e.id, "state": e.state, "applied": e.applied, "created": e.created, "verdict": e.to_dict()}
        for e in file.entries
    ]
    problems = {name: [asdict(conflict) for conflict in getattr(file, name)] for name in ("conflicts", "left_out")}
    return {"name": file.name, "path": file.path and str(file.path), "entries": entries, "diff": file.diff, **problems}
