"""A model whose actions are decoded on a server with the same weights. All else, C included, is computed here."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from copy import copy
from threading import Event, Lock
from typing import Any, Protocol

import numpy as np

from agmr.interp.context.prompt import open_prompt, require_fit, shared_prefix
from agmr.interp.endpoint.token_server import BrokenCharacterError, Order, TokenServer
from agmr.interp.errors import EndpointError
from agmr.interp.protocols import Model, Tokenizer
from agmr.interp.records import Message

_TEMPERATURE = 0.7  # as in interp/models/hooked.py
_LOCAL = ("attend", "log_probs", "score", "gradient")
_TOKENS_PROBE = "Task: put 2 mugs in cabinet 1204.\nObservation: On the desk_3, you see a CD ($19.99), a café's 猫 🙂."
_WEIGHTS_PROBES = ("Name an animal, a city and a tool.", "Write one line about a kitchen.", "How do I melt ice?")
_PROBE_TOKENS = 12
_MOST_NATS = 0.3  # SmolLM2-135M-Instruct is under 0.1 from itself at 8 bits, and 0.7 from its base model


class _Local(Model, Protocol):
    def until_end(self, written: Sequence[int]) -> list[int]: ...


def require_same_tokens(server: TokenServer, tokenizer: Tokenizer, name: str) -> None:
    """Ids are sent as they are, and with another vocabulary the server would read nonsense without a word."""
    text = tokenizer.render([Message("user", _TOKENS_PROBE), Message("assistant", "Action: go to shelf 1")])
    (ours,), theirs = tokenizer.encode([text]), server.tokenize(text)
    if ours != theirs:
        at = slice(start := shared_prefix(ours, theirs), start + 3)
        raise EndpointError(
            f"the tokens of {server.name} at {server.url} are not those of {name}: {tokenizer.decode(ours[at])!r} is "
            f"{ours[at]} here, and {theirs[at]} there. Serve the model that --model names."
        )


def log_prob_gap(server: TokenServer, model: Model) -> float:
    """How far the server's log-probabilities of its own greedy tokens are from ours, as a mean in nats."""
    gaps = list[float]()
    for question in _WEIGHTS_PROBES:
        ids = open_prompt(model.tokenizer, [Message("user", question)], lead="Answer:").ids
        try:
            written = server.write(Order(ids, _PROBE_TOKENS, log_probs=True))
        except BrokenCharacterError:
            continue
        if len(written.log_probs) == len(written.tokens):  # llama.cpp gives none for part of a character
            ours = model.log_probs([*ids, *written.tokens], range(len(ids), len(ids) + len(written.tokens)))
            gaps += np.abs(ours - written.log_probs).tolist()
    return float(np.mean(gaps)) if gaps else np.inf


class ServedModel:
    """Its lanes decode side by side on the server, and take turns on the local model, which keeps one KV cache."""

    def __init__(self, local: _Local, server: TokenServer) -> None:
        self.info, self.tokenizer = local.info, local.tokenizer
        self._local, self._server, self._slot = local, server, 0
        self._lock, self._closed = Lock(), Event()
        require_same_tokens(server, local.tokenizer, local.info.name)
        if (gap := log_prob_gap(server, local)) > _MOST_NATS:
            raise EndpointError(
                f"{server.name} at {server.url} does not predict as {local.info.name} does: their log-probabilities "
                f"differ by {gap:.2f} nats a token, so C here would not be the agent's. Serve the same weights, "
                "at 8 bits or more."
            )

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in _LOCAL:
            raise AttributeError(method)
        return lambda *arguments, **keywords: self._locally(method, *arguments, **keywords)

    @contextmanager
    def lanes(self, count: int) -> Iterator[list[ServedModel]]:
        lanes, closed = [copy(self) for _ in range(count)], Event()
        for slot, lane in enumerate(lanes):
            lane._slot, lane._closed = slot, closed
        try:
            yield lanes
        finally:
            closed.set()

    def choose(self, ids: Sequence[int], options: Sequence[Sequence[int]], sample: int = 0) -> int:
        """One request for each token at which the options part. The server reads the forced ones in bulk."""
        require_fit(len(ids) + max(map(len, options)), self.info)
        alive, depth = list(range(len(options))), 0
        while len(alive) > 1 and depth < len(options[alive[0]]):
            if len(allowed := sorted({options[i][depth] for i in alive})) > 1:
                known = [*ids, *options[alive[0]][:depth]]
                try:
                    (best,) = self._write(known, 1, sample, allowed)
                except BrokenCharacterError:
                    best = allowed[self._locally("choose", known, [[token] for token in allowed], sample)]
                alive = [i for i in alive if options[i][depth] == best]
            depth += 1
        return alive[0]

    def generate(self, ids: Sequence[int], *, max_tokens: int, stop: str = "", sample: int = 0) -> list[int]:
        """A server takes no regular expression, so it writes a line at a time, and `stop` is looked for here."""
        written: list[int] = []
        while len(written) < max_tokens:
            require_fit(len(ids) + len(written) + 1, self.info)
            try:
                tokens = self._write([*ids, *written], max_tokens - len(written), sample, to_line_end=bool(stop))
            except BrokenCharacterError:
                return list(self._locally("generate", ids, max_tokens=max_tokens, stop=stop, sample=sample))
            for token in (before_end := self._local.until_end(tokens)):
                written.append(token)
                if stop and re.search(stop, self.tokenizer.decode(written)):
                    return written
            if before_end != tokens:
                break
        return written

    def _write(
        self, ids: Sequence[int], limit: int, sample: int, allowed: Sequence[int] = (), to_line_end: bool = False
    ) -> list[int]:
        if self._closed.is_set():
            raise CancelledError
        seed = zlib.crc32(np.array([sample, *ids]).tobytes()) >> 1 if sample else 0  # each draw has its own noise
        order = Order(ids, limit, allowed, to_line_end, _TEMPERATURE if sample else 0, seed, self._slot)
        return self._server.write(order).tokens[:limit]

    def _locally(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            if self._closed.is_set():
                raise CancelledError
            result = getattr(self._local, method)(*arguments, **keywords)
            return iter(list(result)) if isinstance(result, Iterator) else result
