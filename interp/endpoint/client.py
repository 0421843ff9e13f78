"""Ask a server, a program or a batch for validated JSON, for text, or for an agent's next turn."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import getitem
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from agmr.interp.context.rough import size
from agmr.interp.endpoint.batch import BatchFolder
from agmr.interp.endpoint.program import Program
from agmr.interp.endpoint.replies import Completion, Request, json_objects
from agmr.interp.endpoint.server import Server
from agmr.interp.errors import EndpointError, InputError
from agmr.interp.records import digest
from agmr.interp.secrets import Secrets

_log = logging.getLogger(__name__)
Reply = TypeVar("Reply", bound=BaseModel)


class InvalidReplyError(EndpointError):
    """The endpoint answered, but never in the form that was asked for."""


class Replies(Protocol):
    """Where completions are kept, so that no request is paid for twice."""

    def get(self, key: str) -> Completion | None: ...

    def put(self, key: str, reply: Completion | None) -> None:
        """None forgets a reply."""


class Endpoint:
    """`url` is an OpenAI-compatible server's, `cmd:LINE` or `batch:FOLDER`. Only a server needs the `model`'s name.

    Secrets in a request are masked before it is sent, and put back where the reply repeats their masks.
    Replies have no limit of ours unless `max_tokens` sets one. `options` go into every request's body as they are.
    """

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        timeout: float = 120,
        retries: int = 2,
        max_tokens: int | None = None,
        options: Mapping[str, Any] | None = None,
        replies: Replies | None = None,
    ) -> None:
        self._source = _source(url, model, timeout, retries, options)
        self.url, self.model, self._named = self._source.address, model or url, model or None
        self._timeout, self._retries, self._replies, self._secrets = timeout, retries, replies, Secrets()
        self._options = {**({"max_tokens": max_tokens} if max_tokens else {}), **(options or {})}

    def __repr__(self) -> str:
        return f"Endpoint({self.model!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own client, with the key from its own environment."""
        limits: dict[str, Any] = {"timeout": self._timeout, "retries": self._retries, "options": self._options}
        return partial(Endpoint, self.url, self._named, **limits), ()

    def ask(
        self,
        instructions: str,
        example: tuple[str, Reply],
        question: str,
        check: Callable[[Reply], None] = lambda _: None,
    ) -> Reply:
        """A reply of the example's type that passes `check`. A bad one is sent back with its fault."""
        request, fault, sent = json_request(instructions, example, question), "", []
        for _ in range(self._retries + 1):
            sent.append(request)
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
        for request in sent:  # so that the next run asks again
            self._keep(request, 0, None)
        raise InvalidReplyError(f"{self.model} gave no valid reply in {self._retries + 1} tries: {fault}")

    def complete(self, prompt: str) -> str:
        """Nothing, if the reply was cut off or refused."""
        if (found := self.send({"messages": [{"role": "user", "content": prompt}], "temperature": 0})).fault:
            _log.warning("%s gave no usable reply: %s", self.model, found.fault)
        return "" if found.fault else found.text

    def send(self, request: Request, sample: int = 0) -> Completion:
        """`sample` tells apart the replies that are kept for one request. One that is no answer is not kept."""
        if (found := self._stored(request, sample)) is None:
            found = self._completion(self._whole(request, sample), sample)
            if not found.fault:
                self._keep(request, sample, found)
        return found

    def tokens(self, request: Request, samples: Sequence[int] = (0,)) -> int:
        """Roughly the tokens that asking for these samples would send. A reply that is kept costs none."""
        unsent = sum(self._stored(request, sample) is None for sample in samples)
        return unsent and unsent * size(json.dumps(request, ensure_ascii=False))

    def announce(self, tokens: int, more: str = "") -> None:
        """Say what is about to leave this machine."""
        if tokens:
            where = f"{self.model} at {self.url}" if self._named else self.model
            _log.warning("Sending about %s tokens to %s%s.", f"{tokens:,}", where, more)

    def _completion(self, request: Request, sample: int) -> Completion:
        """Masks are numbered afresh for each request, so that a batch's reply fits in a later run too."""
        secrets = Secrets()
        request = secrets.masked(({"model": self._named} if self._named else {}) | request)
        self._secrets.include(secrets)
        self._secrets.report()
        return secrets.restored(self._source.complete(request, sample))

    def _whole(self, request: Request, sample: int) -> Request:
        """The API refuses an option about tools in a request that has none. One seed would make all samples equal."""
        whole = request | {name: v for name, v in self._options.items() if "tools" in request or "tool" not in name}
        return whole | {"seed": whole["seed"] + sample} if isinstance(whole.get("seed"), int) else whole

    def _keep(self, request: Request, sample: int, reply: Completion | None) -> None:
        if self._replies is not None:
            self._replies.put(self._name(request, sample), reply)

    def _stored(self, request: Request, sample: int) -> Completion | None:
        found = self._replies.get(self._name(request, sample)) if self._replies is not None else None
        return found if found and not found.fault else None

    def _name(self, request: Request, sample: int) -> str:
        return f"reply-{digest(self.url, self._named, self._whole(request, sample), sample)}"


def _source(
    url: str, model: str | None, timeout: float, retries: int, options: Mapping[str, Any] | None
) -> Server | Program | BatchFolder:
    match url.partition(":"):
        case "cmd", _, line:
            if options:
                raise InputError(f"a program takes no option {min(options)}: write its own flags in its command")
            return Program(line, timeout)
        case "batch", _, folder:
            return BatchFolder(folder)
    server = Server(url, timeout, retries)
    if not model:
        raise InputError("a server needs both --endpoint URL and --endpoint-model NAME")
    return server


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
            return kind.model_validate(_without_refused_nulls(kind, value))
        except ValidationError as error:
            fault = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    raise ValueError(fault)


def _without_refused_nulls(kind: type[BaseModel], value: Any) -> Any:
    """Models write null for a field that they mean to leave out."""
    try:
        kind.model_validate(value)
    except ValidationError as error:
        for *path, name in (fault["loc"] for fault in error.errors() if fault["input"] is None):
            if isinstance(holder := reduce(getitem, path, value), dict):
                holder.pop(name, None)
    return value
