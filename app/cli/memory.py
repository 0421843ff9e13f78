"""`agmr memory`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import agmr
from agmr.app.cli.options import STORE, JsonOption, StoreOption
from agmr.app.cli.output import print_file, print_json, print_records, print_table, say
from agmr.app.cli.report import print_diff
from agmr.app.cli.store import opened

if TYPE_CHECKING:
    from agmr.cache.memories import LogEntry

app = typer.Typer(no_args_is_help=True, help="Read, compare, roll back and move versioned memories.")
Name = Annotated[str, Argument(help="A name from `agmr memory list`.")]
Version = Annotated[str | None, Argument(help="A number from the log, or the start of a hash.")]


@app.command("list")
def list_memories(store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """List the memories. A damaged one is named and skipped."""
    from agmr.cache.files import each_that_opens

    memories = opened(store).memories

    def row(name: str) -> dict[str, object]:
        m, entries = memories.get(name), len(memories.log(name))
        return {"name": m.name, "version": m.version, "entries": entries, "segments": len(m.segments), "task": m.task}

    rows = list(each_that_opens(row, memories.names()))
    if as_json:
        return print_json({"memories": rows})
    if not rows:
        return say(f"{store} has no memories. `agmr refine` and `agmr memory import FILE` make some.")
    print_records(rows)


@app.command()
def show(name: Name, version: Version = None, store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """Print a memory's segments."""
    memory = opened(store).memories.get(name, version)
    if as_json:
        return print_json(asdict(memory) | {"version": memory.version})
    say(f"{memory.name} at {memory.version}: {memory.task}\n")
    print_table(("id", "text", "observation"), ((s.id, s.text, s.observation) for s in memory.segments))


@app.command()
def log(name: Name, store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """Print a memory's history, with the evidence for each edit."""
    entries = opened(store).memories.log(name)
    if as_json:
        return print_json({"log": list(map(entry_json, entries))})
    print_table(
        ("number", "version", "when", "reason", "evidence"),
        (
            (e.number, e.version, f"{datetime.fromtimestamp(e.created):%Y-%m-%d %H:%M}", e.reason, _evidence(e))
            for e in entries
        ),
    )


@app.command()
def diff(
    name: Name, old: Version = None, new: Version = None, store: StoreOption = STORE, as_json: JsonOption = False
) -> None:
    """Compare two versions. By default, show the last change."""
    memories = opened(store).memories
    before, after = memories.get(name, old or memories.log(name)[-1].parent or None), memories.get(name, new)
    lines = agmr.diff_lines(before, after)
    if as_json:
        rows = [{"sign": sign, "segment": id_, "text": text} for sign, id_, text in lines]
        return print_json({"old": before.version, "new": after.version, "lines": rows})
    say(f"--- {before.version}\n+++ {after.version}")
    print_diff(lines)


@app.command()
def rollback(name: Name, version: Version = None, store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """Restore a version, by default the one before the last change. The log keeps both."""
    _print_entry(name, opened(store).memories.rollback(name, version), as_json)


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help="A memory file, or the JSON that `export` wrote.")],
    name: Annotated[str | None, Option(help="BANK.NAME puts it in a bank. By default, the file's own name.")] = None,
    task: Annotated[str | None, Option(help="What the memory is for: retrieval compares this with each task.")] = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Store a file as a memory's new version."""
    memory = agmr.import_memory(file, name=name, task=task, store=store)
    _print_entry(memory.name, opened(store).memories.log(memory.name)[-1], as_json)


@app.command()
def export(
    name: Name,
    version: Version = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A .md file gets Markdown; any other, JSON.")] = None,
    store: StoreOption = STORE,
) -> None:
    """Write a memory as JSON, which `import` reads back, or as Markdown. Secrets in it are masked."""
    text = agmr.export_memory(name, output, version=version, store=store)
    if output is None:
        print_file(text.encode())


def _evidence(entry: "LogEntry") -> str:
    if not (v := entry.verdict):
        return ""
    return f"{v.evidence}: {v.explanation}" + f" Episodes: {v.episode} -> {v.rerun}." * bool(v.rerun)


def entry_json(entry: "LogEntry") -> dict[str, Any]:
    """The loop's verdicts stand under `trial`, and the others under `verdict`."""
    from agmr.app.memory.entries import DecidedVerdict
    from agmr.app.results.trials import Trial

    plain, v = asdict(entry) | {"trial": None, "verdict": None}, entry.verdict
    if v and v.finding and not entry.undoes:
        return plain | {"trial": asdict(Trial.of(v))}
    return plain | {"verdict": v and DecidedVerdict.of(v, "undone" if entry.undoes else "committed").to_dict()}


def _print_entry(name: str, entry: "LogEntry", as_json: bool) -> None:
    if as_json:
        return print_json({"name": name} | entry_json(entry))
    say(f"{name} is now at {entry.version} (log entry {entry.number}).")
