"""Why a kept edit cannot go into a file, with both versions of its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent

from agmr.interp.errors import InputError


@dataclass(frozen=True)
class Conflict:
    """`then` stood in the file when `entry` was verified, `now` stands there today, and `wanted` is the edit's text."""

    file: str
    entry: str
    reason: str
    then: str = ""
    now: str = ""
    wanted: str = ""

    def __str__(self) -> str:
        sides = {"It was": self.then, "It is now": self.now, "The edit makes it": self.wanted}
        shown = (
            f"  {title}:\n{indent(text or '(nothing)', '    | ', lambda _: True)}" for title, text in sides.items()
        )
        edit = f", edit {self.entry[:8]}" if self.entry else ""
        return "\n".join([f"{self.file}{edit}: {self.reason}", *(shown if any(sides.values()) else ())])


class ConflictError(InputError):
    def __init__(self, conflicts: Sequence[Conflict], advice: str = "") -> None:
        super().__init__("\n".join([*map(str, conflicts), advice]).strip())
        self.conflicts = tuple(conflicts)
