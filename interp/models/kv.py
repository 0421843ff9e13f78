"""Keys and values: a cache that grows in place, and a shelf of prompts that later episodes can start from."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer

from agmr.interp.context.prompt import shared_prefix

_HEADROOM = 256  # tokens
_SHELF_BYTES = 1 << 30
_Entry = list[tuple[torch.Tensor, torch.Tensor]]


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


class Shelf:
    """Copies of caches, by their ids. The one that was used longest ago makes room."""

    def __init__(self, capacity: int = _SHELF_BYTES) -> None:
        self._capacity = capacity
        self._entries: dict[tuple[int, ...], _Entry] = {}

    def put(self, ids: Sequence[int], cache: Any) -> None:
        self._entries[tuple(ids)] = [(layer.keys.clone(), layer.values.clone()) for layer in cache.layers]
        while sum(k.nbytes + v.nbytes for entry in self._entries.values() for k, v in entry) > self._capacity:
            del self._entries[next(iter(self._entries))]

    def longest(self, ids: Sequence[int], over: int) -> tuple[int, Any] | None:
        """The length of the longest start of `ids` that is here, and a cache of it, if it is longer than `over`."""
        best = max(self._entries, key=lambda own: shared_prefix(own, ids), default=())
        if (length := shared_prefix(best, ids)) <= over:
            return None
        self._entries[best] = self._entries.pop(best)
        cache = GrowingCache()
        for index, (keys, values) in enumerate(self._entries[best]):
            cache.update(keys[:, :, :length], values[:, :, :length], index)
        return length, cache
