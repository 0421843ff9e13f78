"""Rulings summed over logs: how often each rule applied, and each breach."""

from collections import Counter
from dataclasses import dataclass

from agmr.interp.audit.rulings import JudgeName


@dataclass(frozen=True)
class Breach:
    """`log` is the file's path, and `episode` names the conversation in it. `segment` is the rule's id there.

    If the local model has read the step, `measured` is the stored episode's id, and `cause` its finding.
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


@dataclass(frozen=True)
class RuleAudit:
    """`applied` counts steps, and `unjudged` those for which the language model gave no valid verdict."""

    id: str
    text: str
    source: str
    judge: JudgeName
    applied: int = 0
    broken: tuple[Breach, ...] = ()
    heading: str = ""
    unjudged: int = 0

    @property
    def status(self) -> str:
        if self.broken:
            return "broken"
        return "not judged" if self.judge == "none" or self.unjudged else "kept" if self.applied else "never applied"


@dataclass(frozen=True)
class Skipped:
    """A file that is not `unread` surely has nothing to judge, as an empty one."""

    file: str
    reason: str
    unread: bool = True


@dataclass(frozen=True)
class Audit:
    """`logs` counts conversations. `paths` and `memory` are the files and folders that were named."""

    logs: int
    skipped: tuple[Skipped, ...]
    rules: tuple[RuleAudit, ...]
    paths: tuple[str, ...] = ()
    memory: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def breaches(self) -> int:
        return sum(len(rule.broken) for rule in self.rules)

    @property
    def is_complete(self) -> bool:
        """Whether every log was read, and the language model gave every verdict that it was asked for."""
        return not any(file.unread for file in self.skipped) and not any(rule.unjudged for rule in self.rules)

    @property
    def summary(self) -> str:
        rules = ", ".join(f"{count} {status}" for status, count in Counter(r.status for r in self.rules).most_common())
        kinds = Counter("unread" if file.unread else "with nothing to judge" for file in self.skipped)
        skipped = f" Files skipped: {', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}." if kinds else ""
        return f"Logs: {self.logs:,}. Breaches: {self.breaches:,}. Rules: {rules}.{skipped}"
