import numpy as np

import agmr
from agmr.interp.models.embedder import SentenceEmbedder


def test_a_texts_vector_does_not_depend_on_what_was_embedded_with_it():
    texts = [f"my card {'has still not come and ' * n}is lost -> lost_card" for n in range(12)]
    together, apart = (SentenceEmbedder(agmr.Settings().embedder) for _ in range(2))
    apart.embed(texts[:3])
    vectors = together.embed(texts)
    assert np.array_equal(vectors, apart.embed(texts))
    assert len(np.unique(vectors, axis=0)) == len(texts)
