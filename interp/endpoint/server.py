"""Post a request to an OpenAI-compatible server.

The OpenAI SDK is not used, because it adds headers from $OPENAI_CUSTOM_HEADERS and its like, meant for another service.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx

from agmr.interp.errors import EndpointError, InputError
from agmr.interp.importers.validation import is_plain_url

KEY_VARIABLE = "AGMR_API_KEY"
# What to send in place of a parameter that the server refuses, as reasoning models do. `max_tokens` goes first,
# although the API has deprecated it, because some servers ignore its successor without a word.
_INSTEAD = {"temperature": None, "max_tokens": "max_completion_tokens"}
_LONGEST_WAIT = 60  # seconds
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
            raise InputError(f"an endpoint is a URL such as http://127.0.0.1:8000/v1; put its key in ${KEY_VARIABLE}")
        self._refused = set[str]()

    def post(self, request: dict[str, Any]) -> str:
        """The body of the server's answer."""
        named = ((_INSTEAD[name] if name in self._refused else name, value) for name, value in request.items())
        body = {name: value for name, value in named if name and value is not None}
        key = os.environ.get(KEY_VARIABLE, "").strip()
        response = self._response(body, key)
        text = response.text.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else response.text
        if response.is_success:
            return text
        if response.status_code in (400, 422) and (refused := [n for n in _INSTEAD if n in body and n in text]):
            self._refused.add(refused[0])
            return self.post(request)
        kind = ServerError if response.is_server_error else EndpointError
        raise kind(f"the endpoint {self.url} answered {response.status_code}: {text[:300]}")

    def _response(self, body: dict[str, Any], key: str) -> httpx.Response:
        url, headers = f"{self.url.rstrip('/')}/chat/completions", {"Authorization": f"Bearer {key or 'none'}"}
        for attempt in range(self.retries + 1):
            wait, last = 0.5 * 2**attempt, attempt == self.retries
            try:
                response = _client().post(url, json=body, headers=headers, timeout=self.timeout)
            except httpx.TimeoutException:
                cause = f"gave no answer within {self.timeout:g} s, in {self.retries + 1} tries"
            except (httpx.HTTPError, UnicodeEncodeError):  # whose message may hold the key
                cause = "cannot be reached. Is the server running?"
            else:
                if last or not (response.is_server_error or response.status_code in (408, 409, 429)):
                    return response
                wait = _asked_wait(response) or wait
            time.sleep(0 if last else min(wait, _LONGEST_WAIT))
        raise EndpointError(f"the endpoint {self.url} {cause}")


@cache
def _client() -> httpx.Client:
    return httpx.Client()


def _asked_wait(response: httpx.Response) -> float:
    for header, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
        with suppress(KeyError, ValueError):
            return max(0, float(response.headers[header]) * unit)
    return 0
