"""Find the nearest text: by embedding cosine for memories, and by BM25 for the segments of one."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import bm25s
import numpy as np

from agmr.interp.protocols import Embedder
from agmr.interp.records import Floats, Memory, Task

logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets its own to DEBUG
MIN_SIMILARITY = 0.6


@dataclass(frozen=True)
class Retriever:
    embedder: Embedder
    min_similarity: float = MIN_SIMILARITY

    def retrieve(self, task: Task, memories: Sequence[Memory]) -> Memory | None:
        """The nearest memory, or None when nothing is near: a cold start."""
        if not memories:
            return None
        vectors = self.embedder.embed([task.description, *(memory.task for memory in memories)])
        cosines = vectors[1:] @ vectors[0]
        best = int(cosines.argmax())
        return memories[best] if cosines[best] >= self.min_similarity else None


def bm25_scores(query: str, texts: Sequence[str]) -> Floats:
    plain = [text.replace("_", " ") for text in (query, *texts)]  # a tool's name is words too
    wanted, *documents = bm25s.tokenize(plain, return_ids=False, show_progress=False)
    if not wanted or not any(documents):
        return np.zeros(len(texts), np.float32)
    index = bm25s.BM25()
    index.index(documents, show_progress=False)
    return np.asarray(index.get_scores(wanted), np.float32)
