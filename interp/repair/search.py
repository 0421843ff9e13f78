"""The guided search: a ranker chooses the segments, the model checks each edit on every case, and a gate rules."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from agmr.interp.context.edits import apply_edits, net_edits
from agmr.interp.context.splice import with_memory
from agmr.interp.errors import InputError
from agmr.interp.evidence.probes import has_options
from agmr.interp.protocols import Embedder, Ranker, Steerable
from agmr.interp.records import Case, Edit, Episode, Floats, Memory, Verdict
from agmr.interp.repair.checks import Checker, Journal, Measurement, OutOfBudgetError
from agmr.interp.repair.gates import Attempt, Gate
from agmr.interp.repair.proposals import Kind, Proposal, Proposer
from agmr.interp.repair.wording import Wording

DEFAULT_CHECKS = 24  # the default budget, in checks of all cases
# The order in which the kinds get their turn, each with the share of the segments that it first edits at once.
_SHARES: dict[Kind, float] = {"correct": 0.3, "prune": 0.2, "repeat": 0.05, "add": 0.1, "move": 0.05, "guardrail": 0.05}
_MANY = 8  # from this many labelled cases, edits are tried in groups, and a case that an edit quotes no longer counts
_RANKING_SHARE = 1 / 3  # of the budget, at most, so that the rest can pay for checks
_SINGLE_TRIES = 3  # of one kind at one segment each, under one ranking


@dataclass(frozen=True)
class CheckedProposal:
    """Edits of one kind that had one check together. `worth` is that of each segment that `ranker` chose for them."""

    kind: Kind
    ranker: str
    worth: dict[str, float]
    verdict: Verdict

    def to_dict(self) -> dict[str, Any]:
        v = asdict(self.verdict)
        return {
            **{"kind": self.kind, "edits": v["edits"], "ranker": self.ranker, "evidence": self.worth},
            **{"fixed": v["fixed"], "regressions": v["broken"], "token_change": v["token_change"]},
            **{"credit_before": v["before"], "credit_after": v["after"], "note": v["explanation"]},
        }


@dataclass(frozen=True)
class Repair:
    """`right_before` and `right_after` are of the `cases` that were searched on, so they flatter the result."""

    memory: Memory
    kept: tuple[CheckedProposal, ...]
    rejected: tuple[CheckedProposal, ...]
    cases: int
    right_before: int
    right_after: int
    tokens_before: int
    tokens_after: int
    spent: int
    budget: int

    @property
    def tried(self) -> int:
        return len(self.kept) + len(self.rejected)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        lists = {"kept": self.kept, "rejected": self.rejected}
        return asdict(self) | {name: [tried.to_dict() for tried in proposals] for name, proposals in lists.items()}


@dataclass
class Search:
    """`place` gives an episode under another memory. A `journal` of measurements lets the same search resume.

    An edit is kept if it fixes more cases than it breaks, their mean credit rises, and the `gate` accepts each fix.
    """

    model: Steerable
    embedder: Embedder
    ranker: Ranker
    gate: Gate | None = None
    budget: int | None = None
    max_memory_tokens: int | None = None
    place: Callable[[Episode, Memory], Episode] = with_memory
    journal: Journal = field(default_factory=Journal)
    report: Callable[[int, int, str], None] = lambda *_: None

    def repair(self, cases: Sequence[Case]) -> Repair:
        """The cases share one memory."""
        checker = self._checker = Checker(self.model, cases, self.place, self.journal)
        self._kept, self._rejected = list[CheckedProposal](), list[CheckedProposal]()
        self._tried, self._quoted, self._on_rankings = set[str](), set[int](), 0
        cost = checker.cost(memory := cases[0].episode.memory)
        checker.budget = DEFAULT_CHECKS * cost if self.budget is None else self.budget
        if checker.budget < (least := (2 + self.ranker.passes) * cost):
            raise InputError(
                f"a budget of {checker.budget:,} tokens is too small for one check: reading the cases before an edit, "
                f"ranking and reading them after it takes about {least:,}"
            )
        if self.max_memory_tokens is not None and self.max_memory_tokens < 1:
            raise InputError(f"a memory cannot be slimmed to {self.max_memory_tokens} tokens")
        self.report(0, checker.budget, "Reading the cases")
        first = self._adopt(checker.check(memory))
        with suppress(OutOfBudgetError):
            self._search()
        if self._excess() > 0:
            raise InputError(f"the budget of {checker.budget:,} tokens ran out before the memory was slim; raise it")
        last = self._current
        counts = (len(cases), first.right(), last.right(), first.tokens, last.tokens)
        return Repair(last.memory, tuple(self._kept), tuple(self._rejected), *counts, checker.spent, checker.budget)

    def _search(self) -> None:
        """Stay with a kind while it works. When it fails, halve its size and give the next kind its turn."""
        count = len(self._current.memory.segments)
        sizes = {kind: math.ceil(share * count) if self._has_many() else 1 for kind, share in _SHARES.items()}
        if self._excess() > 0:
            if self._checker.left() >= 2 * (1 + self.ranker.passes) * self._current.cost:  # enough is then left to cut
                self._try(self._proposer.propose("correct", sizes["correct"]))
            self._slim()
        queue, misses = list(_SHARES), dict.fromkeys(_SHARES, 0)
        while queue and self._current.failures():
            kind = queue[0]
            if self._try(self._proposer.propose(kind, sizes[kind], misses[kind])):
                queue, misses = list(dict.fromkeys([*queue, *_SHARES])), dict.fromkeys(_SHARES, 0)
                continue
            misses[kind], sizes[kind] = misses[kind] + (sizes[kind] == 1), math.ceil(sizes[kind] / 2)
            queue = queue[1:] + [kind] * (misses[kind] < _SINGLE_TRIES)

    def _slim(self) -> None:
        """Cut the least worthy segments: in two rounds, with a new ranking between them, if the budget allows."""
        rounds = 2 if self._checker.left() >= 2 * (1 + self.ranker.passes) * self._current.cost else 1
        while (excess := self._excess()) > 0:
            segments, worth = self._current.memory.segments, self._proposer.worth()
            spared = self._proposer.propose("prune", len(segments)).rows  # these leave each answer some segments
            order = [*spared, *(row for row in np.argsort(worth).tolist() if row not in spared)]
            freed = np.cumsum([self._current.lengths[row] for row in order])
            rows = tuple(order[: int(np.searchsorted(freed, excess / rounds)) + 1])
            if len(rows) >= len(segments):
                raise InputError(f"no segment would be left in a memory of {self.max_memory_tokens} tokens")
            self._try(Proposal("prune", tuple(Edit("prune", segments[row].id) for row in rows), rows), forced=True)
            rounds = 1

    def _try(self, proposal: Proposal, forced: bool = False) -> bool:
        before = self._current
        if not proposal.edits:
            return False
        edited = apply_edits(before.memory, proposal.edits)
        if not forced and (edited.version in self._tried or self._too_long(edited)):
            return False
        self.report(self._checker.spent, self._checker.budget, f"Checking an edit: {proposal.kind}")
        after = self._checker.check(edited)
        self._tried.add(edited.version)
        quoted = self._quoted | set(proposal.quoted if self._has_many() else ())
        counted = [n for n in range(len(before.cases)) if n not in quoted]
        fixed, broken = before.changes(after, counted)
        old, new = before.credit(counted), after.credit(counted)
        if forced:
            accepted, explanation = True, f"to fit {self.max_memory_tokens} tokens"
        else:
            accepted, explanation = len(fixed) > len(broken) and new > old, ""
            if accepted:
                accepted, explanation = self._gate_passes(edited, fixed)
        names = [f"{case.episode.task.id}:{case.step}" for case in before.cases]
        verdict = Attempt(before.cases[0].episode, proposal.edits).verdict(
            "replayed",
            "accepted" if accepted else "rejected",
            explanation,
            before=old,
            after=new,
            token_change=after.tokens - before.tokens,
            fixed=tuple(names[n] for n in fixed),
            broken=tuple(names[n] for n in broken),
        )
        rows = proposal.rows if self._ranker else ()
        worth = {before.memory.segments[row].id: float(self._proposer.worth()[row]) for row in rows}
        tried = CheckedProposal(proposal.kind, self._ranker.name if self._ranker else "", worth, verdict)
        if not accepted:
            self._rejected.append(tried)
            return False
        self._kept.append(tried)
        self._quoted = quoted
        self._adopt(after)
        return True

    def _gate_passes(self, edited: Memory, fixed: Sequence[int]) -> tuple[bool, str]:
        """A step with options is exempt. The model itself chose there, so its choice is the outcome itself."""
        accepted, explanation = True, ""
        for number in fixed:
            case = self._checker.cases[number]
            if self.gate and accepted and not has_options(case):
                self.report(self._checker.spent, self._checker.budget, "Checking the edit against placebos")
                attempt = Attempt(case.episode, net_edits(case.episode.memory, edited), "", case.step, case.wanted)
                accepted, explanation = self._checker.judged(self.gate, attempt, number)
        return accepted, explanation

    def _adopt(self, check: Measurement) -> Measurement:
        self._current = check
        self._ranker: Ranker | None = None  # the one that has ranked this memory, if any has
        self._proposer = Proposer(Wording(self.embedder, check.cases), cache(partial(self._rank, check)))
        return check

    def _rank(self, check: Measurement) -> Floats:
        self.report(self._checker.spent, self._checker.budget, "Ranking the segments")
        cost, checker = self.ranker.passes * check.cost, self._checker
        affordable = self._on_rankings + cost <= _RANKING_SHARE * checker.budget and cost + check.cost <= checker.left()
        self._ranker = self.ranker if affordable or not self._on_rankings else self.ranker.fallback()
        self._on_rankings += self._ranker.passes * check.cost
        return checker.rank(self._ranker, check, self._quoted)

    def _has_many(self) -> bool:
        """A trajectory never has: its steps depend on each other, so they are edited one at a time."""
        return sum(bool(case.wanted) for case in self._current.cases) >= _MANY and not self._current.memory.task

    def _excess(self) -> int:
        return 0 if self.max_memory_tokens is None else self._current.tokens - self.max_memory_tokens

    def _too_long(self, edited: Memory) -> bool:
        limit = self.max_memory_tokens
        return limit is not None and self._current.tokens <= limit < sum(self._checker.lengths(edited))
