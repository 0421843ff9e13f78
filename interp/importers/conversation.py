"""What the reader of a log format returns."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

from agmr.interp.errors import InputError
from agmr.interp.records import Message, Role


class EmptyLogError(InputError):
    """A file was read in full, and holds nothing that an agent did."""


@dataclass(frozen=True)
class Log:
    """A conversation as its file gave it. Messages are referred to by their index."""

    name: str
    messages: tuple[Message, ...]
    errors: frozenset[int] = frozenset()  # turns or results that the file marks as failures
    notes: tuple[str, ...] = ()
    reward: float | None = None
    agent: str = ""
    tools: str = ""
    errors_in_text: tuple[Role, ...] = ("system", "user", "tool")  # whose text may report a failure that has no mark
    task: str | None = None  # if it is not the first user message
    compactions: dict[int, tuple[int, ...]] = field(default_factory=dict)  # from this message on, those are forgotten
    repeated: frozenset[int] = frozenset()  # context that was copied or scripted, whose turns are no steps
    rules_role: Role | None = None  # where the agent gets its rule files, if the log does not record that
    rule_blocks: tuple[tuple[int, int, int], ...] = ()  # (message, start, end) of rule files that the log marks as such
    folder: str = ""  # the agent's working folder
    started: str = ""  # an ISO time

    @property
    def has_turns(self) -> bool:
        return any(m.role == "assistant" and n not in self.repeated for n, m in enumerate(self.messages))

    @property
    def has_system(self) -> bool:
        return any(message.role == "system" for message in self.messages)

    def noted(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def spawned_by(self, parent: str, step: int | None = None) -> Self:
        return self.noted(f"a sub-agent of {parent}" if step is None else f"a sub-agent of {parent}, step {step}")

    def with_task(self, context: re.Pattern[str] | None = None) -> Self:
        """The task is the first prompt that was not copied. `context` matches what the program says as the user."""
        said = ((n, m.content) for n, m in enumerate(self.messages) if m.role == "user")
        prompts = [(n in self.repeated, n, text) for n, text in said if not (context and context.match(text))]
        return replace(self, task=min(prompts)[2] if prompts else "")

    def with_rules_in_system(self) -> Self:
        """For an agent whose rule files are in its system prompt, which the log may lack."""
        return self if self.has_system else replace(self, rules_role="system")
