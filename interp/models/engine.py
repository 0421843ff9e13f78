"""Forward passes in chunks over one KV cache, which is kept for whatever prefix the next call shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from agmr.interp.context.external import external_spans, is_external
from agmr.interp.context.prompt import shared_prefix
from agmr.interp.errors import InputError
from agmr.interp.models.external import ExternalKeys
from agmr.interp.models.footprint import require_cache_fits, require_pass_fits
from agmr.interp.models.kv import GrowingCache, HybridCache, States
from agmr.interp.models.layout import is_recurrent, long_rope, resumes, short_context
from agmr.interp.records import Floats, Head, Ints
from agmr.interp.ticks import tick

Hooks = Sequence[tuple[str | Callable[[str], bool], Callable[..., Any]]]
_LATE = 4096  # tokens
MASKED = -1000.0  # the least bias. Minus infinity would leave a row with nothing to attend to under a short window


@dataclass(frozen=True)
class Bias:
    """What one chunk adds to its attention scores: `keys` [key], in the rows of the `reached` [query] queries."""

    keys: torch.Tensor
    reached: torch.Tensor

    @classmethod
    def on_segments(cls, bias: torch.Tensor, segment: Ints, reached: Ints) -> "Bias":
        """From each segment's `bias`, and each key's `segment`, which is -1 outside the memory."""
        by_key = torch.cat([bias, bias.new_zeros(1)])[torch.as_tensor(segment, device=bias.device)]
        return cls(by_key, torch.as_tensor(reached, device=bias.device).float())

    def matrix(self) -> torch.Tensor:
        return self.reached[:, None] * self.keys


class Engine(ABC):
    """Chunks bound every activation and mask, so memory grows linearly with the prompt."""

    chunk = 1024

    def __init__(self, hf: Any) -> None:
        self.hf = hf
        self.config = hf.config.get_text_config()
        self.layers, self.is_recurrent = int(self.config.num_hidden_layers), is_recurrent(self.config)
        self.short_context, self._long = short_context(self.config), False
        self._tokens_read = 0
        self._resumable = resumes(self.config)
        self.reads_whole = False  # under the user's hooks: every pass is of a whole sequence, from position 0
        self.clears = 0  # whoever else keeps this model's keys must drop them when this changes
        self.steering: Mapping[int, float] = {}  # a bias by position, for the calls to come
        self.steering_from = 0  # the first position whose attention takes that bias
        self.clear()

    @property
    def tokens_read(self) -> int:
        return self._tokens_read

    @tokens_read.setter
    def tokens_read(self, count: int) -> None:
        fresh, self._tokens_read = count - self._tokens_read, count
        tick(fresh)

    @abstractmethod
    def attend(
        self, ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]
    ) -> Iterator[torch.Tensor]:
        """For each group of query positions, their mean attention row, as [head, position]."""

    @abstractmethod
    def hooks(self, fwd_hooks: Hooks) -> AbstractContextManager[Any]:
        """Add TransformerLens hooks for the length of a `with` block."""

    def live_hooks(self) -> AbstractContextManager[None]:
        """Within the block, the hooks also act on passes that this engine did not start."""
        return nullcontext()

    @abstractmethod
    def computes_patterns(self) -> bool:
        """Whether some layer computes the attention of all its heads and queries explicitly."""

    def expect(self, positions: range) -> None:  # noqa: B027
        """A hint that `attend` may later ask for these query positions."""

    @abstractmethod
    def run(
        self, wanted: list[int], bias: Bias | None, masks: Sequence[torch.Tensor] | None, **inputs: Any
    ) -> torch.Tensor:
        """The `wanted` logits of a chunk over the caller's own cache. `masks` replace the model's, layer by layer."""

    def windows(self) -> list[int | None] | None:
        """Each layer's sliding window, or None where several sequences cannot share a forward pass."""
        return None

    def clear(self) -> None:
        self.clears += 1
        self.external = ExternalKeys(self.hf.dtype, self._long)
        self._cache = self._new_cache()
        self._ids: list[int] = []
        self._steering: Mapping[int, float] = {}  # the bias that the cached keys were computed under
        self._steering_from = 0
        self._depth = self.layers

    @property
    def _resumes(self) -> bool:
        return self._resumable and not self.reads_whole

    def is_long(self, length: int) -> bool:
        return 0 < self.short_context < length

    def reach(self, length: int) -> None:
        """Get ready for a sequence of this length. Under LongRoPE, a long one shares no keys with a short one."""
        if self.is_long(length) != self._long:
            self._long, archived = not self._long, self.external.archived
            self.clear()
            self.external.archived = archived

    def _through(self, ids: Sequence[int], position: int) -> Sequence[int]:
        """Get ready to read `ids` as far as this position, and give the part of them that is read."""
        self.reach(position + 1)
        return ids if self.reads_whole and self.is_long(len(ids)) == self._long else ids[: position + 1]

    def rope(self) -> AbstractContextManager[None]:
        """Wrap each chunk in this, so that it is encoded as part of the whole sequence."""
        return long_rope(self.hf, self.short_context) if self._long else nullcontext()

    def logits(self, ids: Sequence[int], positions: Sequence[int]) -> Iterator[torch.Tensor]:
        """The logits at the ascending `positions`, in blocks of [position, vocabulary]."""
        read = self._through(ids, positions[-1])
        self._rewind(ids, positions[0], self.layers)
        return self._feed(read, positions)

    def log_probs(self, ids: Sequence[int], picks: Sequence[tuple[int, int]]) -> Floats:
        """log p(token | ids[:position]) for each (position, token)."""
        ascending, values = sorted(picks), list[float]()
        for logits in self.logits(ids, [position - 1 for position, _ in ascending]):
            tokens = [token for _, token in ascending[len(values) : len(values) + len(logits)]]
            values += logits.log_softmax(dim=-1)[range(len(logits)), tokens].tolist()
        by_pick = dict(zip(ascending, values, strict=True))
        return np.array([by_pick[pick] for pick in picks], np.float32)

    @contextmanager
    def steered(self, bias: Mapping[int, float], reach: int = 0) -> Iterator[None]:
        """Within the block, the positions from `reach` on attend with this bias by position."""
        previous = self.steering, self.steering_from
        self.steering = {int(position): float(value) for position, value in bias.items() if value}
        self.steering_from = reach
        try:
            yield
        finally:
            self.steering, self.steering_from = previous

    def keep_only(self, ids: Sequence[int]) -> None:
        """Drop whatever was read beyond `ids`."""
        self._rewind(ids, len(ids), self._depth)

    def require_attention_only(self) -> None:
        if self.reads_whole:
            raise InputError(
                "your hooks must see the whole prompt, and entries that are stored as keys and values are not read "
                "in it. Put the entries in the prompt, as `vector` does."
            )
        if self.is_recurrent:
            raise InputError(
                f"a {self.config.model_type} model has recurrent layers, which stored keys and values do not reach. "
                "Use a model in which every layer attends, or put the entries in the prompt, as `vector` does."
            )

    def extended(self, past: States, ids: Sequence[int]) -> States:
        """`past`, and the keys and values of `ids` behind it, with no mask and no bias. The KV cache is not used."""
        require_cache_fits(self.hf, len(ids), self.layers)
        cache = GrowingCache()
        with torch.no_grad(), self.rope():
            cache.extend(past)
            for start in range(0, len(ids), self.chunk):
                self.run([], None, None, **self._inputs(ids[start : start + self.chunk], cache))
        self.tokens_read += len(ids)
        return cache.states()

    def _rewind(self, ids: Sequence[int], limit: int, depth: int) -> None:
        """Keep what the cache shares with `ids` before `limit`, in the lowest `depth` layers."""
        shared = shared_prefix(self._ids, ids[:limit])
        old = {(position, value, self._steering_from) for position, value in self._steering.items()}
        new = {(position, value, self.steering_from) for position, value in self.steering.items()}
        changed = (max(position, start) for position, _, start in old ^ new)
        keep = min([shared, *changed]) if depth <= self._depth and self._resumes else 0
        if 0 < keep < len(self._ids):
            keep = self._cache.rewind(keep)
        if keep == 0:
            self._cache = self._new_cache()
        del self._cache.layers[depth:]
        self._forget(keep)
        self._ids, self._depth = self._ids[:keep], depth
        self._steering, self._steering_from = self.steering, self.steering_from

    def _new_cache(self) -> GrowingCache:
        return HybridCache(self.config) if self.is_recurrent else GrowingCache()

    def _forget(self, start: int) -> None:  # noqa: B027
        """Drop anything else that was kept for the positions from `start` on."""

    def _feed(self, ids: Sequence[int], positions: Sequence[int] = ()) -> Iterator[torch.Tensor]:
        require_cache_fits(self.hf, len(ids) - len(self._ids), self._depth)
        if self.reads_whole:
            if external_spans(ids):
                self.require_attention_only()
            require_pass_fits(self.hf, len(ids), self.computes_patterns())
        if any(is_external(ids[p]) for p in positions):
            raise InputError("an external entry is not read in the prompt, so its tokens have no logits")
        self._cache.planned = len(ids)
        while (start := len(self._ids)) < len(ids):
            if is_external(ids[start]):
                self._take_external(ids)
                continue
            # A late token attends to many, so a CPU takes fewer at once, and progress is reported as often.
            size = self.chunk >> (min(start // _LATE, 2) if self.hf.device.type == "cpu" else 0)
            stop = min(len(ids), start + max(size, 1)) if self._resumes else len(ids)
            stop = next((p for p in range(start, stop) if is_external(ids[p])), stop)
            wanted = [p - start for p in positions if start <= p < stop]
            inputs = self._inputs(ids[start:stop], self._cache)
            try:
                with torch.no_grad(), self.rope():
                    logits = self._forward(wanted, self._bias(stop - start, stop), **inputs)
            except BaseException:
                self.clear()  # some layers took the chunk and some did not
                raise
            self._ids += ids[start:stop]
            if stop - start > 1 and self._resumes:
                self._cache.checkpoint()
            self.tokens_read += stop - start
            if wanted:
                yield logits.float()

    def _inputs(self, chunk: Sequence[int], cache: GrowingCache) -> dict[str, Any]:
        ids = torch.tensor([chunk], device=self.hf.device)
        mask = ids.new_ones(1, cache.get_seq_length() + len(chunk))
        return {"input_ids": ids, "attention_mask": mask, "past_key_values": cache, "use_cache": True}

    def _take_external(self, ids: Sequence[int]) -> None:
        """Add the external entries that come next in `ids` to the KV cache, with no forward pass."""
        self.require_attention_only()
        start = len(self._ids)
        stop = next((p for p in range(start, len(ids)) if not is_external(ids[p])), len(ids))
        spans = [span for span in external_spans(ids[:stop]) if span.stop > start]
        try:
            states = self.external.states(self.extended, ids, spans, self._cache.states())
            self._cache.extend([state[:, :, start - spans[0].start :] for state in states])
        except BaseException:
            self.clear()  # some layers may have taken them
            raise
        self._ids += ids[start:stop]

    def _bias(self, queries: int, keys: int) -> Bias | None:
        if not any(position < keys for position in self._steering):
            return None
        values = [max(self._steering.get(position, 0.0), MASKED) for position in range(keys)]
        reached = torch.arange(keys - queries, keys, device=self.hf.device) >= self._steering_from
        return Bias(torch.tensor(values, device=self.hf.device), reached.float())

    def _forward(self, wanted: list[int], bias: Bias | None, **inputs: Any) -> torch.Tensor:
        """Run one chunk over the KV cache, and return the logits of its `wanted` positions."""
        return self.run(wanted, bias, None, **inputs)
