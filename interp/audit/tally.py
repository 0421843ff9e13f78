"""Sum rulings over logs, whose prompts may differ."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from agmr.interp.audit.report import Breach, RuleAudit
from agmr.interp.audit.rulings import JudgeName, Ruling
from agmr.interp.context.identity import RuleKey, rule_keys
from agmr.interp.records import Episode


class Tally:
    """A rule has the id that it had in the first log with it, or that id and a number if another rule had it first."""

    def __init__(self) -> None:
        self._rules: dict[RuleKey, RuleAudit] = {}
        self._ids, self._applied, self._unjudged = Counter[str](), Counter[RuleKey](), Counter[RuleKey]()
        self._broken: dict[RuleKey, list[Breach]] = defaultdict(list)

    def add(self, log: str, episode: Episode, judges: Mapping[str, JudgeName], rulings: Iterable[Ruling]) -> None:
        keys = rule_keys(episode.memory)
        for s in episode.memory.segments:
            if keys[s.id] not in self._rules:
                self._ids[s.id] += 1
                id_ = s.id if self._ids[s.id] == 1 else f"{s.id}.{self._ids[s.id]}"
                self._rules[keys[s.id]] = RuleAudit(id_, s.text, s.source, judges[s.id], heading=s.heading)
        for r in rulings:
            (self._applied if r.judged else self._unjudged)[keys[r.rule]] += 1
            if r.broken:
                self._broken[keys[r.rule]].append(
                    Breach(log, r.step, r.quote, episode.task.id, r.rule, r.why, r.wanted)
                )

    def rules(self) -> tuple[RuleAudit, ...]:
        return tuple(
            replace(
                rule,
                judge="check" if rule.judge == "none" and self._broken[key] else rule.judge,
                applied=self._applied[key],
                broken=tuple(self._broken[key]),
                unjudged=self._unjudged[key],
            )
            for key, rule in self._rules.items()
        )
