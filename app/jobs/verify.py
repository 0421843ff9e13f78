"""Verify edits to a log's memory: by replay, or with the user's own evaluator."""

from __future__ import annotations

import math
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from agmr.app.jobs.ablate import critical_step
from agmr.app.models import PathLike, model_of
from agmr.app.patch import edited_file
from agmr.app.plugins import resolve
from agmr.app.results import Result, as_result, store_for
from agmr.cache.store import Store
from agmr.interp.ablation import MATTERS
from agmr.interp.errors import AgmrError, InputError
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Edit, Episode, Verdict
from agmr.interp.refiners.rules import suggest_edits
from agmr.interp.replay import at_step, replay
from agmr.interp.splice import edit_episode

Evaluator = Callable[[str], float]


@dataclass(frozen=True)
class Command:
    """An evaluator that is a program, run with no shell. It gets a memory file's path as `{}` and as $AGMR_MEMORY.

    Its score is its last line of output if that is a number, and otherwise 1 for the exit code 0, and 0 for any other.
    """

    line: str
    timeout: float = 3600

    def __call__(self, memory: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "memory.md")
            path.write_bytes(memory.encode())
            words = [word.replace("{}", str(path)) for word in shlex.split(self.line)]
            environment = os.environ | {"AGMR_MEMORY": str(path)}
            with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=environment) as process:
                try:
                    output = process.communicate(timeout=self.timeout)[0]
                finally:
                    if process.poll() is None:
                        _kill_tree(process.pid)
        with suppress(ValueError, IndexError):
            return float(output.strip().splitlines()[-1])
        return float(process.returncode == 0)


def _kill_tree(pid: int) -> None:
    parent = psutil.Process(pid)
    for process in (*parent.children(recursive=True), parent):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def verify(
    episode: str | Analysis,
    edits: Sequence[Edit] | None = None,
    *,
    wanted: str | None = None,
    step: int | None = None,
    others: Sequence[str | Analysis] = (),
    min_gain: float = MATTERS,
    evaluator: str | Evaluator | None = None,
    check: bool = True,
    accept: bool = False,
    model: PathLike | Model | None = None,
    store: PathLike | Store | None = None,
) -> Verdict:
    """Judge `edits`, by default those suggested for the episode's finding. No file of yours is changed.

    With an `evaluator`, which scores a memory's text, the verdict is `re-run`. Otherwise it is `replayed`, on this log
    and on `others`. Without `check` it is `unverified`. `accept` accepts the edits whatever the evidence says.
    """
    kept = store_for(episode, store)
    result = as_result(episode, kept)
    edits = tuple(edits or suggest_edits(result))
    if not edits:
        raise InputError(f"there is no suggested edit for episode {result.id}: write one with --set, --add or --prune")
    if edit_episode(result.episode, edits).memory.version == result.episode.memory.version:
        raise InputError("these edits change nothing")
    if not check:
        verdict = Verdict(result.id, edits, "unverified", False, "No check was run.")
    elif evaluator is not None:
        verdict = _rerun(
            result, edits, resolve("evaluator", evaluator, {}) if isinstance(evaluator, str) else evaluator
        )
    else:
        if wanted is None:
            wanted = next((f.wanted for f in result.findings if step in (None, f.step)), "")
        if wanted:
            step = critical_step(result, step)
            at_step(result.episode, step, wanted)  # refuse a bad step or call before the model loads
        elif any(edit.kind not in ("prune", "compress") for edit in edits):
            raise InputError("a replay needs the action that the agent should have taken: give it with --wanted")
        logs = [as_result(other, kept) for other in others]
        verdict = replay(model_of(result, model), result, edits, step, wanted, logs, min_gain)
    if accept and not verdict.accepted:
        verdict = replace(verdict, accepted=True, explanation=f"{verdict.explanation} Accepted on request.")
    if kept is not None:
        kept.put_verdict(verdict)
    return verdict


def _rerun(result: Result, edits: tuple[Edit, ...], evaluator: Evaluator) -> Verdict:
    texts = _memory_text(result.episode, ()), _memory_text(result.episode, edits)
    try:
        before, after = (float(evaluator(text)) for text in texts)
    except Exception as error:
        raise AgmrError(f"the evaluator failed: {type(error).__name__}: {error}") from error
    if not math.isfinite(before + after):
        raise AgmrError(f"the evaluator gave {before} and {after}; a score must be a finite number")
    change = len(texts[1]) - len(texts[0])
    # A shorter memory may tie, but not at zero: two failures show nothing.
    accepted = after > before or (after == before != 0 and change < 0)
    said = f"The evaluator's score went from {before:g} to {after:g}. Characters: {change:+d}."
    return Verdict(result.id, edits, "re-run", accepted, said, before, after)


def _memory_text(episode: Episode, edits: Sequence[Edit]) -> str:
    """The user's file if the memory came from one, and otherwise the messages that hold it."""
    if episode.memory_file:
        return edited_file(episode.memory, edits, Path(episode.memory_file)).new.lstrip("\ufeff")
    edited = edit_episode(episode, edits)
    return "\n\n".join(edited.messages[index].content for index in sorted({p.message for p in episode.placements}))
