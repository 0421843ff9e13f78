"""Start the viewer's jobs. Each is a process of its own, so the viewer loads no model and a reload loses nothing."""

import secrets
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from os import getpid
from threading import Lock
from typing import Any

from agmr.cache.files import publish
from agmr.cache.jobs import JOB, Ending, Job, Worker
from agmr.cache.runs import Spec
from agmr.cache.store import Store
from agmr.interp.errors import InputError, StoreError


class Launcher:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = Store(store.path.absolute()), Lock()
        self._started: list[tuple[Job, subprocess.Popen[bytes]]] = []

    def start(self, command: str, settings: dict[str, Any], uploads: Mapping[str, bytes] | None = None) -> Job:
        """One job at a time: two models on the same cores are far slower than one after the other."""
        with self._lock:
            self._started = [(job, process) for job, process in self._started if process.poll() is None]
            if busy := next((job for job, _ in self._started if job.ending() is None), None):
                raise InputError(f"another job ({busy.spec().command}) is running. Wait for it, or cancel it.")
            job = self._store.job(f"{JOB}{secrets.token_hex(6)}")
            for name, content in (uploads or {}).items():
                publish(job.uploads / name, content)
            # -P keeps the current folder off the path, where a user's own files could shadow a library.
            worker = [sys.executable, "-P", "-m", "agmr.app.jobs.worker", str(self._store.path), job.id, str(getpid())]
            process = subprocess.Popen(worker, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
            try:
                job.begin(Spec(command, settings), Worker.of(process.pid))
            except StoreError:
                process.kill()
                process.communicate()
                raise
            if process.stdin:
                process.stdin.close()
            self._started.append((job, process))
            return job

    def latest(self, *commands: str, **settings: object) -> Job | None:
        """The newest job of one of these commands that has these settings."""
        return self._newest(lambda spec, _: spec.command in commands and settings.items() <= spec.settings.items())

    def settings_of(self, made: str) -> dict[str, Any]:
        """Those of the newest job that read logs and made this episode or audit, if any.

        `uploads` among them is the job that holds the uploaded files.
        """
        job = self._newest(lambda spec, end: "logs" in spec.settings and made in (end.made if end else ()))
        return {"uploads": job.id, **job.spec().settings} if job else {}

    def _newest(self, matches: Callable[[Spec, Ending | None], bool]) -> Job | None:
        for job in self._store.jobs():
            with suppress(StoreError):  # a damaged job is passed over
                if matches(job.spec(), job.ending()):
                    return job
        return None

    def close(self) -> None:
        for job, process in self._started:
            if process.poll() is None:
                with suppress(StoreError, subprocess.TimeoutExpired):
                    if job.ending() is None:
                        job.cancel()
                    process.wait(15)
                process.kill()
                process.wait()
