"""A run's folder: what it was asked, what it has finished, and its trials."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from agmr.cache.files import publish, read_record, safe_name, seal
from agmr.interp.errors import StoreError
from agmr.interp.records import Trial


@dataclass(frozen=True)
class Spec:
    command: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    message: str


@dataclass(frozen=True)
class Finished:
    """One task that a resumed run skips. `stored` names the memory that it added at a cold start."""

    task: str
    episode: str
    reward: float
    steps: int
    memory: str
    memory_tokens: int
    patterns: tuple[str, ...] = ()
    trials: tuple[str, ...] = ()
    stored: str = ""


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.name

    @contextmanager
    def hold(self, spec: Spec) -> Iterator[None]:
        """Start or resume the run. The system frees the lock when its holder dies."""
        publish(self.folder / "spec.json", seal(spec))
        lock = FileLock(self.folder / "lock", timeout=1)  # `is_held` takes it for an instant
        try:
            lock.acquire()
        except Timeout as error:
            raise StoreError(f"the run {self.id} is going on in another process") from error
        try:
            yield
        finally:
            lock.release()

    def is_held(self) -> bool:
        try:
            with FileLock(self.folder / "lock", timeout=0):
                return False
        except OSError as error:  # a read-only store has no writer
            return isinstance(error, Timeout)

    def report(self, progress: Progress) -> None:
        publish(self.folder / "progress.json", seal(progress), replace=True)

    def progress(self) -> Progress | None:
        path = self.folder / "progress.json"
        return read_record(Progress, path) if path.exists() else None

    def finish(self, key: str, finished: Finished) -> None:
        publish(self._task_path(key), seal(finished))

    def finished(self, key: str) -> Finished | None:
        path = self._task_path(key)
        return read_record(Finished, path) if path.exists() else None

    def add_trial(self, trial: Trial) -> None:
        publish(self._trial_path(trial.id), seal(trial))

    def trial(self, id_: str) -> Trial:
        return read_record(Trial, self._trial_path(id_))

    def _task_path(self, key: str) -> Path:
        return self.folder / "tasks" / f"{safe_name(key, 'a task')}.json"

    def _trial_path(self, id_: str) -> Path:
        return self.folder / "trials" / f"{safe_name(id_, 'a trial')}.json"
