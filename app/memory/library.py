"""A library in the store: from Markdown files and back, managed and searched without an environment."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from agmr.app.setup.models import as_embedder, as_model
from agmr.app.setup.policies import check_options, make_system
from agmr.app.setup.settings import DEFAULT_EMBEDDER, DEFAULT_MODEL, DEFAULT_STORE, PathLike
from agmr.app.setup.writing import staged
from agmr.cache.memories import LogEntry
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_text
from agmr.interp.importers.memories import memory_text
from agmr.interp.policies.entries import Entry, from_memory, to_memory
from agmr.interp.policies.files import FILES, read_entries, unique, write_entries
from agmr.interp.policies.learned.base import Learned
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Request, System
from agmr.interp.policies.training import upkeep
from agmr.interp.protocols import Embedder, Model
from agmr.interp.records import Floats


def read_library(files: PathLike | Sequence[PathLike]) -> list[Entry]:
    """The entries of Markdown files. A folder stands for its AGENTS.md, MEMORY.md and EPISODES.md."""
    entries = []
    for given in map(Path, files if isinstance(files, Sequence) and not isinstance(files, str) else [files]):
        paths = [given / name for name in FILES.values() if (given / name).exists()] if given.is_dir() else [given]
        if not paths:
            raise InputError(f"{given} has none of {', '.join(FILES.values())}")
        for path in paths:
            entries += read_entries(memory_text(read_text(path), str(path)), str(path))
    return unique(entries)


def import_library(
    name: str, files: PathLike | Sequence[PathLike], *, store: PathLike | Store = DEFAULT_STORE
) -> list[Entry]:
    """Make these files' entries, and no others, the library's new version."""
    if not (entries := read_library(files)):
        raise InputError("these files have no entries")
    as_store(store).memories.put(to_memory(name, entries), "imported from files")
    return entries


def export_library(
    name: str, folder: PathLike, *, overwrite: bool = False, store: PathLike | Store = DEFAULT_STORE
) -> list[Path]:
    """Write a file for each kind of entry. A file that is there and would change is kept, unless `overwrite`."""
    entries, texts = from_memory(as_store(store).memories.get(name)), {}
    for kind, file in FILES.items():
        of_kind, path = [entry for entry in entries if entry.kind == kind], Path(folder) / file
        if (path.exists() and read_library(path) != of_kind) or (of_kind and not path.exists()):
            texts[path] = write_entries(of_kind, file)
    if not overwrite and (taken := [path for path in texts if path.exists()]):
        raise InputError(f"{taken[0]} is there and differs. Name another folder, or replace it with --overwrite.")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    with staged({path: text.encode() for path, text in texts.items()}) as finish:
        finish()
    return list(texts)


def manage_library(
    name: str,
    policies: str,
    *,
    options: Mapping[str, Any] | None = None,
    model: PathLike | Model = DEFAULT_MODEL,
    embedder: str | Embedder = DEFAULT_EMBEDDER,
    store: PathLike | Store = DEFAULT_STORE,
) -> list[LogEntry]:
    """Apply managing policies, such as `merge+contradictions`. Each change is a version. `model` counts tokens."""
    memories, system = as_store(store).memories, _system(policies, options, model, "manage")
    current, log = memories.get(name), []
    for reason, library in upkeep(system, Library(from_memory(current), _OnDemand(embedder))):
        changed = to_memory(name, library.entries)
        log.append(memories.commit(changed, current.version, reason))
        current = changed
    return log


def search_library(
    name: str,
    query: str,
    policies: str = "hybrid",
    *,
    options: Mapping[str, Any] | None = None,
    embedder: str | Embedder = DEFAULT_EMBEDDER,
    store: PathLike | Store = DEFAULT_STORE,
) -> list[Entry]:
    """The entries that a task with this description would be given."""
    system, entries = _system(policies, options, DEFAULT_MODEL, "read"), from_memory(as_store(store).memories.get(name))
    return system.read(Request(query), Library(entries, _OnDemand(embedder)))


def token_counter(model: Model) -> Callable[[str], int]:
    return cache(lambda text: len(model.tokenizer.encode([text])[0]))


class _OnDemand:
    """Most policies need no embedder, and so do not wait for one to load."""

    def __init__(self, embedder: str | Embedder) -> None:
        self._load = cache(lambda: as_embedder(embedder))

    def embed(self, texts: Sequence[str]) -> Floats:
        return self._load().embed(texts)


def _system(policies: str, options: Mapping[str, Any] | None, model: PathLike | Model, job: str) -> System:
    check_options([policies], options or {})
    system = make_system(policies, options or {}, {"count_tokens": lambda: token_counter(as_model(model))})
    for name in map(str.strip, policies.split("+")):
        if (policy := system.policies.get(name)) is None or not policy.does(job) or isinstance(policy, Learned):
            raise InputError(f"{name} is no policy that can {job} a library by itself; it works in `agmr eval`")
    return system
