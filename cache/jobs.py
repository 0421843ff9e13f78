"""A job of the viewer: a run whose worker is another process, and which reports through its folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from agmr.cache.files import publish, read_record, seal
from agmr.cache.runs import Run, Spec
from agmr.interp.importers.rule_files import imports_within

JOB = "job-"


@dataclass(frozen=True)
class Worker:
    """A process. The time of its start tells it from a later one with the same id."""

    pid: int
    started: float

    @classmethod
    def of(cls, pid: int) -> Worker:
        return cls(pid, psutil.Process(pid).create_time())

    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
        return False


@dataclass(frozen=True)
class Ending:
    """`made` holds the ids of the episodes or heads that the job stored.

    An audit that sent nothing, because of its limit, gives the `tokens` that it would have taken.
    """

    state: Literal["done", "failed", "cancelled"]
    message: str = ""
    made: tuple[str, ...] = ()
    tokens: int = 0


class Job(Run):
    @property
    def uploads(self) -> Path:
        """The folder of the files that were uploaded for this job, if there were any."""
        return self.folder / "uploads"

    @contextmanager
    def among_files(self, folder: str, rule_files: Sequence[str] | None) -> Iterator[None]:
        """Work among the uploads, or else in `folder`, so that every name and source is the user's own.

        An uploaded rule file imports only other uploads. One that was typed has an absolute path, and imports freely.
        """
        with ExitStack() as stack:
            stack.enter_context(chdir(self.uploads if self.uploads.is_dir() else folder))
            if self.uploads.is_dir() and not all(Path(name).is_absolute() for name in rule_files or ()):
                stack.enter_context(imports_within(self.uploads))
            yield

    def begin(self, spec: Spec, worker: Worker) -> None:
        """The spec makes a job visible, so it comes last."""
        publish(self.folder / "worker.json", seal(worker))
        publish(self.folder / "spec.json", seal(spec))

    def cancel(self) -> None:
        publish(self.folder / "cancel", b"")

    def is_cancelled(self) -> bool:
        return (self.folder / "cancel").exists()

    def end(self, ending: Ending) -> None:
        publish(self.folder / "ending.json", seal(ending))

    def ending(self) -> Ending | None:
        """None while the job is going on."""
        path = self.folder / "ending.json"
        if not path.exists() and read_record(Worker, self.folder / "worker.json").is_alive():
            return None
        if path.exists():  # looked at again: the worker may have written it and left in between
            return read_record(Ending, path)
        if self.is_cancelled():
            return Ending("cancelled")
        return Ending("failed", "its process ended with no result, as when memory runs out")
