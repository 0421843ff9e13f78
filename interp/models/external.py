"""The keys and values of external entries.

An entry is encoded alone, right behind the prompt's opening: the tokens before the first external entry. So all entries
have the same positions and none sees another, as in parallel context windows, and one encoding serves every prompt.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from agmr.interp.context.external import is_external, unmarked
from agmr.interp.errors import InputError
from agmr.interp.models.footprint import require_cache_fits
from agmr.interp.models.kv import GrowingCache
from agmr.interp.protocols import KeyArchive, Tokenizer
from agmr.interp.records import ModelInfo, digest

if TYPE_CHECKING:
    from agmr.interp.models.engine import Engine

States = list[tuple[torch.Tensor, torch.Tensor]]  # each layer's keys and values, as [1, kv head, token, d_head]
_PARTS = ("keys", "values")
_RECENT_BYTES = 1 << 28


@dataclass(frozen=True)
class Archived:
    """Where one model's entries are kept."""

    archive: KeyArchive
    model: ModelInfo
    tokenizer: Tokenizer

    def whole(self, entry: Sequence[int]) -> list[int]:
        """The last entry of a prompt lacks the line end that the others have. With it, one file serves both."""
        ended = self.tokenizer.decode(entry[-1:]).endswith("\n")
        return [*entry, *([] if ended else self.tokenizer.encode(["\n"])[0][-1:])]


class ExternalKeys:
    """Entries come from the archive. Without one, the most recent stay in memory."""

    def __init__(self) -> None:
        self.archived: Archived | None = None
        self._recent: dict[str, States] = {}
        self._opening: tuple[list[int], States] = ([], [])

    def states(self, engine: Engine, ids: Sequence[int], span: range) -> States:
        """Those of the external entry at `span` of `ids`, on the CPU."""
        opening = list(ids[: next(n for n, id_ in enumerate(ids) if is_external(id_))])
        entry, kept = unmarked(ids[span.start : span.stop]), self.archived
        entry = kept.whole(entry) if kept else entry
        key = digest(opening, entry, engine.reads_long)
        if kept and (arrays := kept.archive.get(kept.model, key)):
            states = _tensors(arrays, engine.hf.dtype)
        else:
            states = self._recent.pop(key, None) or self._encode(engine, opening, entry)
            if kept:
                kept.archive.put(kept.model, key, _arrays(states))
            else:
                self._remember(key, states)
        return [(keys[:, :, : len(span)], values[:, :, : len(span)]) for keys, values in states]

    def _encode(self, engine: Engine, opening: list[int], entry: list[int]) -> States:
        if self._opening[0] != opening:
            self._opening = (opening, _extended(engine, [], opening))
        states, start = _extended(engine, self._opening[1], entry), len(opening)
        return [(k[:, :, start:].cpu().clone(), v[:, :, start:].cpu().clone()) for k, v in states]

    def _remember(self, key: str, states: States) -> None:
        self._recent[key] = states
        while sum(k.nbytes + v.nbytes for own in self._recent.values() for k, v in own) > _RECENT_BYTES:
            del self._recent[next(iter(self._recent))]


def require_attention_only(engine: Engine) -> None:
    if engine.is_recurrent:
        raise InputError(
            f"a {engine.config.model_type} model has recurrent layers, which stored keys and values do not reach. "
            "Use a model in which every layer attends, or put the entries in the prompt, as `vector` does."
        )


def _extended(engine: Engine, past: States, ids: Sequence[int]) -> States:
    """`past`, and the keys and values of `ids` behind it, with no mask and no bias."""
    require_cache_fits(engine.hf, len(ids), engine.layers)
    cache, device = GrowingCache(), engine.hf.device
    with torch.no_grad(), engine.rope():
        for index, (keys, values) in enumerate(past):
            cache.update(keys, values, index)
        for start in range(0, len(ids), engine.chunk):
            chunk = torch.tensor([ids[start : start + engine.chunk]], device=device)
            mask = chunk.new_ones(1, cache.get_seq_length() + chunk.shape[1])
            engine.run([], None, None, input_ids=chunk, attention_mask=mask, past_key_values=cache, use_cache=True)
    engine.tokens_read += len(ids)
    return [(layer.keys, layer.values) for layer in cache.layers]


def _arrays(states: States) -> dict[str, np.ndarray]:
    """numpy has no bfloat16, so its bits go as int16."""
    named = {f"{part}.{n}": own[0] for n, layer in enumerate(states) for part, own in zip(_PARTS, layer, strict=True)}
    return {name: (own.view(torch.int16) if own.dtype == torch.bfloat16 else own).numpy() for name, own in named.items()}


def _tensors(arrays: dict[str, np.ndarray], dtype: torch.dtype) -> States:
    named = {name: torch.from_numpy(own)[None].view(dtype) for name, own in arrays.items()}
    return [(named[f"keys.{n}"], named[f"values.{n}"]) for n in range(len(named) // 2)]
