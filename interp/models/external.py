"""The keys and values of external entries.

An entry is encoded alone, right behind the prompt's opening: the tokens before the first external entry. So all entries
have the same positions and none sees another, as in parallel context windows, and one encoding serves every prompt.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import torch

from agmr.interp.context.external import is_external, unmarked
from agmr.interp.errors import InputError
from agmr.interp.models.footprint import require_cache_fits
from agmr.interp.models.kv import GrowingCache, States
from agmr.interp.protocols import KeyArchive, Tokenizer
from agmr.interp.records import ModelInfo, digest

if TYPE_CHECKING:
    from agmr.interp.models.engine import Engine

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
        self._recent: dict[str, torch.Tensor] = {}
        self._opening: tuple[list[int], States] = ([], [])

    def states(self, engine: Engine, ids: Sequence[int], spans: Sequence[range], like: States) -> States:
        """Those of the entries at `spans` of `ids`, end to end, with the layers, shapes and devices of `like`."""
        opening = list(ids[: next(n for n, id_ in enumerate(ids) if is_external(id_))])
        rows = torch.cat([self._rows(engine, opening, unmarked(ids[s.start : s.stop]))[: len(s)] for s in spans])
        ends = accumulate(own.shape[1] * own.shape[3] for own in like)
        return [
            rows[:, start:stop].view(1, len(rows), own.shape[1], -1).transpose(1, 2).to(own.device)
            for own, (start, stop) in zip(like, pairwise([0, *ends]), strict=True)
        ]

    def _rows(self, engine: Engine, opening: list[int], entry: list[int]) -> torch.Tensor:
        """An entry as it is kept: a row for each token, with all its keys and values, on the CPU."""
        kept = self.archived
        entry = kept.whole(entry) if kept else entry
        key = digest(opening, entry, engine.reads_long)
        if kept is None:
            rows = self._recent.pop(key) if key in self._recent else self._encode(engine, opening, entry)
            self._recent[key] = rows
            while sum(own.nbytes for own in self._recent.values()) > _RECENT_BYTES:
                del self._recent[next(iter(self._recent))]
            return rows
        if (stored := kept.archive.get(kept.model, key)) is not None:
            return torch.from_numpy(stored).view(engine.hf.dtype)
        rows = self._encode(engine, opening, entry)
        bits = rows.view(torch.int16) if rows.dtype == torch.bfloat16 else rows  # numpy has no bfloat16
        kept.archive.put(kept.model, key, bits.numpy())
        return rows

    def _encode(self, engine: Engine, opening: list[int], entry: list[int]) -> torch.Tensor:
        if self._opening[0] != opening:
            self._opening = (opening, _extended(engine, [], opening))
        states = _extended(engine, self._opening[1], entry)
        return torch.cat([own[0, :, len(opening) :].transpose(0, 1).flatten(1).cpu() for own in states], dim=1)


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
        cache.extend(past)
        for start in range(0, len(ids), engine.chunk):
            chunk = torch.tensor([ids[start : start + engine.chunk]], device=device)
            mask = chunk.new_ones(1, cache.get_seq_length() + chunk.shape[1])
            engine.run([], None, None, input_ids=chunk, attention_mask=mask, past_key_values=cache, use_cache=True)
    engine.tokens_read += len(ids)
    return cache.states()
