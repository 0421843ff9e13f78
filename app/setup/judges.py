"""Who judges: the checks and the endpoint that a command's options name."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agmr.app.setup.settings import PathLike, Settings
from agmr.cache.store import Store
from agmr.interp.audit.check_files import read_checks
from agmr.interp.audit.llm_judge import LLMJudge
from agmr.interp.audit.panel import Panel
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.endpoint.replies import Completion
from agmr.interp.errors import InputError, StoreError
from agmr.interp.records import Segment


@dataclass(frozen=True)
class StoredReplies:
    """Replies in a store. With none, or one that cannot be written, they last as long as the call."""

    store: Store | None
    unstored: dict[str, Completion] = field(default_factory=dict)

    def get(self, key: str) -> Completion | None:
        return self.unstored.get(key) or (self.store.checkpoint(key, Completion) if self.store else None)

    def put(self, key: str, reply: Completion) -> None:
        if self.store:
            with suppress(StoreError):
                return self.store.put_checkpoint(key, reply)
        self.unstored[key] = reply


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
        """The option `timeout` is ours, in seconds. The others go into each request."""
        if isinstance(endpoint, Endpoint) or not (endpoint or model or options):
            return cls(checks, endpoint or None)
        if not endpoint or not model:
            raise InputError("an endpoint needs both --endpoint URL and --endpoint-model NAME")
        body = dict(options or {})
        if not isinstance(timeout := body.pop("timeout", Settings.endpoint_timeout), int | float) or timeout <= 0:
            raise InputError(f"the endpoint's timeout is a number of seconds, and cannot be {timeout!r}")
        return cls(checks, Endpoint(endpoint, model, timeout=timeout, options=body, replies=StoredReplies(store)))

    def panel(self, rules: Sequence[Segment]) -> Panel:
        """Each check in the file must be for one of `rules`."""
        checks = None if self.checks is None else read_checks(Path(self.checks), rules)
        return Panel(checks, LLMJudge(self.endpoint) if self.endpoint else None)
