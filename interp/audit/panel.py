"""The judges together: checks for the rules that they settle, and a language model for the rest."""

from collections.abc import Sequence

from agmr.interp.audit.check_records import Check
from agmr.interp.audit.checks import CheckJudge
from agmr.interp.audit.drafting import draft_checks
from agmr.interp.audit.llm_judge import LLMJudge
from agmr.interp.audit.rulings import JudgeName, Ruling
from agmr.interp.records import Episode, Memory, Segment


class Panel:
    """With no `checks`, each memory's are drafted from its rules."""

    def __init__(self, checks: Sequence[Check] | None = None, llm: LLMJudge | None = None) -> None:
        self._given, self._llm = None if checks is None else CheckJudge(checks), llm
        self._drafted: dict[tuple[Segment, ...], CheckJudge] = {}

    def judges(self, memory: Memory) -> dict[str, JudgeName]:
        """Who can tell that each rule was kept. A check that sees a part of a rule can only find it broken."""
        checker = self._checker(memory)
        return {s.id: "check" if checker.settles(s) else "llm" if self._llm else "none" for s in memory.segments}

    def rulings(
        self, episode: Episode, steps: Sequence[int] | None = None, rules: Sequence[str] | None = None
    ) -> list[Ruling]:
        """In the order of the steps, and at one step a check's before a model's."""
        steps = range(len(episode.steps)) if steps is None else steps
        asked = [s for s in episode.memory.segments if rules is None or s.id in rules]
        found = {(r.rule, r.step): r for r in self._checker(episode.memory).judge(episode, asked, steps)}
        for ruling in self._llm.judge(episode, self._unsettled(episode, asked), steps) if self._llm else ():
            found.setdefault((ruling.rule, ruling.step), ruling)
        return sorted(found.values(), key=lambda ruling: ruling.step)

    def breaches(self, episode: Episode) -> list[Ruling]:
        return [ruling for ruling in self.rulings(episode) if ruling.broken]

    def tokens(self, episode: Episode) -> int:
        """Roughly what judging the episode will send to the endpoint."""
        rules, steps = self._unsettled(episode, episode.memory.segments), range(len(episode.steps))
        return self._llm.tokens(episode, rules, steps) if self._llm else 0

    def _unsettled(self, episode: Episode, rules: Sequence[Segment]) -> list[Segment]:
        checker = self._checker(episode.memory)
        return [rule for rule in rules if not checker.settles(rule)]

    def _checker(self, memory: Memory) -> CheckJudge:
        if not self._given and memory.segments not in self._drafted:
            self._drafted[memory.segments] = CheckJudge(draft_checks(memory.segments))
        return self._given or self._drafted[memory.segments]
