"""What a judge says of a rule at a step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from agmr.interp.records import Episode, Segment

JudgeName = Literal["check", "llm", "none"]


@dataclass(frozen=True)
class Ruling:
    """The `rule`, a segment's id, applied at the step. `quote` stands word for word in the step's turn.

    `wanted` is the action that would have kept the rule, where the judge can tell. A ruling that is not `judged` only
    says that the judge was asked, and gave no valid verdict.
    """

    rule: str
    step: int
    broken: bool
    quote: str = ""
    why: str = ""
    wanted: str = ""
    judged: bool = True


class Judge(Protocol):
    @property
    def name(self) -> JudgeName: ...

    def covers(self, rule: Segment) -> bool:
        """Whether this judge can tell when the rule is broken."""

    def judge(self, episode: Episode, rules: Sequence[Segment], steps: Sequence[int]) -> Iterable[Ruling]:
        """At most one ruling for each of the covered `rules` and ascending `steps`; none where a rule did not apply."""
