"""Audits of logs, and the breaches in each stored episode."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from agmr.cache.files import publish, read_dated, read_record, safe_name, seal
from agmr.interp.audit.report import Audit, Breach, RuleAudit
from agmr.interp.audit.rulings import Ruling
from agmr.interp.errors import InputError, StoreError
from agmr.interp.records import digest


@dataclass(frozen=True)
class Breaches:
    rulings: tuple[Ruling, ...]


def breach_key(audit: Audit, rule: RuleAudit, breach: Breach) -> str:
    """It outlasts another audit of the log, and edits to the other rules."""
    step = (breach.episode, breach.step, breach.action_hash or breach.quote)
    return digest(_located(audit, [breach.log]), *step, rule.heading, rule.text)


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"cannot delete {path}: {error.strerror}") from error


def _located(audit: Audit, paths: Iterable[str]) -> list[str]:
    return [os.path.normpath(Path(audit.folder, path)) for path in paths]


class Audits:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, audit: Audit) -> str:
        """Return its id. It replaces an earlier audit of the same files, with the same `extras`."""
        logs = audit.folder if "logs" in audit.found else _located(audit, audit.paths)
        id_ = digest(logs, _located(audit, audit.memory), *audit.extras)
        publish(self._report_path(id_), seal(audit), replace=True)
        return id_

    def get(self, audit_id: str) -> Audit:
        return self.dated(audit_id)[1]

    def dated(self, audit_id: str) -> tuple[float, Audit]:
        """When it was made, and the audit with the user's dismissals."""
        if not (path := self._report_path(audit_id)).exists():
            raise InputError(f"the store has no audit {audit_id}")
        time, audit = read_dated(Audit, path)
        keys, rules = {file.stem for file in self._folder.glob("dismissed/*.json")}, []
        for rule in audit.rules:
            dismissed = dict.fromkeys(b for b in rule.broken if keys and breach_key(audit, rule, b) in keys)
            broken = tuple(breach for breach in rule.broken if breach not in dismissed)
            rules.append(replace(rule, broken=broken, dismissed=tuple(dismissed)))
        return time, replace(audit, rules=tuple(rules))

    def delete(self, audit_id: str) -> None:
        _remove(self._report_path(audit_id))

    def dismiss(self, key: str, breach: Breach) -> None:
        publish(self._dismissal_path(key), seal(breach))

    def restore(self, key: str) -> None:
        _remove(self._dismissal_path(key))

    def checks_path(self, audit_id: str) -> Path:
        """For checks of rules that came from the logs' own prompts, and so have no file to stand beside."""
        return self._folder.absolute() / "checks" / f"{safe_name(audit_id, 'an audit')}.yaml"

    def ids(self) -> list[str]:
        """Newest first."""
        return [path.stem for path in sorted(self._folder.glob("reports/*.json"), key=os.path.getmtime, reverse=True)]

    def put_breaches(self, episode_id: str, rulings: Iterable[Ruling]) -> None:
        publish(self._breaches_path(episode_id), seal(Breaches(tuple(rulings))), replace=True)

    def breaches(self, episode_id: str) -> tuple[Ruling, ...]:
        """In the order of their steps."""
        path = self._breaches_path(episode_id)
        return read_record(Breaches, path).rulings if path.exists() else ()

    def _report_path(self, audit_id: str) -> Path:
        return self._folder / "reports" / f"{safe_name(audit_id, 'an audit')}.json"

    def _dismissal_path(self, key: str) -> Path:
        return self._folder / "dismissed" / f"{safe_name(key, 'a breach')}.json"

    def _breaches_path(self, episode_id: str) -> Path:
        return self._folder / "breaches" / f"{safe_name(episode_id, 'an episode')}.json"
