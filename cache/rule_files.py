"""What the store knows of the user's own files: a copy from each analysis, and a log of the edits that reached them."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from agmr.cache.files import append, last_number, locked, numbered, publish, read_log, read_record, safe_name, seal


@dataclass(frozen=True)
class Copy:
    """`name` is the file's in the segments' sources. `place` is empty for an upload. A character stands for a byte."""

    name: str
    place: str
    content: str


@dataclass(frozen=True)
class Copies:
    files: tuple[Copy, ...]


@dataclass(frozen=True)
class Written:
    place: str
    before: str
    after: str


@dataclass(frozen=True)
class Mark:
    """Whether the file at `place` has the change that `token` names."""

    place: str
    token: str
    applied: bool


@dataclass(frozen=True)
class Application:
    """`files` are logged before they are written, with `marks` that hold if the files turn out to have changed.

    The marks of an entry with no files are sure. `finishes` and `undoes` are the number of an entry with files. One
    that was only `offered`, as a patch or as the taking back of an apply, is no apply that could be undone.
    """

    files: tuple[Written, ...] = ()
    marks: tuple[Mark, ...] = ()
    finishes: int = 0
    undoes: int = 0
    offered: bool = False


class RuleFiles:
    def __init__(self, root: Path) -> None:
        self.folder = root

    def place_of(self, path: Path) -> str:
        """A file beside the store is named from there, so that a copied project never edits the original's files."""
        real, store = Path(os.path.realpath(path)), self.folder.parent.resolve()
        if real.is_relative_to(store / "runs"):
            return ""
        return (real.relative_to(store.parent) if real.is_relative_to(store.parent) else real).as_posix()

    def path_of(self, place: str) -> Path:
        """It may have become a symlink since."""
        return Path(os.path.realpath(self.folder.parent.resolve().parent / place))

    def put_copies(self, episode_id: str, copies: Copies) -> None:
        publish(self._copies_path(episode_id), seal(copies), replace=True)

    def copies(self, episode_id: str) -> Copies | None:
        path = self._copies_path(episode_id)
        return read_record(Copies, path) if path.exists() else None

    def add(self, application: Application) -> int:
        return append(self.folder / "applied", application)

    def log(self) -> dict[int, Application]:
        return {number: entry for number, _, entry in read_log(Application, self.folder / "applied")}

    def last(self) -> Application | None:
        number = last_number(self.folder / "applied")
        return read_record(Application, numbered(self.folder / "applied", number)) if number else None

    def lock(self) -> AbstractContextManager[None]:
        """Held from reading the user's files to writing them."""
        return locked(self.folder / "lock")

    def _copies_path(self, episode_id: str) -> Path:
        return self.folder / "copies" / f"{safe_name(episode_id, 'an episode')}.json"
