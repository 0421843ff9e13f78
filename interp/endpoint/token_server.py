"""A llama.cpp or vLLM server that continues token ids. No text is sent, so its own chat template plays no part."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agmr.interp.endpoint.server import AGENT_KEY_VARIABLE, send, without_key
from agmr.interp.errors import EndpointError, InputError, PromptTooLongError
from agmr.interp.importers.validation import is_plain_url
from agmr.interp.records import digest

_RETRIES = 2
_FORCED = 1000  # a bias that no gap between logits outweighs


class BrokenCharacterError(EndpointError):
    """llama.cpp withholds tokens whose text is not valid UTF-8, such as the second half of a character."""


@dataclass(frozen=True)
class Order:
    """What to write after `ids`: among the `allowed` tokens, if any are named, and greedily at temperature 0."""

    ids: Sequence[int]
    max_tokens: int
    allowed: Sequence[int] = ()
    to_line_end: bool = False
    temperature: float = 0
    seed: int = 0
    slot: int = 0
    log_probs: bool = False


@dataclass(frozen=True)
class Written:
    """`tokens` include the one that ended the writing. `read` counts the prompt's."""

    tokens: list[int]
    log_probs: list[float]
    read: int


@dataclass(frozen=True)
class _Address:
    url: str
    timeout: float

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        key = os.environ.get(AGENT_KEY_VARIABLE, "").strip()
        response = send(self.url, path, body, key, self.timeout, _RETRIES)
        if not response.is_success:
            text = without_key(response.text, key)[:300]
            advice = f" Put its key in ${AGENT_KEY_VARIABLE}." if response.status_code == 401 else ""
            kind = BrokenCharacterError if "Failed to parse input" in text else EndpointError
            raise kind(f"the agent's server {self.url} answered {response.status_code} at {path}: {text}{advice}")
        return response.json()

    @contextmanager
    def understood(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            raise EndpointError(
                f"the agent's server {self.url} does not answer as llama.cpp or a recent vLLM does "
                f"({type(error).__name__}: {error})"
            ) from None


class TokenServer(ABC):
    kind: str
    context: int  # the tokens that one episode may have
    slots: int  # the episodes to play at once, unless the user says

    def __init__(self, address: _Address, card: dict[str, Any]) -> None:
        self._address, self.url, self.name = address, address.url, str(card["id"])
        # The address is left out, so that a run resumes on another machine. A file's size tells its quantization.
        self.key = digest(self.kind, self.name, card.get("root"), (card.get("meta") or {}).get("size"))

    def tokenize(self, text: str) -> list[int]:
        with self._address.understood():
            return list(self._address.ask("/tokenize", self._tokenizing(text))["tokens"])

    def write(self, order: Order) -> Written:
        if len(order.ids) + order.max_tokens >= self.context:
            raise PromptTooLongError(
                f"a step needs {len(order.ids) + order.max_tokens + 1:,} tokens, but the agent's server {self.url} "
                f"holds {self.context:,} for each episode. Start it with a longer context; the same command resumes."
            )
        with self._address.understood():
            written = self._write(order)
        if written.read != len(order.ids):
            raise EndpointError(f"the agent's server {self.url} read {written.read} tokens of our {len(order.ids)}")
        if not written.tokens or (order.allowed and written.tokens[0] not in order.allowed):
            raise EndpointError(f"the agent's server {self.url} wrote none of the tokens that it was allowed")
        return written

    @abstractmethod
    def _tokenizing(self, text: str) -> dict[str, Any]: ...

    @abstractmethod
    def _write(self, order: Order) -> Written: ...


def _common(order: Order) -> dict[str, Any]:
    """Both servers take their defaults from their flags or the model's files, so each way to sample is set here."""
    neutral = {"top_k": 0, "top_p": 1, "min_p": 0, "presence_penalty": 0, "frequency_penalty": 0}
    asked = {"prompt": list(order.ids), "max_tokens": order.max_tokens, "stop": ["\n"] * order.to_line_end}
    return neutral | asked | {"temperature": order.temperature, "seed": order.seed}


class _LlamaCpp(TokenServer):
    kind = "llama.cpp"

    def __init__(self, address: _Address, card: dict[str, Any]) -> None:
        super().__init__(address, card)
        props = address.ask("/props")
        self.context, self.slots = int(props["default_generation_settings"]["n_ctx"]), int(props["total_slots"])

    def _tokenizing(self, text: str) -> dict[str, Any]:
        return {"content": text, "add_special": False, "parse_special": True}

    def _write(self, order: Order) -> Written:
        body = _common(order) | {
            "samplers": ["temperature"] if order.temperature else ["top_k"],
            "top_k": 1,
            "logit_bias": [[token, _FORCED] for token in order.allowed],
            "id_slot": order.slot % self.slots,  # or another episode with the same memory would take its KV cache
            "cache_prompt": True,
            "n_cache_reuse": 0,  # which would keep keys that were computed behind another memory
            "n_probs": int(order.log_probs),
            "return_tokens": True,
        }
        reply = self._address.ask("/completion", body)
        log_probs = [float(token["logprob"]) for token in reply.get("completion_probabilities", ())]
        return Written(list(reply["tokens"]), log_probs, reply["tokens_evaluated"])


class _Vllm(TokenServer):
    kind, slots = "vLLM", 32

    def __init__(self, address: _Address, card: dict[str, Any]) -> None:
        super().__init__(address, card)
        self.context = int(card["max_model_len"])

    def _tokenizing(self, text: str) -> dict[str, Any]:
        return {"model": self.name, "prompt": text, "add_special_tokens": False}

    def _write(self, order: Order) -> Written:
        body = _common(order) | {
            "model": self.name,
            "repetition_penalty": 1,
            "allowed_token_ids": list(order.allowed) or None,
            "logprobs": 1 if order.log_probs else None,
            "return_token_ids": True,
        }
        reply = self._address.ask("/v1/completions", body)
        (choice,) = reply["choices"]
        log_probs = list(choice["logprobs"]["token_logprobs"]) if order.log_probs else []
        return Written(list(choice["token_ids"]), log_probs, reply["usage"]["prompt_tokens"])


def open_token_server(url: str, timeout: float) -> TokenServer:
    """`url` may end in /v1. The server's first model is used."""
    if not is_plain_url(url):
        raise InputError(
            f"the agent's endpoint is a URL such as http://127.0.0.1:8000; put its key in ${AGENT_KEY_VARIABLE}"
        )
    address = _Address(url.rstrip("/").removesuffix("/v1"), timeout)
    with address.understood():
        card = address.ask("/v1/models")["data"][0]
        return (_LlamaCpp if card["owned_by"] == "llamacpp" else _Vllm)(address, card)
