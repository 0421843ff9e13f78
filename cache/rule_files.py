"""What the store knows of the user's own files: where they are, and a copy from each analysis."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from agmr.cache.files import locked, publish, read_record, safe_name, seal


@dataclass(frozen=True)
class Copy:
    """`name` is the file's in the segments' sources. `place` is empty for an upload. A character stands for a byte."""

    name: str
    place: str
    content: str


@dataclass(frozen=True)
class Copies:
    files: tuple[Copy, ...]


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

    def lock(self) -> AbstractContextManager[None]:
        """Held from reading the user's files to writing them."""
        return locked(self.folder / "lock")

    def _copies_path(self, episode_id: str) -> Path:
        return self.folder / "copies" / f"{safe_name(episode_id, 'an episode')}.json"
