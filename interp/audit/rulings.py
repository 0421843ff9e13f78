"""What a judge says of a rule at a step."""

from dataclasses import dataclass
from typing import Literal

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
