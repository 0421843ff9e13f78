"""The process that does one of the viewer's jobs: `python -m agmr.app.jobs.worker STORE JOB PARENT_PID`."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from threading import Thread
from typing import Any

from agmr.app.jobs.ablate import ablate
from agmr.app.jobs.analyze import analyze, read_episode
from agmr.app.jobs.audit import audit
from agmr.app.jobs.demo import demo
from agmr.app.jobs.explain import explain
from agmr.app.jobs.find_heads import control_heads, find_heads
from agmr.app.jobs.measure_step import holds_its_log, measure_step
from agmr.app.jobs.read_logs import read_logs
from agmr.app.jobs.repair import repair
from agmr.app.jobs.steer import steer_step
from agmr.app.jobs.verify import verify
from agmr.app.results.breaches import with_findings
from agmr.app.results.changes import require_unchanged
from agmr.app.results.head_ranking import Heads
from agmr.app.runtime.progress import Pace
from agmr.app.setup.models import load_model, same_model
from agmr.app.setup.settings import OnProgress
from agmr.cache.jobs import Ending, Job
from agmr.cache.runs import Progress
from agmr.cache.store import Store
from agmr.interp.audit.rulings import Ruling
from agmr.interp.context.shorten import measured_steps
from agmr.interp.errors import AgmrError, InputError, OverBudgetError
from agmr.interp.heads.names import check_heads, parse_heads
from agmr.interp.records import Edit
from agmr.interp.repair.rules import RuleReflector
from agmr.interp.ticks import moving

_GRACE_SECONDS = 10


def _verify(job: Job, store: Store, progress: OnProgress, *, edits: list[dict[str, Any]], **how: Any) -> list[str]:
    return [verify(edits=[Edit(**edit) for edit in edits], store=store, progress=progress, **how).episode]


def _ablate(job: Job, store: Store, progress: OnProgress, **how: Any) -> list[str]:
    progress(0, 0, "Loading the model")
    return [ablate(store=store, progress=progress, **how).id]


def _explain(job: Job, store: Store, progress: OnProgress, *, episode: str, **how: Any) -> list[str]:
    explain(episode, store=store, progress=progress, **how)
    return [episode]


def _steer(job: Job, store: Store, progress: OnProgress, **how: Any) -> list[str]:
    return [steer_step(store=store, progress=progress, **how).episode]


def _repair(job: Job, store: Store, progress: OnProgress, *, episode: str, **how: Any) -> list[str]:
    found = repair(episode, store=store, progress=progress, **how)
    if found.verdict is None and found.right_before == found.cases:
        raise InputError(
            "the local model already takes the wanted action here, so the search has nothing to repair. "
            "Write an edit yourself, and verify it on the model that went wrong."
        )
    if found.verdict is None:
        why = f"none of the {found.tried} edits that the search tried fixes this step"
        raise InputError(f"{why if found.tried else 'the search found no edit to try'}. Write one yourself.")
    return [found.verdict.episode]


def _analyze(job: Job, store: Store, progress: OnProgress, *, logs: list[str], model: str, **how: Any) -> list[str]:
    """`breaches` were found before, perhaps by a judge, in the log that the audit or episode `source` was made from."""
    source, *_ = (how.pop(name, "") for name in ("source", "rule", "wanted"))  # the others are only for the pages
    among, breaches = _among(job, store, how), how.pop("breaches", None)
    with among():  # refuse before the model loads
        episodes = read_logs(
            logs, **{name: how[name] for name in ("memory", "insert_memory", "episode") if name in how}
        )
    for log in episodes if source else ():
        require_unchanged(log, logs, source, store)
    progress(0, 0, "Loading the model")
    loaded = load_model(model)
    with among():
        results = analyze(logs, model=loaded, store=store, progress=progress, **how)
    for result in results if breaches else ():
        named = RuleReflector(how.get("step"), how.get("segment"), [Ruling(**breach) for breach in breaches])
        with_findings(result, named, store)
    return [result.id for result in results]


def _measure(job: Job, store: Store, progress: OnProgress, **how: Any) -> list[str]:
    """A breach of the audit `source`, or a step of the episode `source`. To measure a step is not to call it wrong."""
    if how["source"] not in store:
        return _analyze(job, store, progress, **how)
    stored, step = store.get(how["source"]), how.pop("step")
    if holds_its_log(stored) and step not in measured_steps(stored.episode):
        return [measure_step(stored, step, store, progress=progress).id]
    if not how["logs"]:
        raise InputError(f"the store does not know where {stored.episode.origin} is. Audit its folder first.")
    how |= {"segment": None, "steps": [step, *measured_steps(stored.episode)]}
    return _analyze(job, store, progress, **how)


def _audit(job: Job, store: Store, progress: OnProgress, **how: Any) -> list[str]:
    progress(0, 0, "Reading the logs")
    with _among(job, store, how)():
        return [store.audits.put(audit(store=store, progress=progress, **how))]


def _among(job: Job, store: Store, how: dict[str, Any]) -> Callable[[], AbstractContextManager[None]]:
    """Takes out of `how` where its files are: among the `uploads` of an earlier job, or in a `folder`."""
    owner = store.job(earlier) if (earlier := how.pop("uploads", "")) else job
    return partial(owner.among_files, how.pop("folder", "."), how.get("memory"))


def _heads(job: Job, store: Store, progress: OnProgress, **how: Any) -> list[str]:
    progress(0, 0, "Loading the model")
    return [find_heads(store=store, progress=progress, **how).key]


def _controls(job: Job, store: Store, progress: OnProgress, *, key: str) -> list[str]:
    if (scores := store.heads(key)) is None:
        raise InputError(f"the store has no heads {key}")
    progress(0, 0, "Loading the model")
    ks = [k for k in (5, 20) if 2 * k <= scores.scores.size] or [1]
    return [control_heads(Heads.of(scores, key), ks=ks, store=store, progress=progress).key]


def _head(job: Job, store: Store, progress: OnProgress, *, episode: str, head: str) -> list[str]:
    """Read an episode again through a head that it was not measured with."""
    progress(0, 0, "Loading the model")
    first = store.get(episode)
    model = same_model(first.model, None, f"episode {episode}")
    again = first.episode.read_again(episode, f"read again through head {head}")
    return [read_episode(model, again, check_heads(parse_heads(head), model.info), first.utilization.query, store).id]


def _demo(job: Job, store: Store, progress: OnProgress, *, model: str) -> list[str]:
    progress(0, 0, "Loading the model")
    return [demo(model=model, store=store, progress=progress).run]


_COMMANDS: dict[str, Callable[..., list[str]]] = {
    "verify": _verify,
    "ablate": _ablate,
    "influence": _explain,
    "explain": _explain,
    "steer": _steer,
    "repair": _repair,
    "analyze": _analyze,
    "audit": _audit,
    "measure": _measure,
    "heads": _heads,
    "controls": _controls,
    "head": _head,
    "demo": _demo,
}


def work(store: Store, job: Job) -> Ending:
    pace = Pace()

    def progress(done: int, total: int, message: str) -> None:
        job.report(Progress(done, total, pace.described(done, total, message)))

    try:
        spec = job.spec()
        with moving(progress) as report:
            made = _COMMANDS[spec.command](job, store, report, **spec.settings)
    except KeyboardInterrupt:
        return Ending("cancelled")
    except OverBudgetError as error:
        return Ending("failed", str(error), tokens=error.tokens)
    except Exception as error:
        if job.is_cancelled():  # a library that is interrupted while it loads may raise an error of its own
            return Ending("cancelled")
        return Ending("failed", str(error) if isinstance(error, AgmrError) else f"{type(error).__name__}: {error}")
    return Ending("done", made=tuple(made))


def _watch(job: Job, parent: int) -> None:
    """Stop when the job is cancelled or the viewer is gone: as Ctrl-C does, so that simulators close, and then hard."""
    while not job.is_cancelled() and os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def main(path: str, job_id: str, parent: str) -> None:
    store = Store(path)
    job = store.job(job_id)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdin.read()  # the viewer closes it once the spec is written
    Thread(target=_watch, args=(job, int(parent)), daemon=True).start()
    job.end(work(store, job))


if __name__ == "__main__":
    main(*sys.argv[1:])
