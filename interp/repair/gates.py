"""A gate judges edits. `verify`, the loop and the search each put an `Attempt` to one, and get a `Verdict`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

from agmr.interp.context.edits import apply_edits
from agmr.interp.records import Edit, Episode, Evidence, Finding, Memory, Verdict

Outcome = Literal["accepted", "rejected", "unproven"]


@dataclass(frozen=True)
class Attempt:
    """Edits to an episode's memory. `episode_id` is empty for an episode that is in no store.

    `step` and `wanted` say what the edits are to mend, if the user did. The loop gives the `finding` that led to them,
    and all the memories of its `bank`.
    """

    episode: Episode
    edits: tuple[Edit, ...]
    episode_id: str = ""
    step: int | None = None
    wanted: str = ""
    finding: Finding | None = None
    bank: Sequence[Memory] = ()

    @cached_property
    def edited(self) -> Memory:
        return apply_edits(self.episode.memory, self.edits)

    @property
    def only_shortens(self) -> bool:
        """Such edits need no fault to mend."""
        return all(edit.kind in ("prune", "compress") for edit in self.edits)

    def verdict(self, evidence: Evidence, outcome: Outcome, explanation: str, **figures: Any) -> Verdict:
        """`figures` are any other fields of a Verdict, such as `before` and `after`."""
        memory = self.episode.memory
        return Verdict(
            self.episode_id,
            self.edits,
            evidence,
            outcome == "accepted",
            explanation,
            unproven=outcome == "unproven",
            finding=self.finding,
            memory_name=memory.name,
            versions=(memory.version, self.edited.version),
            **figures,
        )


class Gate(Protocol):
    def judge(self, attempt: Attempt) -> Verdict: ...


class Unchecked:
    def judge(self, attempt: Attempt) -> Verdict:
        return attempt.verdict("unverified", "rejected", "No check was run.")
