"""Sentence embeddings for retrieval."""

from collections.abc import Sequence

import numpy as np
from sentence_transformers import SentenceTransformer

from agmr.interp.models.loading import loading
from agmr.interp.records import Floats


class SentenceEmbedder:
    def __init__(self, name: str) -> None:
        with loading(name):
            self._model = SentenceTransformer(name)
        self._seen: dict[str, Floats] = {}

    def embed(self, texts: Sequence[str]) -> Floats:
        if new := sorted(set(texts) - self._seen.keys()):
            vectors = self._model.encode(new, normalize_embeddings=True, show_progress_bar=False)
            self._seen.update(zip(new, vectors, strict=True))
        return np.stack([self._seen[text] for text in texts])
