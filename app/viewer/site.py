"""What every page shares: the store, the jobs, and the view that the URL holds."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock
from urllib.parse import urlencode

from agmr.app.results.episode import ResultStore
from agmr.app.viewer.launcher import Launcher
from agmr.cache import hdf5
from agmr.cache.index import Listing
from agmr.interp.errors import InputError
from agmr.interp.records import Analysis, Verdict

View = Mapping[str, str]


class ViewedStore(ResultStore):
    """Keeps the last few episodes in memory, since every click reads one. The server's threads share it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = Lock()

    def listing(self) -> Listing:
        with self._lock:  # or each waiting request would index the same new files
            return super().listing()

    def trials(self) -> list[Verdict]:
        with self._lock:
            return super().trials()

    def neighbours(self, episode_id: str) -> tuple[str, str]:
        """The next newer and the next older episode, or "". The last listing serves, if it has this one."""
        known = self._index.loaded
        episodes = [summary for _, summary in known.values()] if episode_id in known else self.episodes()
        ids = ["", *(e.id for e in sorted(episodes, key=lambda e: -e.created)), ""]
        at = ids.index(episode_id) if episode_id in ids else 0
        return (ids[at - 1], ids[at + 1]) if at else ("", "")

    def _read_episode(self, path: Path) -> Analysis:
        return _episode(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _episode(path: Path, changed: int) -> Analysis:
    return hdf5.read_episode(path)


@dataclass(frozen=True)
class Site:
    """`model` analyses uploads and scores heads. `env` is the user's own environment, if they named it.

    `endpoint` holds the arguments that name the user's own model to a job, or nothing. Only a `local` viewer, which
    listens on loopback, reads the paths that a visitor types and writes to rule files.
    """

    store: ViewedStore
    launcher: Launcher
    model: str
    env: str | None
    endpoint: Mapping[str, str] = field(default_factory=dict)
    local: bool = True


def href(**view: object) -> str:
    return f"/?{urlencode({name: value for name, value in view.items() if value not in (None, '')})}"


def download_href(kind: str, **what: str) -> str:
    return f"/download/{kind}?{urlencode(what)}"


def typed_path(site: Site, typed: str | None) -> str | None:
    """A path as people paste one: perhaps in quotes, or from `~`. It is made absolute, since jobs work elsewhere."""
    if not (typed := (typed or "").strip().strip("\"'")):
        return None
    if not site.local:
        raise InputError("this viewer is open to the network, so it reads no path: upload the files.")
    if not os.path.exists(path := os.path.expanduser(typed)):  # noqa: PTH110, PTH111 (Path's raise on odd names)
        raise InputError(f"there is no file or folder at {typed}")
    return str(Path(path).absolute())
