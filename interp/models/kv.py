"""Keys and values: a cache that grows in place, and a shelf of prompts that later episodes can start from."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer
from transformers.cache_utils import LinearAttentionCacheLayerMixin

from agmr.interp.context.prompt import shared_prefix

_HEADROOM = 256  # tokens
_CHECKPOINTS = 8
_SHELF_BYTES = 1 << 30
States = list[torch.Tensor]  # each layer's keys and then its values, as [1, kv head, token, d_head]


class _GrowingLayer(DynamicLayer):  # type: ignore[misc]
    """transformers copies the whole layer for each new token, which costs as much as the weights in a batch."""

    keys: torch.Tensor
    values: torch.Tensor
    _room: Sequence[torch.Tensor] = ()

    def update(self, keys: torch.Tensor, values: torch.Tensor, planned: int) -> tuple[torch.Tensor, torch.Tensor]:
        start = self.get_seq_length()
        stop = start + keys.shape[2]
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
        if not self._room or stop > self._room[0].shape[2]:
            size = max(stop, planned) + _HEADROOM
            larger = [new.new_empty(*new.shape[:2], size, new.shape[3]) for new in (keys, values)]
            for room, old in zip(larger, self._room, strict=False):
                room[:, :, :start] = old[:, :, :start]
            self._room = larger
        for room, new in zip(self._room, (keys, values), strict=True):
            room.narrow(2, start, stop - start).copy_(new)
        self.keys, self.values = (room.narrow(2, 0, stop) for room in self._room)
        return self.keys, self.values


class GrowingCache(DynamicCache):  # type: ignore[misc]
    """Every layer keeps all its keys, so a sliding-window layer can be rewound too."""

    planned = 0  # the length that it is about to reach

    def update(self, keys: torch.Tensor, values: torch.Tensor, index: int, *_: Any, **__: Any) -> Any:
        while len(self.layers) <= index:
            self.layers.append(_GrowingLayer())
        return self.layers[index].update(keys, values, self.planned)

    def states(self) -> States:
        return [state for layer in self.layers for state in (layer.keys, layer.values)]

    def extend(self, states: States) -> None:
        for index, (keys, values) in enumerate(zip(states[::2], states[1::2], strict=True)):
            self.update(keys, values, index)

    def rewind(self, length: int) -> int:
        """Keep at most `length` tokens, and say how many are kept."""
        self.crop(length - self.get_seq_length())
        return length

    def checkpoint(self) -> None:
        """Make it possible to rewind to here. Keys and values need nothing for that."""


class HybridCache(GrowingCache):
    """A recurrent state cannot be cut back, so a rewind returns to the nearest copy of it."""

    def __init__(self, config: Any) -> None:
        super().__init__(config=config)
        self.layers: list[Any] = [_GrowingLayer() if _is_attention(layer) else layer for layer in self.layers]
        self._copies: dict[int, dict[int, Any]] = {}  # by length, and then by layer

    def rewind(self, length: int) -> int:
        self._copies = {at: saved for at, saved in self._copies.items() if at <= length}
        if nearest := max(self._copies, default=0):
            for index, layer in enumerate(self.layers):
                if isinstance(layer, DynamicLayer):
                    DynamicLayer.crop(layer, nearest - layer.get_seq_length())
                vars(layer).update(copy.deepcopy(self._copies[nearest].get(index, {})))
        return nearest

    def checkpoint(self) -> None:
        self._copies[self.get_seq_length()] = {
            index: copy.deepcopy({name: value for name, value in vars(layer).items() if "state" in name})
            for index, layer in enumerate(self.layers)
            if isinstance(layer, LinearAttentionCacheLayerMixin)
        }
        if len(self._copies) > _CHECKPOINTS:  # the one that saves the least goes, unless it is the newest
            del self._copies[min(pairwise([0, *list(self._copies)[:-1]]), key=lambda pair: pair[1] - pair[0])[1]]


def _is_attention(layer: Any) -> bool:
    return isinstance(layer, DynamicLayer) and not isinstance(layer, LinearAttentionCacheLayerMixin)


def evict(entries: dict[Any, States], capacity: int) -> None:
    """Drop the oldest entries until the rest fit in `capacity` bytes."""
    while sum(state.nbytes for states in entries.values() for state in states) > capacity:
        del entries[next(iter(entries))]


class Shelf:
    """Copies of caches, by their ids. The one that was used longest ago makes room."""

    def __init__(self, capacity: int = _SHELF_BYTES) -> None:
        self._capacity = capacity
        self._entries: dict[tuple[int, ...], States] = {}

    def put(self, ids: Sequence[int], cache: GrowingCache) -> None:
        self._entries[tuple(ids)] = [state.clone() for state in cache.states()]
        evict(self._entries, self._capacity)

    def longest(self, ids: Sequence[int], over: int) -> tuple[int, GrowingCache] | None:
        """The length of the longest start of `ids` that is here, and a cache of it, if it is longer than `over`."""
        best = max(self._entries, key=lambda shelved: shared_prefix(shelved, ids), default=())
        if (length := shared_prefix(best, ids)) <= over:
            return None
        self._entries[best] = self._entries.pop(best)
        cache = GrowingCache()
        cache.extend([state[:, :, :length] for state in self._entries[best]])
        return length, cache
