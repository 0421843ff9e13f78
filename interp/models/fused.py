"""The fast path: fused attention for the bulk of the tokens, and softmax rows only where they are asked for.

The queries of the wanted positions are kept beside the KV cache. A row is then one small product with the cached
keys, so measuring a finished rollout costs no second pass, and no full attention matrix ever exists.

Hooks are live. A layer with a hook on its pattern computes that pattern, and uses what comes back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from transformer_lens import HookedRootModule
from transformer_lens.hook_points import HookPoint
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from agmr.interp.models.attention import (
    additive,
    biased_outputs,
    causal_mask,
    head_outputs,
    is_split,
    patterns,
    softmax_rows,
    weighted_values,
)
from agmr.interp.models.engine import Bias, Engine, Hooks
from agmr.interp.models.layout import attention_layers, sliding_windows
from agmr.interp.records import Head

IMPLEMENTATION = "agmr"
_ROWS_AT_ONCE = 64
_GPU_CHUNK = 2048  # a shorter one takes a GPU less time than Python needs to launch it
_running: ContextVar[Callable[..., torch.Tensor]] = ContextVar("running")


class UnsupportedAttentionError(Exception):
    """The architecture's attention has a term that this path does not compute."""


class _DeepEnoughError(Exception):
    """Leaves a forward pass once the highest wanted layer has its queries and keys."""


@dataclass
class _Layer:
    """What the rows of one layer are computed from."""

    keys: torch.Tensor = field(default_factory=lambda: torch.empty(0))  # [1, kv head, position, d_head]
    scaling: float = 1.0
    softcap: float | None = None
    # By position: the query [head, d_head], and the first key that its window lets it see.
    queries: dict[int, tuple[torch.Tensor, int]] = field(default_factory=dict)
    hooked: dict[int, torch.Tensor] = field(default_factory=dict)  # by position: its row [head, key], as a hook left it


class _Lens(HookedRootModule):  # type: ignore[misc]
    """`blocks.N.attn.hook_pattern` has the attention, and `blocks.N.attn.hook_z` the heads' outputs."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.blocks = torch.nn.ModuleList(
            torch.nn.ModuleDict({"attn": torch.nn.ModuleDict({"hook_pattern": HookPoint(), "hook_z": HookPoint()})})
            for _ in range(layers)
        )
        self.setup()


class FusedEngine(Engine):
    def __init__(self, hf: Any) -> None:
        super().__init__(hf)
        if hf.device.type == "cuda":
            self.chunk = _GPU_CHUNK
        self._lens = _Lens(self.layers)
        self._attending = attention_layers(self.config)
        self._watched: Sequence[int] = range(self.layers)
        self._rows: list[int] = []  # those of the chunk under way whose queries are kept
        self._chunk_bias: Bias | None = None
        self._masks: dict[torch.Tensor, tuple[list[int], bool]] = {}  # a tensor hashes by identity

    def install(self) -> FusedEngine:
        """Swap the model's attention for this path's, and check that every attention layer then comes through here."""
        self.hf.set_attn_implementation(IMPLEMENTATION)
        self.expect(range(2))
        list(self.logits([0, 0], [1]))
        if not all(self._recorded[layer].queries for layer in self._attending):
            raise UnsupportedAttentionError
        self.clear()
        return self

    def clear(self) -> None:
        super().clear()
        self._recorded = [_Layer() for _ in range(self.layers)]
        self._expected: set[int] = set()

    def has_points(self, fwd_hooks: Hooks) -> bool:
        """Whether every hook names one of this path's hook points. A filter may mean any of TransformerLens's."""
        return all(name in self._lens.hook_dict for name, _ in fwd_hooks)

    def hooks(self, fwd_hooks: Hooks) -> AbstractContextManager[Any]:
        return self._lens.hooks(fwd_hooks=list(fwd_hooks))  # type: ignore[no-any-return]

    def live_hooks(self) -> AbstractContextManager[None]:
        def attention(index: int, *states: torch.Tensor, mask: torch.Tensor | None, **how: Any) -> torch.Tensor:
            return self._outputs(index, states, mask, None, **how)[0]

        return attending(_running.get(attention))

    def computes_patterns(self) -> bool:
        capped = getattr(self.config, "attn_logit_softcapping", None)
        return bool(capped) or any(map(self._is_hooked, range(self.layers)))

    def windows(self) -> list[int | None] | None:
        return None if self.reads_whole else sliding_windows(self.config)

    def run(
        self, wanted: list[int], bias: Bias | None, masks: Sequence[torch.Tensor] | None, **inputs: Any
    ) -> torch.Tensor:
        def attention(index: int, *states: torch.Tensor, mask: torch.Tensor | None, **how: Any) -> torch.Tensor:
            return self._outputs(index, states, masks[index] if masks else mask, bias, **how)[0]

        return self._logits(attention, wanted, inputs)

    def expect(self, positions: range) -> None:
        self._expected.update(positions)

    def attend(
        self, ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]
    ) -> Iterator[torch.Tensor]:
        layers = sorted({layer for layer, _ in heads})
        self._read(ids, {p for group in queries for p in group}, layers)
        for group in queries:
            rows = torch.zeros(len(heads), len(ids))
            for layer in layers:
                slots = [i for i, head in enumerate(heads) if head[0] == layer]
                rows[slots, : max(group) + 1] = self._mean_row(layer, group, [heads[i][1] for i in slots])
            yield rows

    def _read(self, ids: Sequence[int], positions: set[int], layers: list[int]) -> None:
        """Make sure that the queries of `positions` are kept, running no layer above those wanted."""
        read = self._through(ids, max(positions))
        missing = [p for p in positions if any(p not in self._recorded[layer].queries for layer in layers)]
        # A rollout's cache stays at full depth: it may go on, and its memory is likely to start the next episode too.
        rolling = self._depth == self.layers and any(layer.queries for layer in self._recorded)
        continues = rolling and self._ids == list(ids[: len(self._ids)])
        depth = self.layers if continues or self.reads_whole else layers[-1] + 1
        self._rewind(ids, min(missing, default=len(ids)), depth)
        if continues:
            self._expected |= positions  # beside the end of the last action, which has not been read yet
        else:
            self._expected, self._watched = set(positions), layers
        try:
            list(self._feed(read))
        finally:
            self._expected, self._watched = set(), range(self.layers)

    def _mean_row(self, index: int, positions: Sequence[int], heads: list[int]) -> torch.Tensor:
        layer, width = self._recorded[index], max(positions) + 1
        total = torch.zeros(len(heads), width)
        if layer.hooked:
            for position in positions:
                total[:, : position + 1] += layer.hooked[position][heads, : position + 1]
            return total / len(positions)
        for start in range(0, len(positions), _ROWS_AT_ONCE):
            block = positions[start : start + _ROWS_AT_ONCE]
            query = torch.stack([layer.queries[p][0] for p in block], dim=1)
            bounds = torch.tensor([(layer.queries[p][1], p) for p in block], device=query.device)
            keys = torch.arange(width, device=query.device)
            mask = additive((bounds[:, :1] <= keys) & (keys <= bounds[:, 1:]))
            mask = mask + bias.keys.to(query.device) if (bias := self._bias(1, width)) else mask
            rows = softmax_rows(query, layer.keys[0, :, :width], mask, layer.scaling, layer.softcap)
            total += rows[heads].sum(dim=1).cpu()
        return total / len(positions)

    def _forget(self, start: int) -> None:
        for layer in self._recorded:
            for position in [p for p in layer.queries if p >= start]:
                del layer.queries[position]
                layer.hooked.pop(position, None)

    def _forward(self, wanted: list[int], bias: Bias | None, **inputs: Any) -> torch.Tensor:
        self._chunk_bias = bias
        try:
            return self._logits(self._attention, wanted, inputs)
        except _DeepEnoughError:
            return torch.empty(0)

    def _logits(
        self, attention: Callable[..., torch.Tensor], wanted: list[int], inputs: dict[str, Any]
    ) -> torch.Tensor:
        with attending(
            attention
        ):  # `wanted` stays a list: a tensor would be moved to the first GPU, and index the last
            return self.hf(**inputs, logits_to_keep=wanted).logits[0]  # type: ignore[no-any-return]

    def _attention(
        self,
        index: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        mask: torch.Tensor | None,
        **how: Any,
    ) -> torch.Tensor:
        layer, start = self._recorded[index], len(self._ids)
        if index == self._attending[0]:
            self._rows = [row for row in range(query.shape[2]) if start + row in self._expected]
            self._masks.clear()
        layer.keys, layer.scaling, layer.softcap = key, how["scaling"], how["softcap"]
        firsts, causal = ([], True) if mask is None else self._read_mask(mask)
        rows, last = self._rows if index in self._watched else [], index == self._depth - 1 < self.layers - 1
        for row in rows:
            layer.queries[start + row] = (query[0, :, row].clone(), 0 if causal else firsts[row])
        if last:
            raise _DeepEnoughError
        mask = None if causal and is_split(query) else mask
        z, pattern = self._outputs(index, (query, key, value), mask, self._chunk_bias, **how)
        if pattern is not None:
            layer.hooked |= {start + row: pattern[0, :, row].float().cpu().clone() for row in rows}
        return z

    def _outputs(
        self,
        index: int,
        states: Sequence[torch.Tensor],
        mask: torch.Tensor | None,
        bias: Bias | None,
        scaling: float,
        softcap: float | None,
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """z after its hooks, and the pattern if a hook asked for it."""
        (query, key, value), points = states, self._points(index)
        if bias or self._is_hooked(index):
            mask = additive(causal_mask(query, key) if mask is None else mask).to(query.device)
        if bias and mask is not None and bias.keys.requires_grad and not (softcap or self._is_hooked(index)):
            return points["hook_z"](biased_outputs(states, mask, bias.reached, bias.keys, scaling)), None
        if bias and mask is not None:
            mask = mask + bias.matrix().to(query.device)
        if mask is not None and self._is_hooked(index):
            seen = mask.clamp(min=torch.finfo(mask.dtype).min)  # a row of padding sees nothing, and must not be NaN
            pattern = points["hook_pattern"](patterns(query, key, seen, scaling, softcap))
            return points["hook_z"](weighted_values(pattern, value)), pattern
        return points["hook_z"](head_outputs(query, key, value, mask, scaling, softcap)), None

    def _is_hooked(self, index: int) -> bool:
        return bool(self._points(index)["hook_pattern"].fwd_hooks)

    def _points(self, index: int) -> dict[str, Any]:
        return {name: self._lens.hook_dict[f"blocks.{index}.attn.{name}"] for name in ("hook_pattern", "hook_z")}

    def _read_mask(self, mask: torch.Tensor) -> tuple[list[int], bool]:
        """Each row's first key, and whether it hides only the future. Layers share masks, and reading stalls a GPU."""
        if mask not in self._masks:
            visible = mask[0, 0]
            causal = visible.equal(torch.ones_like(visible).tril_(visible.shape[1] - len(visible)))
            self._masks[mask] = ([] if causal else visible.byte().argmax(dim=1).tolist(), causal)
        return self._masks[mask]


@contextmanager
def attending(attention: Callable[..., torch.Tensor]) -> Iterator[None]:
    """Within the block, each layer calls `attention(index, query, key, value, mask=, scaling=, softcap=)`."""
    token = _running.set(attention)
    try:
        yield
    finally:
        _running.reset(token)


def _dispatch(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    running, index = _running.get(None), getattr(module, "layer_idx", None)
    biased = any(kwargs.get(term) is not None for term in ("s_aux", "position_bias", "alibi"))
    if index is None or biased or (attention_mask is not None and attention_mask.dtype != torch.bool):
        raise UnsupportedAttentionError
    scaling = query.shape[-1] ** -0.5 if scaling is None else scaling
    if running is None:  # the user called the Hugging Face model itself
        return head_outputs(query, key, value, attention_mask, scaling, softcap).contiguous(), None
    return running(index, query, key, value, mask=attention_mask, scaling=scaling, softcap=softcap).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, _dispatch)
AttentionMaskInterface.register(IMPLEMENTATION, sdpa_mask)
