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
        """One text at a time: in a batch, a vector's last bits depend on the others, and training amplifies them."""
        if new := sorted(set(texts) - self._seen.keys()):
            vectors = self._model.encode(new, batch_size=1, normalize_embeddings=True, show_progress_bar=False)
            self._seen.update(zip(new, vectors, strict=True))
        return np.stack([self._seen[text] for text in texts])
