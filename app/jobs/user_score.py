"""Judge an edit with the user's own evaluator: a Python callable or a command."""

import math
import os
import shlex
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agmr.app.memory.texts import memory_texts
from agmr.cache.store import Store
from agmr.interp.errors import AgmrError
from agmr.interp.programs import run_program
from agmr.interp.records import Analysis, Verdict
from agmr.interp.repair.gates import Attempt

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
            done = run_program(words, b"", self.timeout, env=os.environ | {"AGMR_MEMORY": str(path)})
        with suppress(ValueError, IndexError):
            return float(done.stdout.strip().splitlines()[-1])
        return float(done.returncode == 0)


@dataclass(frozen=True)
class UserScore:
    """The gate that scores the memory's text. A shorter memory may tie, but not at zero: two failures show nothing."""

    evaluator: Evaluator
    analysis: Analysis
    store: Store | None

    def judge(self, attempt: Attempt) -> Verdict:
        texts = memory_texts(self.analysis, attempt.edits, self.store)
        try:
            before, after = (float(self.evaluator(text)) for text in texts)
        except Exception as error:
            raise AgmrError(f"the evaluator failed: {type(error).__name__}: {error}") from error
        if not math.isfinite(before + after):
            raise AgmrError(f"the evaluator gave {before} and {after}; a score must be a finite number")
        change = len(texts[1]) - len(texts[0])
        better = after > before or (after == before != 0 and change < 0)
        said = f"The evaluator's score went from {before:g} to {after:g}. Characters: {change:+d}."
        return attempt.verdict("re-run", "accepted" if better else "rejected", said, before=before, after=after)
