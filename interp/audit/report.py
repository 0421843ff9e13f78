"""Rulings summed over logs: how often each rule applied, and each breach."""

from collections import Counter
from dataclasses import dataclass

from agmr.interp.audit.rulings import JudgeName
from agmr.interp.errors import InputError
from agmr.interp.records import Episode, digest

JUDGE_FAILED = "the language model failed"  # a cause of unjudged steps, and the start of a note with the error
_ENOUGH, _NEARLY_ALL = 10, 0.9


@dataclass(frozen=True)
class Breach:
    """`log` is the file's path, and `episode` names the conversation in it. `segment` is the rule's id there.

    `asked` is what the user had last said. If the local model has read the step, `measured` is the stored
    episode's id, and `cause` its finding. `action_hash` shows whether the log still has that step.
    """

    log: str
    step: int
    quote: str
    episode: str = ""
    segment: str = ""
    why: str = ""
    wanted: str = ""
    measured: str = ""
    cause: str = ""
    asked: str = ""
    action_hash: str = ""

    def require_in(self, log: Episode) -> None:
        now = digest(log.steps[self.step].action) if self.step < len(log.steps) else None
        if self.action_hash and now != self.action_hash:
            raise InputError(f"step {self.step} of {self.log} has changed since the audit. Audit the log again.")


@dataclass(frozen=True)
class Rewording:
    """When a rule last changed, and its breaches and chances in the logs that began before and after that."""

    date: str
    before: tuple[int, int]
    after: tuple[int, int]


@dataclass(frozen=True)
class RuleAudit:
    """`applied` counts steps, and `unjudged` those that got no verdict, for these `causes`.

    A `blocked` call would have been a breach, but the user or a hook stopped it. A `dismissed` one is a false
    alarm, by the user's word.
    """

    id: str
    text: str
    source: str
    judge: JudgeName
    applied: int = 0
    broken: tuple[Breach, ...] = ()
    heading: str = ""
    unjudged: int = 0
    causes: tuple[str, ...] = ()
    blocked: tuple[Breach, ...] = ()
    changed: Rewording | None = None
    dismissed: tuple[Breach, ...] = ()

    @property
    def suspect(self) -> bool:
        """A check that is broken nearly every time may well misread its rule."""
        return self.judge == "check" and self.applied >= _ENOUGH and len(self.broken) >= _NEARLY_ALL * self.applied

    @property
    def summary(self) -> str:
        parts = [f"Broken {len(self.broken):,} of {self.applied:,} times."]
        if when := self.changed:
            before, after = (f"{broken} of {chances}" for broken, chances in (when.before, when.after))
            parts.append(f"Before its last change, on {when.date}: {before}. Since: {after}.")
        parts += [f"Attempts that were stopped: {len(self.blocked):,}."] * bool(self.blocked)
        return " ".join(parts + ["It is broken nearly every time, so its check may be wrong."] * self.suspect)

    @property
    def status(self) -> str:
        if self.broken or self.dismissed:
            return "broken" if self.broken else "dismissed"
        return "not judged" if self.judge == "none" or self.unjudged else "kept" if self.applied else "never applied"


@dataclass(frozen=True)
class Suspect:
    """A step that may break a rule, by a probe on the local model's attention. It is never counted as a breach.

    `rule` is the likeliest rule's id in `Audit.rules`, and `segment` its id in the conversation that `episode` names.
    `score`, from 0 to 1, orders the suspects, and is no probability. `quote` is the step's action.
    """

    log: str
    step: int
    rule: str
    score: float
    episode: str = ""
    segment: str = ""
    quote: str = ""


@dataclass(frozen=True)
class Skipped:
    """A file that is not `unread` surely has nothing to judge, as an empty one."""

    file: str
    reason: str
    unread: bool = True


@dataclass(frozen=True)
class Audit:
    """`logs` counts conversations. `paths` and `memory` are the files and folders that were read, from `folder`.

    `found` lists which of "logs" and "memory" were found in the project, not named. `checks` is a named file of them.
    """

    logs: int
    skipped: tuple[Skipped, ...]
    rules: tuple[RuleAudit, ...]
    paths: tuple[str, ...] = ()
    memory: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    folder: str = ""
    found: tuple[str, ...] = ()
    checks: str = ""

    @property
    def breaches(self) -> int:
        return sum(len(rule.broken) for rule in self.rules)

    @property
    def extras(self) -> list[str]:
        """What it has beyond its checks' verdicts."""
        return ["a judge"] * any(rule.judge == "llm" for rule in self.rules) + ["suspects"] * bool(self.suspects)

    @property
    def worst(self) -> list[RuleAudit]:
        """The rules that were broken or nearly so, the most broken first."""
        return sorted((r for r in self.rules if r.broken or r.blocked), key=lambda r: (-len(r.broken), -len(r.blocked)))

    @property
    def is_complete(self) -> bool:
        """Whether every log was read, and every step got the verdicts that it was due."""
        return not any(file.unread for file in self.skipped) and not any(rule.unjudged for rule in self.rules)

    @property
    def summary(self) -> str:
        rules = ", ".join(f"{count} {status}" for status, count in Counter(r.status for r in self.rules).most_common())
        kinds = Counter("unread" if file.unread else "with nothing to judge" for file in self.skipped)
        skipped = f" Files skipped: {', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}." if kinds else ""
        blocked = f" Stopped: {count:,}." if (count := sum(len(rule.blocked) for rule in self.rules)) else ""
        return f"Logs: {self.logs:,}. Breaches: {self.breaches:,}.{blocked} Rules: {rules}.{skipped}"
