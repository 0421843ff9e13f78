"""Write the kept edits into the user's files, and take that back."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import combinations
from os.path import relpath
from pathlib import Path

from agmr.app.memory.access import allow, is_reachable
from agmr.app.memory.conflicts import ConflictError
from agmr.app.memory.documents import Document
from agmr.app.memory.history import history, text_diff
from agmr.app.memory.marks import written
from agmr.app.setup.settings import DEFAULT_STORE, PathLike
from agmr.app.setup.writing import staged, sweep, write_bytes
from agmr.cache.decisions import Application, Mark, Written
from agmr.cache.store import Store, as_store
from agmr.interp.errors import AgmrError, InputError
from agmr.interp.importers.files import read_bytes
from agmr.interp.records import Analysis

_Contents = Mapping[Path, tuple[bytes, bytes]]  # each file as it is, and as it will be


@dataclass(frozen=True)
class Applied:
    """The files that changed, and their unified diff. With none, `note` says why."""

    files: tuple[str, ...]
    diff: str
    note: str = ""


def apply(
    episode: str | Analysis | None = None,
    *,
    file: PathLike | None = None,
    dry_run: bool = False,
    store: PathLike | Store = DEFAULT_STORE,
) -> Applied:
    """Write the kept edits into an episode's memory files, or into every file that has some: all of them, or none.

    Undone edits are taken out again. An edit whose place is gone or ambiguous raises `ConflictError`. `file` stands
    in for the one file that the edits are to, such as the source of a logged prompt.
    """
    store = _existing(store)
    with nullcontext() if dry_run else store.files.lock():
        found = history(episode, file=file, store=store).on_disk(strict=episode is not None)
        files = found.changed_files()
        contents = {one.path: (one.before, one.after) for one in files if one.path}
        if not dry_run:
            found.record_seen()
            _write(contents, tuple(mark for one in files for mark in one.made), store)
    return _applied(contents, "" if contents else found.why_unchanged())


def undo_apply(
    episode: str | Analysis | None = None,
    *,
    file: PathLike | None = None,
    dry_run: bool = False,
    store: PathLike | Store = DEFAULT_STORE,
) -> Applied:
    """Take back the last apply, or the last one to an episode's files. The user's own changes since then stay.

    The edits stay kept, so the next apply writes them again.
    """
    store = _existing(store)
    with nullcontext() if dry_run else store.files.lock():
        if not (number := history(episode, file=file, store=store).last_apply):
            raise InputError("there is no apply to undo")
        log, contents = store.decisions.applications(), {}
        for wrote in log[number].files:
            path = store.files.path_of(wrote.place)
            if not (is_reachable(path, store) or (file and path == Path(file).resolve())):
                raise InputError(f"{path} is outside this project, and only the store names it; name it with --file")
            contents[path] = _taken_back(path, wrote)
        if not dry_run:
            made = {mark for n, entry in log.items() if number in (n, entry.finishes) for mark in entry.marks}
            _write(contents, tuple(replace(mark, applied=not mark.applied) for mark in made), store, undoes=number)
    return _applied(contents, "the files were as before that apply already")


def _write(contents: _Contents, marks: tuple[Mark, ...], store: Store, undoes: int = 0) -> None:
    """The log is told before the files change, so that after a kill the files themselves show which marks hold."""
    sweep(store.files.folder)
    if not contents:
        return
    _require_distinct(contents)
    files = tuple(written(store, path, *sides) for path, sides in contents.items())
    changed = {path: after for path, (before, after) in contents.items() if before != after}
    with staged(changed, store.files.folder) as finish:
        number = store.decisions.add(Application(files, marks, offered=bool(undoes)))
        try:
            _require_unchanged(contents)
            finish()
            store.decisions.add(Application(marks=marks, finishes=number, undoes=undoes))
        except BaseException:
            _restore(contents)
            with suppress(AgmrError):
                store.decisions.add(Application(undoes=number))
            raise
    for path in contents:
        allow(path, store)


def _require_distinct(contents: _Contents) -> None:
    for one, other in combinations(contents, 2):
        if contents[one] != contents[other] and one.samefile(other):
            raise InputError(f"{_shown(one)} and {_shown(other)} are one file; apply one episode's edits at a time")


def _existing(store: PathLike | Store) -> Store:
    if not (store := as_store(store)).path.is_dir():
        raise InputError(f"there is no store at {store.path}")
    return store


def _taken_back(path: Path, wrote: Written) -> tuple[bytes, bytes]:
    now = Document(_shown(path), read_bytes(path))
    before, after = (Document(now.name, content.encode("latin-1")) for content in (wrote.before, wrote.after))
    if now.content in (before.content, after.content):
        return now.content, before.content
    try:
        return now.content, now.with_changes(after, before).content
    except ConflictError as error:
        raise ConflictError(error.conflicts, "No file was changed. `agmr undo EDIT` takes out a single edit.") from None


def _require_unchanged(contents: _Contents) -> None:
    for path, (before, _) in contents.items():
        if read_bytes(path) != before:
            raise InputError(f"{_shown(path)} was saved by another program just now; run the command again")


def _restore(contents: _Contents) -> None:
    for path, (before, after) in contents.items():
        with suppress(AgmrError):
            if before != after == read_bytes(path):
                write_bytes(path, before)


def _applied(contents: _Contents, note: str) -> Applied:
    changed = {_shown(path): both for path, both in contents.items() if both[0] != both[1]}
    diff = "".join(text_diff(name, *both) for name, both in changed.items())
    return Applied(tuple(changed), diff, "" if changed else note)


def _shown(path: Path) -> str:
    return Path(relpath(path) if path.is_relative_to(Path.cwd()) else path).as_posix()
