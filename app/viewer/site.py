"""What every page shares: the store, the jobs, and the view that the URL holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import get_args
from urllib.parse import parse_qsl, urlencode

from agmr.app.results.episode import ResultStore
from agmr.app.viewer.launcher import Launcher
from agmr.cache import hdf5
from agmr.cache.store import Listing
from agmr.interp.records import Analysis, Scale, Trial

View = Mapping[str, str]


class ViewedStore(ResultStore):
    """Keeps the last few episodes in memory, since every click reads one. The server's threads share it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = Lock()

    def listing(self) -> Listing:
        with self._lock:  # or each waiting request would index the same new files
            return super().listing()

    def trials(self) -> list[Trial]:
        with self._lock:
            return super().trials()

    def neighbours(self, episode_id: str) -> tuple[str, str]:
        """The next newer and the next older episode, or "". The last listing serves, if it has this one."""
        known = self._index.entries if self._index else {}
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
    """`model` analyses uploads and scores heads. `env` is the user's own environment, if they named it."""

    store: ViewedStore
    launcher: Launcher
    model: str
    env: str | None


def view_of(search: str | None) -> View:
    return dict(parse_qsl((search or "").lstrip("?")))


def href(**view: object) -> str:
    return f"/?{urlencode({name: value for name, value in view.items() if value not in (None, '')})}"


def scale_of(view: View) -> Scale:
    return next((scale for scale in get_args(Scale) if scale == view.get("scale")), "raw")
