"""Audits of logs, and the breaches in each stored episode."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from agmr.cache.files import publish, read_record, safe_name, seal
from agmr.interp.audit.report import Audit
from agmr.interp.audit.rulings import Ruling
from agmr.interp.records import digest


@dataclass(frozen=True)
class Breaches:
    rulings: tuple[Ruling, ...]


class Audits:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, audit: Audit) -> str:
        """Return its id. It replaces an earlier audit of the same logs and rule files."""
        publish(self._report_path(id_ := digest(audit.paths, audit.memory)), seal(audit), replace=True)
        return id_

    def get(self, audit_id: str) -> Audit:
        return read_record(Audit, self._report_path(audit_id))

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

    def _breaches_path(self, episode_id: str) -> Path:
        return self._folder / "breaches" / f"{safe_name(episode_id, 'an episode')}.json"
