"""Open the language model that a command's options name, with its replies kept in the store."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agmr.app.setup.settings import Settings
from agmr.cache.store import Store
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.endpoint.replies import Completion
from agmr.interp.endpoint.token_server import TokenServer, open_token_server
from agmr.interp.errors import InputError, StoreError


@dataclass(frozen=True)
class StoredReplies:
    """Replies in a store. With none, or one that cannot be written, they last as long as the call."""

    store: Store | None
    unstored: dict[str, Completion | None] = field(default_factory=dict)

    def get(self, key: str) -> Completion | None:
        return self.unstored.get(key) or (self.store.checkpoint(key, Completion) if self.store else None)

    def put(self, key: str, reply: Completion | None) -> None:
        if self.store:
            with suppress(StoreError):
                return self.store.put_checkpoint(key, reply)
        self.unstored[key] = reply


def open_endpoint(url: str | None, model: str | None, options: Mapping[str, Any], store: Store | None) -> Endpoint:
    """The option `timeout` is ours, in seconds. The others go into each request."""
    if not url:
        raise InputError(
            "a language model needs --endpoint URL, cmd:PROGRAM or batch:FOLDER. "
            "A server needs both --endpoint and --endpoint-model NAME."
        )
    body = dict(options)
    if not isinstance(timeout := body.pop("timeout", Settings.endpoint_timeout), int | float) or timeout <= 0:
        raise InputError(f"the endpoint's timeout is a number of seconds, and cannot be {timeout!r}")
    return Endpoint(url, model, timeout=timeout, options=body, replies=StoredReplies(store))


def open_agent_server(settings: Settings) -> TokenServer | None:
    if not settings.agent_endpoint:
        return None
    if settings.on_ray:
        raise InputError("with --agent-endpoint the server plays, so no Ray workers are needed: raise --batch instead")
    return open_token_server(settings.agent_endpoint, settings.endpoint_timeout)


def make_endpoint(settings: Settings, store: Store | None) -> Endpoint:
    return open_endpoint(settings.endpoint, settings.endpoint_model, {"timeout": settings.endpoint_timeout}, store)
