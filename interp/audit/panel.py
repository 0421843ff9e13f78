"""The judges together: checks for the rules that they settle, and a language model for the rest."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

from agmr.interp.audit.check_records import Check, Texts, rule_key
from agmr.interp.audit.checks import CheckJudge
from agmr.interp.audit.drafting import draft_checks
from agmr.interp.audit.llm_judge import LLMJudge
from agmr.interp.audit.rulings import JudgeName, Ruling
from agmr.interp.records import Episode, Memory, Segment


class Panel:
    """A rule that has none of `checks` gets a drafted one. `scopes` are as `CheckJudge` takes them."""

    def __init__(
        self, checks: Sequence[Check] = (), llm: LLMJudge | None = None, scopes: Mapping[str, Texts] = {}
    ) -> None:
        self._given, self._llm, self._scopes = checks, llm, scopes
        self._drafted: dict[tuple[Segment, ...], CheckJudge] = {}

    def judges(self, memory: Memory) -> dict[str, JudgeName]:
        """Who can tell that each rule was kept. A check that sees a part of a rule can only find it broken."""
        checker = self.checker(memory)
        return {s.id: "check" if checker.settles(s) else "llm" if self._llm else "none" for s in memory.segments}

    def rulings(
        self, episode: Episode, steps: Sequence[int] | None = None, rules: Sequence[str] | None = None
    ) -> list[Ruling]:
        """In the order of the steps, and at one step a check's before a model's."""
        steps = range(len(episode.steps)) if steps is None else steps
        asked = [s for s in episode.memory.segments if rules is None or s.id in rules]
        checker = self.checker(episode.memory)
        settled = {rule.id for rule in asked if checker.settles(rule)}
        checked = (r for r in checker.judge(episode, asked, steps) if r.broken or r.blocked or r.rule in settled)
        found = {(r.rule, r.step): r for r in checked}
        for ruling in self._llm.judge(episode, self._unsettled(episode, asked), steps) if self._llm else ():
            found.setdefault((ruling.rule, ruling.step), ruling)
        return sorted(found.values(), key=lambda ruling: ruling.step)

    def rulings_of_checks(self, episode: Episode, cause: str) -> list[Ruling]:
        """For when the language model has failed. What it was to judge gets no verdict, for this `cause`."""
        (alone := copy(self))._llm = None
        rules, steps = self._unsettled(episode, episode.memory.segments), range(len(episode.steps))
        missing = {(r.id, t): Ruling(r.id, t, False, why=cause, judged=False) for t in steps for r in rules}
        return list((missing | {(r.rule, r.step): r for r in alone.rulings(episode)}).values())

    def breaches(self, episode: Episode) -> list[Ruling]:
        return [ruling for ruling in self.rulings(episode) if ruling.broken]

    def tokens(self, episode: Episode, budget: float = 0) -> int:
        """Roughly what judging the episode will send to the endpoint. Within `budget`, its rules may be sent now."""
        rules, steps = self._unsettled(episode, episode.memory.segments), range(len(episode.steps))
        return self._llm.tokens(episode, rules, steps, budget) if self._llm else 0

    def _unsettled(self, episode: Episode, rules: Sequence[Segment]) -> list[Segment]:
        checker = self.checker(episode.memory)
        scoped = ((rule, ", ".join(checker.scope_of(rule))) for rule in rules if not checker.settles(rule))
        return [replace(rule, text=f"For work on {scope}: {rule.text}") if scope else rule for rule, scope in scoped]

    def checker(self, memory: Memory) -> CheckJudge:
        if memory.segments not in self._drafted:
            given = {rule_key(check.rule) for check in self._given}
            drafts = (check for check in draft_checks(memory.segments) if check.rule not in given)
            self._drafted[memory.segments] = CheckJudge([*self._given, *drafts], self._scopes)
        return self._drafted[memory.segments]
