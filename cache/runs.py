"""A run's folder: what it was asked, what it has finished, and its trials, which are the loop's verdicts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import time_ns
from typing import Any, Literal

from filelock import FileLock, Timeout

from agmr.cache.files import locked, publish, read_record, safe_name, seal
from agmr.interp.errors import StoreError
from agmr.interp.records import Memory, Split, Verdict, digest, slug


@dataclass(frozen=True)
class Recipe:
    """How to make a run's environment and agent again. `env` is empty for one that was given as an object."""

    env: str
    seed: int
    options: dict[str, Any]
    decoding: Literal["choice", "free"]
    thought_tokens: int = 48


@dataclass(frozen=True)
class Spec:
    command: str
    settings: dict[str, Any]
    recipe: Recipe | None = None


@dataclass(frozen=True)
class Played:
    """An episode that a run played, or found in the store. One that had `policies` cannot be re-run without them."""

    split: Split
    policies: bool = False


@dataclass(frozen=True)
class Row:
    """One held-out episode. The reward is from 0 to 100. Tasks with the same `memory` are not independent."""

    method: str
    task: str
    family: str
    episode: str
    reward: float
    steps: int
    memory_tokens: int
    reminders: int = 0
    memory: str = ""
    synthetic: bool = False
    written_by: str = ""


@dataclass(frozen=True)
class Scored:
    """One method's held-out episodes, and the re-runs that building its memory took."""

    method: str
    split: Split
    reruns: int
    rows: tuple[Row, ...]

    @property
    def tasks(self) -> tuple[str, ...]:
        """Methods can be compared only on the same ones."""
        return tuple(row.task for row in self.rows)


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    message: str


@dataclass(frozen=True)
class Finished:
    """One task that a resumed run skips. `stored` names the memory that it added."""

    task: str
    episode: str
    reward: float
    steps: int
    memory: str
    memory_tokens: int
    patterns: tuple[str, ...] = ()
    trials: tuple[str, ...] = ()
    stored: str = ""
    reruns: int = 0
    method: str = "agmr"


@dataclass(frozen=True)
class NewVersion:
    """A new version of a memory, and the `number` that it will have in the log. A new memory has the parent ""."""

    memory: Memory
    number: int
    parent: str
    reason: str
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Draft:
    """All that a training task will do to the bank."""

    finished: Finished
    changes: tuple[NewVersion, ...]
    trials: tuple[Verdict, ...]


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.name

    @contextmanager
    def hold(self, spec: Spec) -> Iterator[None]:
        """Start or resume the run."""
        publish(self.folder / "spec.json", seal(spec))
        try:
            with locked(self.folder / "lock", timeout=1):  # `is_held` takes it for an instant
                yield
        except Timeout as error:
            raise StoreError(f"the run {self.id} is going on in another process") from error

    def spec(self) -> Spec:
        return read_record(Spec, self.folder / "spec.json")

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

    def put_draft(self, key: str, draft: Draft) -> None:
        publish(self._draft_path(key), seal(draft), replace=True)

    def draft(self, key: str) -> Draft | None:
        path = self._draft_path(key)
        return read_record(Draft, path) if path.exists() else None

    def drop_draft(self, key: str) -> None:
        with suppress(OSError):
            self._draft_path(key).unlink()

    def finish(self, key: str, finished: Finished) -> None:
        publish(self._task_path(key), seal(finished))

    def finished(self, key: str) -> Finished | None:
        path = self._task_path(key)
        return read_record(Finished, path) if path.exists() else None

    def tasks(self) -> list[Finished]:
        return [read_record(Finished, path) for path in sorted(self.folder.glob("tasks/*.json"))]

    def add_episode(self, episode_id: str, played: Played) -> None:
        if not (path := self._episode_path(episode_id)).exists():
            publish(path, seal(played))

    def episodes(self) -> list[str]:
        return [path.stem for path in self.folder.glob("episodes/*.json")]

    def played(self, episode_id: str) -> Played | None:
        path = self._episode_path(episode_id)
        return read_record(Played, path) if path.exists() else None

    def put_scored(self, scored: Scored) -> None:
        """The same method on other tasks is another score."""
        name = f"{scored.split}-{slug(scored.method, 'method')}-{digest(scored.method, scored.tasks)[:10]}"
        publish(path := self.folder / "scores" / f"{name}.json", seal(scored), replace=True)
        with suppress(OSError):
            os.utime(path, ns=(time_ns(), time_ns()))  # the system's own stamps are too coarse to keep the order

    def scored(self) -> list[Scored]:
        """In the order in which they were last put. A score may have two files, under an older name and today's."""
        paths = sorted(self.folder.glob("scores/*.json"), key=lambda path: path.stat().st_mtime_ns)
        scores = (read_record(Scored, path) for path in paths)
        return list({(scored.split, scored.method, scored.tasks): scored for scored in scores}.values())

    def add_trial(self, id_: str, trial: Verdict) -> None:
        publish(self._trial_path(id_), seal(trial))

    def trial(self, id_: str) -> Verdict:
        return read_record(Verdict, self._trial_path(id_))

    def _episode_path(self, episode_id: str) -> Path:
        return self.folder / "episodes" / f"{safe_name(episode_id, 'an episode')}.json"

    def _draft_path(self, key: str) -> Path:
        return self.folder / "drafts" / f"{safe_name(key, 'a task')}.json"

    def _task_path(self, key: str) -> Path:
        return self.folder / "tasks" / f"{safe_name(key, 'a task')}.json"

    def _trial_path(self, id_: str) -> Path:
        return self.folder / "trials" / f"{safe_name(id_, 'a trial')}.json"
