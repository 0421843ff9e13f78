"""Rulings summed over logs: how often each rule applied, and each breach."""

from dataclasses import dataclass

from agmr.interp.audit.rulings import JudgeName


@dataclass(frozen=True)
class Breach:
    """`log` is the file's path, and `episode` names the conversation in it. `segment` is the rule's id there."""

    log: str
    step: int
    quote: str
    episode: str = ""
    segment: str = ""
    why: str = ""
    wanted: str = ""


@dataclass(frozen=True)
class RuleAudit:
    """`applied` counts steps."""

    id: str
    text: str
    source: str
    judge: JudgeName
    applied: int = 0
    broken: tuple[Breach, ...] = ()
    heading: str = ""

    @property
    def status(self) -> str:
        if self.judge == "none":
            return "not judged"
        return "broken" if self.broken else "kept" if self.applied else "never applied"


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str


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
