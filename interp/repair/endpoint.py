"""Ask any OpenAI-compatible endpoint for validated JSON."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import openai
from pydantic import BaseModel, ValidationError

from agmr.interp.errors import EndpointError, InputError
from agmr.interp.importers.validation import is_plain_url

KEY_VARIABLE = "AGMR_API_KEY"
Reply = TypeVar("Reply", bound=BaseModel)


class InvalidReplyError(EndpointError):
    """The endpoint answered, but never in the form that was asked for."""


class Endpoint:
    """The key comes from $AGMR_API_KEY alone, so that a key meant for another service is never sent here."""

    def __init__(self, url: str, model: str, *, timeout: float = 120, retries: int = 2, max_tokens: int = 400) -> None:
        if not is_plain_url(url):
            raise InputError(f"an endpoint is a URL such as http://127.0.0.1:8000/v1; put its key in ${KEY_VARIABLE}")
        self.url, self.model = url, model
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._timeout, self._retries, self._max_tokens = timeout, retries, max_tokens
        self._client = openai.OpenAI(base_url=url, api_key=self._key or "none", timeout=timeout, max_retries=retries)

    def __repr__(self) -> str:
        return f"Endpoint({self.model!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own client, with the key from its own environment."""
        limits: dict[str, Any] = {"timeout": self._timeout, "retries": self._retries, "max_tokens": self._max_tokens}
        return partial(Endpoint, self.url, self.model, **limits), ()

    def ask(
        self,
        instructions: str,
        example: tuple[str, Reply],
        question: str,
        check: Callable[[Reply], None] = lambda _: None,
    ) -> Reply:
        """A reply of the example's type that passes `check`. A bad one is sent back with its fault."""
        messages: list[Any] = [
            {"role": "system", "content": f"{instructions}\nReply with one JSON object and nothing else."},
            {"role": "user", "content": example[0]},
            {"role": "assistant", "content": json.dumps(example[1].model_dump(exclude_defaults=True))},
            {"role": "user", "content": question},
        ]
        fault = ""
        for _ in range(self._retries + 1):
            text = self._complete(messages)
            try:
                reply = type(example[1]).model_validate(_first_object(text))
                check(reply)
            except ValidationError as error:
                fault = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            except ValueError as error:
                fault = str(error)
            else:
                return reply
            messages += [
                {"role": "assistant", "content": text},
                {"role": "user", "content": f"That is not valid: {fault}. Reply with the corrected JSON object."},
            ]
        raise InvalidReplyError(self._hidden(f"{self.model} gave no valid reply in {self._retries + 1} tries: {fault}"))

    def complete(self, prompt: str) -> str:
        return self._complete([{"role": "user", "content": prompt}])

    def _complete(self, messages: list[Any]) -> str:
        try:
            response = self._client.chat.completions.create(
                model=self.model, messages=messages, temperature=0, max_tokens=self._max_tokens
            )
            return self._hidden(response.choices[0].message.content or "")
        except openai.APITimeoutError:
            cause = f"gave no answer within {self._timeout:g} s, in {self._retries + 1} tries"
        except openai.APIConnectionError:
            cause = "cannot be reached. Is the server running?"
        except openai.APIStatusError as error:
            cause = f"answered {error.status_code}: {self._hidden(error.response.text)[:300]}"
        except (openai.APIError, AttributeError, IndexError, TypeError, ValueError):
            cause = "answered with something that is not a chat completion"
        raise EndpointError(f"the endpoint {self.url} {cause}")

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _first_object(text: str) -> Any:
    """Models wrap their JSON in reasoning, prose or a code fence."""
    text = text.rpartition("</think>")[2]
    if "{" not in text:
        raise ValueError("the reply holds no JSON object")
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
