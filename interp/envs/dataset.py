"""`dataset`: the user's own memory file, and a table of inputs with their answers."""

import os
import random
from pathlib import Path

from agmr.interp.errors import EnvError, InputError
from agmr.interp.importers.files import read_text
from agmr.interp.importers.labelled import read_labelled
from agmr.interp.importers.markdown import heading_lines
from agmr.interp.importers.memories import cut, memory_text, to_segments
from agmr.interp.records import Feedback, Memory, Split, Task, digest, slug

_SHARES: dict[Split, float] = {"train": 0.5, "dev": 0.2, "test": 0.3}


class Dataset:
    """A task is one row, and its one step chooses among all the answers in the table.

    Without a `split` column, the seed deals the rows out. Rows with the same input go to the same split.
    """

    max_steps = 1
    min_similarity = -1.0  # every task gets the one memory
    headings = staticmethod(heading_lines)

    def __init__(
        self,
        data: str | os.PathLike[str],
        memory: str | os.PathLike[str],
        instructions: str = "Give each task its right answer.",
        seed: int = 0,
    ) -> None:
        table, file = Path(str(data)), Path(str(memory))
        rows, text = read_labelled(read_text(table), str(table)), memory_text(read_text(file), str(file))
        self._memory = Memory(slug(file.stem, "memory"), "", tuple(to_segments(text, cut(text), file.name)))
        if not self._memory.segments:
            raise InputError(f"{file} has no text to use as a memory")
        self.instructions, self._options = instructions, tuple(sorted({row.answer for row in rows}))
        self.name = f"dataset-{digest([vars(row) for row in rows], text, instructions)[:10]}-{seed}"
        rng, inputs = random.Random(seed), list(dict.fromkeys(row.input for row in rows))
        dealt = {text: _split_at(n / len(inputs)) for n, text in enumerate(rng.sample(inputs, len(inputs)))}
        order = rng.sample(range(len(rows)), len(rows))  # a table sorted by answer would give the first tasks only one
        self._rows = {f"row-{n + 1}": (rows[n], rows[n].split or dealt[rows[n].input]) for n in order}
        self._answer = ""

    def tasks(self, split: Split, count: int) -> list[Task]:
        return [Task(id_, row.input) for id_, (row, row_split) in self._rows.items() if row_split == split][:count]

    def seed_memories(self) -> list[Memory]:
        return [self._memory]

    def answer(self, task: Task) -> str:
        """The label of a training task. No other task's is given out."""
        row, split = self._rows[task.id]
        if split != "train":
            raise EnvError(f"{task.id} is held out, so no method may see its answer")
        return row.answer

    def reset(self, task: Task) -> Feedback:
        if task.id not in self._rows:
            raise EnvError(f"the dataset has no task {task.id!r}")
        self._answer = self._rows[task.id][0].answer
        return Feedback("", options=self._options)

    def step(self, action: str) -> Feedback:
        right = action.strip().casefold() == self._answer.casefold()
        return Feedback("Right." if right else "Wrong.", float(right), True, float(right), not right)

    def close(self) -> None:
        """Nothing to release."""


def _split_at(fraction: float) -> Split:
    return "train" if fraction < _SHARES["train"] else "dev" if fraction < 1 - _SHARES["test"] else "test"
