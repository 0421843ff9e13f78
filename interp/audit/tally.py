"""Sum rulings over logs, whose prompts may differ."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from agmr.interp.audit.checks import requests
from agmr.interp.audit.report import Breach, Rewording, RuleAudit
from agmr.interp.audit.rulings import JudgeName, Ruling
from agmr.interp.audit.transcript import cut
from agmr.interp.context.identity import RuleKey, rule_keys
from agmr.interp.records import Episode, digest

_ASKED = 60  # tokens


class Tally:
    """A rule has the id that it had in the first log with it, or that id and a number if another rule had it first."""

    def __init__(self) -> None:
        self._rules: dict[RuleKey, RuleAudit] = {}
        self._ids, self._applied = Counter[str](), defaultdict[RuleKey, Counter[tuple[str, bool]]](Counter)
        self._unjudged: dict[RuleKey, Counter[str]] = defaultdict(Counter)
        self._breaches: dict[tuple[RuleKey, bool], list[Breach]] = defaultdict(list)

    def add(self, log: str, episode: Episode, judges: Mapping[str, JudgeName], rulings: Iterable[Ruling]) -> None:
        keys, said = rule_keys(episode.memory), requests(episode)
        for s in episode.memory.segments:
            if keys[s.id] not in self._rules:
                self._ids[s.id] += 1
                id_ = s.id if self._ids[s.id] == 1 else f"{s.id}.{self._ids[s.id]}"
                self._rules[keys[s.id]] = RuleAudit(id_, s.text, s.source, judges[s.id], heading=s.heading)
        for r in rulings:
            if not r.judged:
                self._unjudged[keys[r.rule]][r.why] += 1
            elif not r.blocked:
                self._applied[keys[r.rule]][episode.started, r.broken] += 1
            if r.broken or r.blocked:
                asked = next((said[n] for n in reversed(said) if n < episode.steps[r.step].message), "")
                more = {"asked": cut(asked, _ASKED), "action_hash": digest(episode.steps[r.step].action)}
                breach = Breach(log, r.step, r.quote, episode.task.id, r.rule, r.why, r.wanted, **more)
                self._breaches[keys[r.rule], r.blocked].append(breach)

    def id_of(self, episode: Episode, segment: str) -> str:
        """A rule's id in the audit, from its id in a log that was added."""
        return self._rules[rule_keys(episode.memory)[segment]].id

    def rules(self, last_change: Callable[[RuleAudit], datetime | None] = lambda _: None) -> tuple[RuleAudit, ...]:
        return tuple(
            replace(
                rule,
                judge="check" if rule.judge == "none" and self._breaches[key, False] else rule.judge,
                applied=self._applied[key].total(),
                broken=tuple(self._breaches[key, False]),
                blocked=tuple(self._breaches[key, True]),
                unjudged=self._unjudged[key].total(),
                causes=tuple(self._unjudged[key]),
                changed=_rewording(self._applied[key], last_change(rule)) if self._breaches[key, False] else None,
            )
            for key, rule in self._rules.items()
        )


def _rewording(applied: Counter[tuple[str, bool]], changed: datetime | None) -> Rewording | None:
    """Logs that record no time are in neither count."""
    counts = Counter[tuple[bool, bool]]()
    for (started, broken), count in applied.items() if changed else ():
        with suppress(ValueError):
            counts[datetime.fromisoformat(started).astimezone() > (changed or datetime.max), broken] += count
    before, after = ((counts[since, True], counts[since, True] + counts[since, False]) for since in (False, True))
    return Rewording(f"{changed:%Y-%m-%d}", before, after) if counts else None
