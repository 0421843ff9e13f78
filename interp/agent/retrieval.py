"""Find the nearest text: by embedding cosine for memories, and by BM25 for the segments of one."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import bm25s
import numpy as np

from agmr.interp.protocols import Abilities, Embedder
from agmr.interp.records import Floats, Memory, Task

logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets its own to DEBUG
# Kana, Han and Hangul. Their words are not set apart by spaces, or have particles joined to them.
_UNSPACED = re.compile(
    "[\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af]+"
)


@dataclass(frozen=True)
class Retriever:
    """`task_type` reads a type from a description. An embedding weighs a task's nouns more than what is to be done."""

    embedder: Embedder
    min_similarity: float = Abilities.min_similarity
    task_type: Callable[[str], str] | None = None

    def retrieve(self, task: Task, memories: Sequence[Memory]) -> Memory | None:
        """The nearest memory that is not of another type, or None when nothing is near: a cold start."""
        if self.task_type and (wanted := self.task_type(task.description)):
            typed = [(self.task_type(memory.task), memory) for memory in memories]
            memories = [m for kind, m in typed if kind == wanted] or [m for kind, m in typed if not kind]
        if not memories or (len(memories) == 1 and self.min_similarity <= -1):
            return next(iter(memories), None)
        vectors = self.embedder.embed([task.description, *(memory.task for memory in memories)])
        cosines = vectors[1:] @ vectors[0]
        best = int(cosines.argmax())
        return memories[best] if cosines[best] >= self.min_similarity else None


class WordIndex:
    """BM25 over some texts."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._size, self._index = len(texts), bm25s.BM25()
        documents = terms(texts) if texts else []
        self._empty = not any(documents)
        if not self._empty:
            self._index.index(documents, show_progress=False)

    def scores(self, query: str) -> Floats:
        (wanted,) = terms([query])
        if self._empty or not wanted:
            return np.zeros(self._size, np.float32)
        return np.asarray(self._index.get_scores(wanted), np.float32)


def bm25_scores(query: str, texts: Sequence[str]) -> Floats:
    return WordIndex(texts).scores(query)


def terms(texts: Sequence[str]) -> list[list[str]]:
    """Each text's words in lower case, without the commonest English ones."""
    plain = [_UNSPACED.sub(_pairs, text.replace("_", " ")) for text in texts]  # a tool's name is words too
    return list(bm25s.tokenize(plain, return_ids=False, show_progress=False))


def _pairs(run: re.Match[str]) -> str:
    """Overlapping pairs of characters stand for words. A lone one is doubled, since bm25s drops single letters."""
    text = run[0] * 2 if len(run[0]) == 1 else run[0]
    return f" {' '.join(text[n : n + 2] for n in range(len(text) - 1))} "
