"""Who judges: the checks and the endpoint that a command's options name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agmr.app.setup.endpoints import open_endpoint
from agmr.app.setup.settings import PathLike
from agmr.cache.store import Store
from agmr.interp.audit.check_files import read_checks
from agmr.interp.audit.llm_judge import LLMJudge
from agmr.interp.audit.panel import Panel
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.records import Segment


@dataclass(frozen=True)
class Judges:
    """A file of `checks` takes the place of the drafted ones. The `endpoint` judges the rules that no check can."""

    checks: PathLike | None = None
    endpoint: Endpoint | None = None

    @classmethod
    def named(
        cls,
        checks: PathLike | None,
        endpoint: str | Endpoint | None,
        model: str | None,
        options: Mapping[str, Any] | None,
        store: Store | None,
    ) -> "Judges":
        if isinstance(endpoint, Endpoint) or not (endpoint or model or options):
            return cls(checks, endpoint or None)
        return cls(checks, open_endpoint(endpoint, model, options or {}, store))

    def panel(self, rules: Sequence[Segment]) -> Panel:
        """Each check in the file must be for one of `rules`."""
        checks = None if self.checks is None else read_checks(Path(self.checks), rules)
        return Panel(checks, LLMJudge(self.endpoint) if self.endpoint else None)
