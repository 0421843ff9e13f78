"""`agmr library`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import agmr
from agmr.app.cli.memory import entry_json
from agmr.app.cli.options import STORE, JsonOption, ModelOptions, PolicyOption, StoreOption, grouped, named_values
from agmr.app.cli.output import print_json, print_table, say
from agmr.app.cli.store import opened

if TYPE_CHECKING:
    from agmr.interp.policies.entries import Entry

app = typer.Typer(no_args_is_help=True, help="Keep AGENTS.md, MEMORY.md and episodes as one managed, versioned memory.")
Name = Annotated[str, Argument(help="The library's name among the store's memories.")]


@app.command("import")
def import_(
    name: Name,
    files: Annotated[list[Path], Argument(help="Markdown files, or a folder with AGENTS.md or MEMORY.md.")],
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Make the files' entries the library's new version."""
    _print_entries(agmr.import_library(name, files, store=store), as_json)


@app.command()
def show(name: Name, store: StoreOption = STORE, as_json: JsonOption = False) -> None:
    """Print the entries, with their sources and conflicts."""
    from agmr.interp.policies.entries import from_memory

    _print_entries(from_memory(opened(store).memories.get(name)), as_json)


@app.command()
@grouped
def manage(
    name: Name,
    policies: Annotated[str, Argument(help="Such as merge+contradictions+evict-recency.")],
    model: ModelOptions,
    policy_option: PolicyOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Apply managing policies. Each change is a version, which `agmr memory rollback` undoes."""
    options = named_values("--policy-option", policy_option)
    log = agmr.manage_library(name, policies, options=options, model=model.lazy(), store=opened(store))
    if as_json:
        return print_json({"log": list(map(entry_json, log))})
    return say("\n".join(f"{entry.number}. {entry.reason}" for entry in log) or "Nothing changed.")


@app.command()
def search(
    name: Name,
    query: Annotated[str, Argument(help="A task's description.")],
    policies: Annotated[str, Option(help="vector, bm25 or hybrid.")] = "hybrid",
    policy_option: PolicyOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Print the entries that a task would be given."""
    options = named_values("--policy-option", policy_option)
    _print_entries(agmr.search_library(name, query, policies, options=options, store=opened(store)), as_json)


@app.command()
def export(
    name: Name,
    folder: Annotated[Path, Argument(help="It gets AGENTS.md, MEMORY.md and EPISODES.md.")],
    overwrite: Annotated[bool, Option(help="Replace files that are there and differ.")] = False,
    store: StoreOption = STORE,
) -> None:
    """Write the entries as Markdown that `import` reads back whole."""
    written = agmr.export_library(name, folder, overwrite=overwrite, store=opened(store))
    say("\n".join(f"Wrote {path}" for path in written) or f"{folder} already has these entries.")


def _print_entries(entries: "list[Entry]", as_json: bool) -> None:
    if as_json:
        return print_json({"entries": [asdict(entry) for entry in entries]})
    rows = (
        (e.id, "archived" if e.archived else e.kind, e.text, *map(", ".join, (e.sources, e.conflicts))) for e in entries
    )
    return print_table(("id", "kind", "text", "sources", "conflicts"), rows)
