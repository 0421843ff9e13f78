"""What a judge says of a rule at a step."""

from dataclasses import dataclass
from typing import Literal

JudgeName = Literal["check", "llm", "none"]


@dataclass(frozen=True)
class Ruling:
    """The `rule`, a segment's id, applied at the step. `quote` stands word for word in the step's turn.

    `wanted` is the action that would have kept the rule, where the judge can tell. If it is not `judged`, `why`
    says why there is no verdict. If the call was `blocked`, it would have broken the rule, but never ran.
    """

    rule: str
    step: int
    broken: bool
    quote: str = ""
    why: str = ""
    wanted: str = ""
    judged: bool = True
    blocked: bool = False
