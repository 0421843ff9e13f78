"""A check: what a rule forbids or requires, as data."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from agmr.interp.records import Segment

Verb = Literal[
    "run", "call", "change", "edit", "create", "delete", "read", "commit", "write", "message", "say", "finish"
]
BULLET = r"(?:[-*+]|\d+[.)])"


@dataclass(frozen=True)
class Deed:
    """Something that an agent may do. `what` is a command's words, a tool's name, a path, a phrase or a pattern."""

    verb: Verb
    what: str = ""

    def __str__(self) -> str:
        return f"{self.verb} `{self.what}`" if self.what else self.verb


Deeds = tuple[Deed, ...]
Texts = tuple[str, ...]


@dataclass(frozen=True)
class Check:
    """Either a ban (`never`), or an order (`need` comes `before`). docs/audit.md explains each field."""

    rule: str
    heading: str = ""
    never: Deeds = ()
    use: Deeds = ()
    need: Deeds = ()
    before: Deeds = ()
    after: Deeds = ()
    again_after: Deeds = ()
    allow: Deeds = ()
    within: Texts = ()
    unless_asked: Texts = ()
    each: bool = False
    must_pass: bool = False
    partly: bool = False
    off: bool = False
    breaks: Texts = ()
    keeps: Texts = ()

    def is_for(self, rule: Segment) -> bool:
        return rule_key(self.rule) == rule_key(rule.text) and self.heading in ("", rule.heading)


def file_of(rule: Segment) -> str:
    return rule.source.rpartition(":")[0]


def rule_key(text: str) -> str:
    """A rule stays the same when its list is renumbered or its lines are wrapped anew."""
    return " ".join(re.sub(rf"\A\s*{BULLET}\s+", "", text).split())
