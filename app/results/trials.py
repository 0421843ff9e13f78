"""The loop's verdicts as the rows of its reports."""

from dataclasses import dataclass
from typing import Self

from agmr.interp.records import Edit, Finding, Verdict
from agmr.interp.repair.loop import trial_id


@dataclass(frozen=True)
class Trial:
    """Episode `before` had the memory `parent`, and its re-run, `after`, had `version`. Nothing stores this form.

    The strict gate also re-runs neighbouring tasks: it spent `checks` re-runs, and those in `regressed` got worse.
    """

    id: str
    memory: str
    finding: Finding | None
    edits: tuple[Edit, ...]
    before: str
    after: str
    parent: str
    version: str
    reward_before: float | None
    reward_after: float | None
    tokens_before: int
    tokens_after: int
    committed: bool
    checks: int
    regressed: tuple[str, ...]

    @classmethod
    def of(cls, v: Verdict, stored_as: str = "") -> Self:
        edit = (stored_as or trial_id(v), v.memory_name, v.finding, v.edits, v.episode, v.rerun, *v.versions)
        figures = (v.before, v.after, v.tokens_before, v.tokens_before + (v.token_change or 0))
        return cls(*edit, *figures, v.accepted, v.other_reruns, v.broken)
