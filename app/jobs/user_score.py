"""Judge an edit with the user's own evaluator: a Python callable or a command."""

import math
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from agmr.app.memory.texts import memory_texts
from agmr.cache.store import Store
from agmr.interp.context.edits import apply_edits
from agmr.interp.errors import AgmrError
from agmr.interp.records import Analysis, Edit, Verdict
from agmr.interp.repair.gates import Attempt, Improvement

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


def evaluated(result: Analysis, edits: tuple[Edit, ...], evaluator: Evaluator, store: Store | None = None) -> Verdict:
    """Score the memory's text without the edits and with them."""
    texts = memory_texts(result, edits, store)
    try:
        before, after = (float(evaluator(text)) for text in texts)
    except Exception as error:
        raise AgmrError(f"the evaluator failed: {type(error).__name__}: {error}") from error
    if not math.isfinite(before + after):
        raise AgmrError(f"the evaluator gave {before} and {after}; a score must be a finite number")
    change = len(texts[1]) - len(texts[0])
    task, memory = result.episode.task, result.episode.memory
    accepted = Improvement().judge(Attempt(task, memory, apply_edits(memory, edits), before, after, change)).kept
    said = f"The evaluator's score went from {before:g} to {after:g}. Characters: {change:+d}."
    return Verdict(result.id, edits, "re-run", accepted, said, before, after)
