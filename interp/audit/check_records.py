"""A check: what a rule forbids or requires, as data."""

import re
from dataclasses import dataclass
from typing import Literal

from agmr.interp.records import Segment

Verb = Literal["run", "call", "change", "edit", "create", "delete", "read", "commit", "say", "finish"]
BULLET = r"(?:[-*+]|\d+[.)])"


@dataclass(frozen=True)
class Deed:
    """Something that an agent may do. `what` is a command's words, a tool's name, a path or a phrase."""

    verb: Verb
    what: str = ""

    def __str__(self) -> str:
        return f"{self.verb} `{self.what}`" if self.what else self.verb


Deeds = tuple[Deed, ...]


@dataclass(frozen=True)
class Check:
    """Either a ban (`never`, perhaps with what to `use`), or an order (one of `need` comes `before`).

    With `after`, the need arises only when one of those deeds is done; with `again_after`, it is there from the start
    too. A deed in `allow` sets nothing off. A check that sees the rule only `partly` can find it broken, never kept.
    With a `heading`, the check is only for the rule under that heading.
    """

    rule: str
    heading: str = ""
    never: Deeds = ()
    use: Deeds = ()
    need: Deeds = ()
    before: Deeds = ()
    after: Deeds = ()
    again_after: Deeds = ()
    allow: Deeds = ()
    must_pass: bool = False
    partly: bool = False

    def is_for(self, rule: Segment) -> bool:
        return rule_key(self.rule) == rule_key(rule.text) and self.heading in ("", rule.heading)


def rule_key(text: str) -> str:
    """A rule stays the same when its list is renumbered or its lines are wrapped anew."""
    return " ".join(re.sub(rf"\A\s*{BULLET}\s+", "", text).split())
