"""Ask any OpenAI-compatible endpoint for validated JSON, for text, or for an agent's next turn."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from agmr.interp.context.rough import size
from agmr.interp.endpoint.replies import Completion, json_objects, read_completion
from agmr.interp.endpoint.server import Server
from agmr.interp.errors import EndpointError
from agmr.interp.records import digest
from agmr.interp.secrets import Secrets

_log = logging.getLogger(__name__)
Reply = TypeVar("Reply", bound=BaseModel)
Request = dict[str, Any]


class InvalidReplyError(EndpointError):
    """The endpoint answered, but never in the form that was asked for."""


class Replies(Protocol):
    """Where completions are kept, so that no request is paid for twice."""

    def get(self, key: str) -> Completion | None: ...

    def put(self, key: str, reply: Completion) -> None: ...


class Endpoint:
    """Secrets in a request are masked before it is sent, and put back where the reply repeats their masks.

    Replies have no limit of ours unless `max_tokens` sets one. `options` go into every request's body as they are.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        timeout: float = 120,
        retries: int = 2,
        max_tokens: int | None = None,
        options: Mapping[str, Any] | None = None,
        replies: Replies | None = None,
    ) -> None:
        self.url, self.model, self._server = url, model, Server(url, timeout, retries)
        self._timeout, self._retries, self._replies, self._secrets = timeout, retries, replies, Secrets()
        self._options = {**({"max_tokens": max_tokens} if max_tokens else {}), **(options or {})}

    def __repr__(self) -> str:
        return f"Endpoint({self.model!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own client, with the key from its own environment."""
        limits: dict[str, Any] = {"timeout": self._timeout, "retries": self._retries, "options": self._options}
        return partial(Endpoint, self.url, self.model, **limits), ()

    def ask(
        self,
        instructions: str,
        example: tuple[str, Reply],
        question: str,
        check: Callable[[Reply], None] = lambda _: None,
    ) -> Reply:
        """A reply of the example's type that passes `check`. A bad one is sent back with its fault."""
        request, fault = json_request(instructions, example, question), ""
        for _ in range(self._retries + 1):
            found = self.send(request)
            try:
                check(reply := _validated(type(example[1]), found))
            except ValueError as error:
                fault = str(error)
            else:
                return reply
            correction = [
                {"role": "assistant", "content": "..." if found.fault else found.text},
                {"role": "user", "content": f"That is not valid: {fault}. Reply with the corrected JSON object."},
            ]
            request = request | {"messages": [*request["messages"], *correction]}
        raise InvalidReplyError(f"{self.model} gave no valid reply in {self._retries + 1} tries: {fault}")

    def complete(self, prompt: str) -> str:
        """Nothing, if the reply was cut off or refused."""
        if (found := self.send({"messages": [{"role": "user", "content": prompt}], "temperature": 0})).fault:
            _log.warning("%s gave no usable reply: %s", self.model, found.fault)
        return "" if found.fault else found.text

    def send(self, request: Request, sample: int = 0) -> Completion:
        """`sample` tells apart the replies that are kept for one request."""
        if (found := self._stored(request, sample)) is None:
            found = self._completion(self._whole(request))
            if self._replies is not None:
                self._replies.put(self._name(request, sample), found)
        return found

    def tokens(self, request: Request, samples: Sequence[int] = (0,)) -> int:
        """Roughly the tokens that asking for these samples would send. A reply that is kept costs none."""
        unsent = sum(self._stored(request, sample) is None for sample in samples)
        return unsent and unsent * size(json.dumps(request, ensure_ascii=False))

    def announce(self, tokens: int, more: str = "") -> None:
        """Say what is about to leave this machine."""
        if tokens:
            _log.warning("Sending about %s tokens to %s at %s%s.", f"{tokens:,}", self.model, self.url, more)

    def _completion(self, request: Request) -> Completion:
        request = self._secrets.masked(request)
        self._secrets.report()
        body = self._server.post({"model": self.model, **request})
        try:
            return self._secrets.restored(read_completion(body))
        except ValueError:
            raise EndpointError(
                f"the endpoint {self.url} answered with something that is not a chat completion"
            ) from None

    def _whole(self, request: Request) -> Request:
        """The API refuses an option about tools in a request that has none, as a judge's has."""
        return request | {name: v for name, v in self._options.items() if "tools" in request or "tool" not in name}

    def _stored(self, request: Request, sample: int) -> Completion | None:
        return self._replies.get(self._name(request, sample)) if self._replies is not None else None

    def _name(self, request: Request, sample: int) -> str:
        return f"reply-{digest(self.url, self.model, self._whole(request), sample)}"


def json_request(instructions: str, example: tuple[str, BaseModel], question: str) -> Request:
    messages = [
        {"role": "system", "content": f"{instructions}\nReply with one JSON object and nothing else."},
        {"role": "user", "content": example[0]},
        {"role": "assistant", "content": json.dumps(example[1].model_dump(exclude_defaults=True))},
        {"role": "user", "content": question},
    ]
    return {"messages": messages, "temperature": 0}


def _validated(kind: type[Reply], found: Completion) -> Reply:
    """The first object in the reply that has the form."""
    fault = found.fault or "the reply holds no whole JSON object"
    for value in () if found.fault else json_objects(found.text):
        try:
            return kind.model_validate(value)
        except ValidationError as error:
            fault = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    raise ValueError(fault)
