"""Post a request to an OpenAI-compatible server.

The OpenAI SDK is not used, because it adds headers from $OPENAI_CUSTOM_HEADERS and its like, meant for another service.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count

import httpx

from agmr.interp.endpoint.quirks import QUIRKS, Quirk
from agmr.interp.endpoint.replies import Completion, Request, read_completion
from agmr.interp.errors import EndpointError, InputError
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.validation import is_plain_url
from agmr.interp.importers.values import dig

KEY_VARIABLE = "AGMR_API_KEY"
AGENT_KEY_VARIABLE = "AGMR_AGENT_API_KEY"  # the agent's server has its own, so that it gets no other service's
_LONGEST_WAIT = 60  # seconds
_RATE_LIMIT_TRIES = 8  # whose waits add up to over a minute, the usual window of a rate limit
# Tokenizers split text at least this finely: into words, runs of up to three digits, and runs of signs.
_PIECE = re.compile(r"[^\w\n]?[^\W\d]+|\d{1,3}|[^\w\s]+")
_SHORTEST_KEY = 12  # a shorter one, such as "test", is a placeholder, and stands inside ordinary words


class ServerError(EndpointError):
    """The endpoint took the request, and failed at it."""


@dataclass
class Server:
    """The key is read from $AGMR_API_KEY at each request, so that no copy of this object holds it."""

    url: str
    timeout: float
    retries: int

    def __post_init__(self) -> None:
        if not is_plain_url(self.url):
            raise InputError(
                "an endpoint is cmd:PROGRAM, batch:FOLDER or a URL such as http://127.0.0.1:8000/v1; "
                f"put its key in ${KEY_VARIABLE}"
            )
        self.address, self._quirks = self.url, list[Quirk]()

    def complete(self, request: Request, sample: int) -> Completion:
        body = self._post(request)
        try:
            completion = read_completion(body)
        except ValueError:
            raise EndpointError(f"the endpoint {self.url} answered with what is not a chat completion") from None
        self._require_read(request, dig(embedded_json(body), "usage", "prompt_tokens"))
        return completion

    def _require_read(self, request: Request, tokens_read: object) -> None:
        """Ollama drops the oldest messages of a long prompt without a word, and those hold the rules."""
        texts = (message["content"] for message in request["messages"] if message["role"] != "assistant")
        least = sum(len(_PIECE.findall(text)) for text in texts)
        if isinstance(tokens_read, int) and 0 < tokens_read < 0.9 * least:
            raise EndpointError(
                f"the endpoint {self.url} read {tokens_read:,} tokens of a prompt that has at least {least:,}. "
                "Give its model a longer context, as with Ollama's OLLAMA_CONTEXT_LENGTH."
            )

    def _post(self, request: Request) -> str:
        """The body of the server's answer. What it has refused once is not sent again."""
        body = {name: value for name, value in request.items() if value is not None}
        for known in self._quirks:
            body = known.mend(body)
        key = os.environ.get(KEY_VARIABLE, "").strip()
        response = send(self.url, "/chat/completions", body, key, self.timeout, self.retries)
        text = without_key(response.text, key)
        if response.is_success:
            return text
        if found := [quirk for quirk in QUIRKS if quirk.explains(response.status_code, text, body)]:
            self._quirks.append(found[0])
            return self._post(request)
        kind = ServerError if response.is_server_error else EndpointError
        raise kind(f"the endpoint {self.url} answered {response.status_code}: {text[:300]}")


def send(url: str, path: str, body: Request | None, key: str, timeout: float, retries: int) -> httpx.Response:
    """Post the body, or get the path if there is none. What may be a passing failure is tried again."""
    method, headers = "GET" if body is None else "POST", {"Authorization": f"Bearer {key or 'none'}"}
    for attempt in count(1):
        wait, last = 0.25 * 2**attempt, attempt > retries
        try:
            response = _client().request(method, url.rstrip("/") + path, json=body, headers=headers, timeout=timeout)
        except httpx.TimeoutException:
            cause = f"gave no answer within {timeout:g} s, in {attempt} tries"
        except (httpx.HTTPError, UnicodeEncodeError):  # whose message may hold the key
            cause = "cannot be reached. Is the server running?"
        else:
            if response.status_code == 429 and "insufficient_quota" not in response.text:
                last = attempt >= _RATE_LIMIT_TRIES
            if last or not (response.is_server_error or response.status_code in (408, 409, 429)):
                return response
            wait = _asked_wait(response) or wait
        if last:
            break
        time.sleep(min(wait, _LONGEST_WAIT))
    raise EndpointError(f"the endpoint {url} {cause}")


def without_key(text: str, key: str) -> str:
    return text.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else text


@cache
def _client() -> httpx.Client:
    return httpx.Client(limits=httpx.Limits(max_connections=None))  # a batch of episodes may be any size


def _asked_wait(response: httpx.Response) -> float:
    for header, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
        with suppress(KeyError, ValueError):
            return max(0, float(response.headers[header]) * unit)
    return 0
