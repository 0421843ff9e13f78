"""The judges and the endpoint that a command's options name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agmr.app.setup.settings import PathLike, Settings
from agmr.cache.store import Store
from agmr.interp.audit.check_files import read_checks
from agmr.interp.audit.llm_judge import LLMJudge
from agmr.interp.audit.panel import Panel
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.endpoint.replies import Completion
from agmr.interp.errors import InputError
from agmr.interp.records import Segment


class _Unstored(dict[str, Any]):
    """Replies that last as long as the call."""

    def checkpoint(self, key: str, kind: type[Completion]) -> Completion | None:
        return self.get(key)

    def put_checkpoint(self, key: str, record: object) -> None:
        self[key] = record


def user_endpoint(
    endpoint: str | Endpoint | None, model: str | None, options: Mapping[str, Any] | None, store: Store | None
) -> Endpoint | None:
    """None unless one is named. Its replies are kept in the store. The option `timeout` is ours, in seconds."""
    if isinstance(endpoint, Endpoint) or not (endpoint or model or options):
        return endpoint or None
    if not endpoint or not model:
        raise InputError("an endpoint needs both --endpoint URL and --endpoint-model NAME")
    body = dict(options or {})
    if not isinstance(timeout := body.pop("timeout", Settings.endpoint_timeout), int | float) or timeout <= 0:
        raise InputError(f"the endpoint's timeout is a number of seconds, and cannot be {timeout!r}")
    return Endpoint(endpoint, model, timeout=timeout, options=body, replies=store or _Unstored())


def make_panel(checks: PathLike | Panel | None, rules: Sequence[Segment], endpoint: Endpoint | None) -> Panel:
    """A file of `checks` takes the place of the drafted ones, and each of its checks must be for one of `rules`."""
    if isinstance(checks, Panel):
        return checks
    return Panel(None if checks is None else read_checks(Path(checks), rules), LLMJudge(endpoint) if endpoint else None)
