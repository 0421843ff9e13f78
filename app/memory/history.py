"""One history for each memory file: the edits that were tried, kept and undone, from every episode that had it."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from agmr.app.memory.conflicts import Conflict, ConflictError
from agmr.app.memory.documents import PROMPT_NAME, Document
from agmr.app.memory.entries import DecidedVerdict
from agmr.app.memory.ledger import Ledger, gather, patch_names, redirected
from agmr.app.memory.lines import unified_diff
from agmr.app.memory.marks import Marks, downloads, offer, record_download
from agmr.app.setup.settings import DEFAULT_STORE, PathLike
from agmr.cache.decisions import Application, Mark
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError, StoreError
from agmr.interp.records import Analysis

_LEFT_OUT = "edit %s, to an earlier version of %s, is left out: %s. `agmr history` shows both versions"
_ADVICE = "No file was changed. `agmr undo EDIT` drops an edit; to make it again, analyze the log with today's file."


@dataclass(frozen=True)
class FileHistory:
    """`before` is the file as it is, and `after` with exactly the kept edits. An upload or a prompt has no `path`.

    `left_out` are edits to an earlier version that had lost their place by this analysis. They stop nothing.
    `seen` are the marks that the store lacks of the file as it is, and `made` those that writing `after` calls for.
    `key` names the file's history.
    """

    name: str
    path: Path | None
    entries: tuple[DecidedVerdict, ...]
    before: bytes = field(repr=False)
    after: bytes = field(repr=False)
    conflicts: tuple[Conflict, ...] = ()
    left_out: tuple[Conflict, ...] = ()
    seen: tuple[Mark, ...] = field(default=(), repr=False)
    made: tuple[Mark, ...] = field(default=(), repr=False)
    key: str = field(default="", repr=False)

    @property
    def changed(self) -> bool:
        return self.before != self.after

    @property
    def diff(self) -> str:
        """For people to read, whatever the file's encoding."""
        return text_diff(self.name, self.before, self.after)


@dataclass(frozen=True)
class History:
    """`entries` are oldest first. `last_apply` is the number of the apply that can be undone, or 0."""

    files: tuple[FileHistory, ...]
    entries: tuple[DecidedVerdict, ...]
    last_apply: int = 0
    store: Store | None = field(default=None, repr=False, compare=False)

    @property
    def conflicts(self) -> tuple[Conflict, ...]:
        return tuple(conflict for file in self.files for conflict in file.conflicts)

    @property
    def can_apply(self) -> bool:
        changed = [file for file in self.files if file.changed]
        return bool(changed) and all(file.path for file in changed) and not self.conflicts

    @property
    def can_undo_apply(self) -> bool:
        return bool(self.last_apply)

    def changed_files(self) -> list[FileHistory]:
        """Refuses if any kept edit has lost its place."""
        if self.conflicts:
            raise ConflictError(self.conflicts, _ADVICE)
        for conflict in (conflict for file in self.files for conflict in file.left_out):
            logging.getLogger(__name__).warning(_LEFT_OUT, conflict.entry[:8], conflict.file, conflict.reason)
        return [file for file in self.files if file.changed]

    def on_disk(self, strict: bool) -> History:
        """Without the uploads and prompts. With `strict`, an edit that waits for one of those is an error."""
        if strict and (lost := next((f for f in self.files if not f.path and (f.changed or f.conflicts)), None)):
            kind = "the log's own prompt" if lost.name == PROMPT_NAME else f"the upload {lost.name}"
            raise InputError(f"the edits are to {kind}: name your file with --file, or export a patch")
        files = tuple(file for file in self.files if file.path)
        ids = {entry.id for file in files for entry in file.entries}
        return replace(self, files=files, entries=tuple(entry for entry in self.entries if entry.id in ids))

    def after_downloads(self) -> History:
        """A file with no path cannot be seen, so this takes it to be as the user's last download left it.

        Until an edit is kept or undone, the same download is given again.
        """
        unseen = {file.key: file for file in self.files if not (file.path or file.conflicts)}
        given = [files for files in (downloads(self.store) if self.store else ()) if files.keys() & unseen.keys()]
        now = {key: after for files in given for key, (_, after) in files.items()}
        if given and all(now.get(key, file.before) == file.after for key, file in unseen.items()):
            now |= {key: before for key, (before, _) in given[-1].items()}
        files = (replace(f, before=now.get(f.key, f.before)) if f.key in unseen else f for f in self.files)
        return replace(self, files=tuple(files))

    def record_download(self, name: str | None = None) -> None:
        """Tell the store that the user has been given the changes to the files with no path, or to the named one."""
        files = (file for file in self.files if file.changed and not file.path and name in (None, file.name))
        if self.store:
            with suppress(StoreError):  # a read-only store still exports
                record_download(self.store, {file.key: (file.before, file.after) for file in files})

    @property
    def project(self) -> Path | None:
        """The git repository that holds the changed files, or else the folder that does."""
        if not (folders := [file.path.parent for file in self.files if file.path and file.changed]):
            return None
        common = Path(os.path.commonpath(folders))
        return next((folder for folder in (common, *common.parents) if os.path.lexists(folder / ".git")), common)

    def from_project(self) -> History:
        """With the changed files named from their `project`, for a user who is not in this process's folder."""
        project = self.project
        files = (
            replace(f, name=f.path.relative_to(project).as_posix()) if project and f.path and f.changed else f
            for f in self.files
        )
        return replace(self, files=tuple(files))

    def why_unchanged(self) -> str:
        if passed := [entry for entry in self.entries if entry.state == "tried" and entry.accepted]:
            return f"an edit that passed is not kept yet: `agmr keep {passed[-1].id[:8]}` keeps it"
        if any(entry.state == "kept" for entry in self.entries):
            return "every kept edit has been applied; `agmr keep EDIT` writes one again"
        return "there is no accepted edit; `agmr verify` judges one, and `agmr keep` keeps it"

    def patch(self) -> bytes:
        """A unified diff that `git apply` takes. The store notes it, so as to know it later in the file."""
        if not (files := self.changed_files()):
            raise InputError(f"nothing to patch: {self.why_unchanged()}")
        if len(files) > 1 and any(file.name == PROMPT_NAME and not file.path for file in files):
            raise InputError("some kept edits are to the log's own messages, which are in no file: undo those first")
        for file in files:
            if file.path and file.path.stat().st_nlink > 1:
                logging.getLogger(__name__).warning(
                    "%s has a hard link, which git breaks; `agmr apply` keeps it", file.name
                )
        patch = b"".join(file_patch(file.name, file.before, file.after) for file in files)
        if self.store:
            with suppress(StoreError):  # a read-only store still exports
                self.record_seen()
                for file in files:
                    if file.path:
                        offer(self.store, file.path, file.before, file.after, file.made)
        return patch

    def record_seen(self) -> None:
        """Tell the store which edits have reached the files by way of a patch, while that can still be told."""
        if self.store and (seen := tuple(mark for file in self.files for mark in file.seen)):
            self.store.decisions.add(Application(marks=seen))


def history(
    episode: str | Analysis | None = None,
    *,
    file: PathLike | None = None,
    copies: bool = False,
    store: PathLike | Store = DEFAULT_STORE,
) -> History:
    """The history of an episode's memory files, or of every file that has one. It changes nothing.

    `file` stands in for the one file that the kept edits are to, such as the source of a logged prompt. With `copies`
    nothing outside the store is read: each file is as it was when the episode was analysed.
    """
    store = as_store(store)
    asked = store.get(episode) if isinstance(episode, str) else episode
    ledgers, entries = gather(asked, store)
    ledgers = ledgers if file is None else redirected(ledgers, Path(file), store)
    names, marks = patch_names(ledgers), Marks({} if copies else store.decisions.applications())
    files, reached, waiting, superseded = [], set[str](), set[str](), defaultdict[str, list[str]](list)
    for key, ledger in ledgers.items():
        ledger.part = replace(ledger.part, path=None, reachable=True) if copies else ledger.part
        file_history, had = _file_history(key, names[key], ledger, marks)
        files.append(replace(file_history, key=key))
        for version in ledger.versions.values():
            reached |= {change.entry for change in version.changes if change.token in had}
            waiting |= {change.entry for change in version.wanted if change.token not in had}
            for change in version.superseded:
                superseded[change.entry].append(change.segment)
    entries = [
        replace(e, applied=e.id in reached and e.id not in waiting, superseded=tuple(superseded[e.id])) for e in entries
    ]
    rows = {entry.id: row for row, entry in enumerate(entries)}
    touching = (sorted(rows[id_] for id_ in ledger.entries) for ledger in ledgers.values())
    files = [
        replace(f, entries=tuple(entries[row] for row in entry_rows))
        for f, entry_rows in zip(files, touching, strict=True)
    ]
    return History(tuple(files), tuple(entries), marks.last_apply(ledgers.keys() if asked else None), store)


def text_diff(name: str, before: bytes, after: bytes) -> str:
    if before == after:
        return ""
    hunks = unified_diff(Document(name, before).body, Document(name, after).body)
    return f"--- a/{name}\n+++ b/{name}\n{hunks}".replace("\r\n", "\n")


def file_patch(name: str, before: bytes, after: bytes) -> bytes:
    if (encoding := Document(name, before).encoding).startswith(("utf-16", "utf-32")):
        raise InputError(f"{name} is saved as {encoding}, which git treats as binary; use `agmr apply`")
    hunks = unified_diff(before.decode("latin-1"), after.decode("latin-1"))
    return os.fsencode(f"--- a/{name}\t\n+++ b/{name}\t\n") + hunks.encode("latin-1")


def _file_history(place: str, name: str, ledger: Ledger, marks: Marks) -> tuple[FileHistory, set[str]]:
    """With the tokens of the changes that the file has."""
    tokens = {change.token for version in ledger.versions.values() for change in version.changes}
    path, marked = ledger.part.path, marks.recorded(place) & tokens
    try:
        document = ledger.part.read(name)
    except InputError as error:
        needed = any(change.token not in marked for version in ledger.versions.values() for change in version.wanted)
        advice = "If it has moved, name it with --file" if ledger.part.reachable else "To write it, name it with --file"
        lost = Conflict(name, "", f"{error}. {advice}")
        return FileHistory(name, path, (), b"", b"", (lost,) * needed), marked
    plan, left_out = ledger.plan(document, marks.held(place, document.content))
    seen = tuple(Mark(place, token, token in plan.had) for token in sorted(plan.had ^ marked) if path)
    made = tuple(Mark(place, token, token in plan.has) for token in sorted(plan.had ^ plan.has) if path)
    sides = document.content, plan.after.content
    return FileHistory(name, path, (), *sides, tuple(plan.conflicts), tuple(left_out), seen, made), plan.had
