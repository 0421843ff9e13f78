"""The keys and values of external entries.

An entry is encoded alone, right behind the prompt's opening: the tokens before the first external entry. So all entries
have the same positions and none sees another, as in parallel context windows, and one encoding serves every prompt.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile

import torch

from agmr.interp.context.external import is_external, unmarked
from agmr.interp.models.kv import States, evict
from agmr.interp.protocols import KeyArchive, Tokenizer
from agmr.interp.records import ModelInfo, digest

Extend = Callable[[States, Sequence[int]], States]  # adds the keys and values of some ids to those of earlier ones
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

    def __init__(self, dtype: torch.dtype, long_rope: bool) -> None:
        self.archived: Archived | None = None
        self._dtype, self._long_rope = dtype, long_rope
        self._recent: dict[str, States] = {}
        self._opening: tuple[list[int], States] = ([], [])

    def states(self, extend: Extend, ids: Sequence[int], spans: Sequence[range], like: States) -> States:
        """Those of the entries at `spans` of `ids`, end to end, with the layers, shapes and devices of `like`."""
        opening = list(takewhile(lambda id_: not is_external(id_), ids))
        rows = torch.cat([self._rows(extend, opening, unmarked(ids[s.start : s.stop]))[: len(s)] for s in spans])
        ends = accumulate(state.shape[1] * state.shape[3] for state in like)
        return [
            rows[:, start:stop].view(1, len(rows), state.shape[1], -1).transpose(1, 2).to(state.device)
            for state, (start, stop) in zip(like, pairwise([0, *ends]), strict=True)
        ]

    def _rows(self, extend: Extend, opening: list[int], entry: list[int]) -> torch.Tensor:
        """An entry as it is stored: a row for each token, with all its keys and values, on the CPU."""
        archived = self.archived
        entry = archived.whole(entry) if archived else entry
        key = digest(opening, entry, self._long_rope)
        if archived is None:
            (rows,) = self._recent.pop(key, None) or [self._encode(extend, opening, entry)]
            self._recent[key] = [rows]
            evict(self._recent, _RECENT_BYTES)
            return rows
        if (stored := archived.archive.get(archived.model, key)) is not None:
            return torch.from_numpy(stored).view(self._dtype)
        rows = self._encode(extend, opening, entry)
        bits = rows.view(torch.int16) if rows.dtype == torch.bfloat16 else rows  # numpy has no bfloat16
        archived.archive.put(archived.model, key, bits.numpy())
        return rows

    def _encode(self, extend: Extend, opening: list[int], entry: list[int]) -> torch.Tensor:
        if self._opening[0] != opening:
            self._opening = (opening, extend([], opening))
        states = extend(self._opening[1], entry)
        return torch.cat([state[0, :, len(opening) :].transpose(0, 1).flatten(1).cpu() for state in states], dim=1)
