"""A turn as a sequence of acts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from agmr.interp.audit.acts.arguments import Arguments, arguments_of

# An edit changes a file that is there, and a write may make one. To alter is to change its mode, or to restore it.
FileAct = Literal["edit", "write", "delete", "alter", "read", "commit"]
ActKind = Literal["run", "call", "say", "finish", "unread"] | FileAct
# A blocked call never ran. It is unknown when there is no result, or the exit status may be another command's.
Outcome = Literal["done", "failed", "blocked", "unknown"]
Touch = tuple[FileAct, str]  # with the path


@dataclass(frozen=True, eq=False)
class ShellCommand:
    """A simple command. `sudo rm x` is two, and the `outer` of `rm x` is `sudo rm x`.

    `words` are unquoted, and `typed` are the same words as they were written. `quote` is the outermost command's text,
    which begins at byte `start` of the script. `folder` is where `cd` has led. `fed_by` is the stage before it in a
    pipe, and `stdin` a here-document. `link` is the operator before the command: `;` also for a new line, and ""
    inside a substitution. It `shows_status` unless it is in a condition, a loop or the background.
    """

    words: tuple[str, ...]
    typed: tuple[str, ...] = ()
    quote: str = ""
    start: int = 0
    folder: str = ""
    variables: tuple[str, ...] = ()
    redirects: tuple[Touch, ...] = ()
    stdin: str = ""
    outer: ShellCommand | None = None
    fed_by: ShellCommand | None = None
    link: str = ";"
    shows_status: bool = True

    @cached_property
    def arguments(self) -> Arguments:
        return arguments_of(self.words)

    def layers(self) -> Iterator[ShellCommand]:
        """This command, and those that launched it."""
        command: ShellCommand | None = self
        while command:
            yield command
            command = command.outer


@dataclass(frozen=True)
class Unread:
    """A part of a script that was not understood. `quote` is the command that holds it, if another launched it."""

    cause: str
    text: str
    quote: str = ""


@dataclass(frozen=True)
class Script:
    """Shell text, with the number of the turn's tool call that holds it, or None if the turn's own text does."""

    text: str
    call: int | None = None


@dataclass(frozen=True)
class Act:
    """`name` is the path, the tool's name, the words said, or why something is `unread`.

    `text` is the text newly put in a file, a commit's message, or the text that was not understood.
    """

    kind: ActKind
    name: str
    quote: str
    command: ShellCommand | None = None
    script: Script | None = None
    outcome: Outcome = "done"
    text: str = ""
