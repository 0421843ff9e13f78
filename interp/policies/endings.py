"""Entries grouped by what they come to. Several that are near a query and end alike bear each other out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from agmr.interp.policies.entries import Entry, words
from agmr.interp.policies.library import Library
from agmr.interp.records import Floats, Ints


def ending(entry: Entry) -> str:
    """An entry's last action, or else its last word, which in a labelled case is the answer."""
    return (entry.actions or words(entry.text) or [""])[-1].lower()


@dataclass(frozen=True, eq=False)
class Endings:
    group: Ints  # [active entry]
    centres: Floats  # [group, dimension]: unit vectors

    @staticmethod
    @lru_cache(maxsize=4)
    def of(library: Library) -> Endings:
        group = np.unique([ending(entry) for entry in library.active], return_inverse=True)[1]
        sums = np.zeros((group.max() + 1, library.vectors.shape[1]), np.float32)
        np.add.at(sums, group, library.vectors)
        return Endings(group, sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9))
