"""The one log of decisions: which verdicts the user kept or undid, and what was applied to their files."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Literal

from agmr.cache.files import append, last_number, numbered, read_dated

Choice = Literal["kept", "committed", "undone"]  # to commit is to keep, and to make a stored memory's next version


@dataclass(frozen=True)
class Keeping:
    """The user's choice on the verdict with this id."""

    verdict: str
    choice: Choice


@dataclass(frozen=True)
class Written:
    """A character stands for a byte."""

    place: str
    before: str
    after: str


@dataclass(frozen=True)
class Mark:
    """Whether the file at `place` has the change that `token` names."""

    place: str
    token: str
    applied: bool


@dataclass(frozen=True)
class Application:
    """`files` are logged before they are written, with `marks` that hold if the files turn out to have changed.

    The marks of an entry with no files are sure. `finishes` and `undoes` are the number of an entry with files. One
    that was only `offered`, as a patch or as the taking back of an apply, is no apply that could be undone.
    """

    files: tuple[Written, ...] = ()
    marks: tuple[Mark, ...] = ()
    finishes: int = 0
    undoes: int = 0
    offered: bool = False


class Decisions:
    """The log only grows, so each entry is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._read, self._reading = folder, 0, Lock()
        self._choices = defaultdict[str, list[tuple[int, float, Choice]]](list)
        self._applications = dict[int, Application]()

    def add(self, decision: Keeping | Application) -> int:
        return append(self._folder, decision)

    def choices(self, verdict_id: str) -> list[tuple[int, float, Choice]]:
        """Oldest first, each after its number and its time."""
        self._catch_up()
        return list(self._choices[verdict_id])

    def applications(self) -> dict[int, Application]:
        self._catch_up()
        return dict(self._applications)

    def _catch_up(self) -> None:
        with self._reading:
            for number in range(self._read + 1, last_number(self._folder) + 1):
                time, decision = read_dated(Keeping | Application, numbered(self._folder, number))
                if isinstance(decision, Keeping):
                    self._choices[decision.verdict].append((number, time, decision.choice))
                else:
                    self._applications[number] = decision
                self._read = number
