"""The rules worth testing on the user's own model, from a proxy's evidence and the text together."""

import numpy as np

from agmr.interp.agent.retrieval import WordIndex
from agmr.interp.protocols import Embedder
from agmr.interp.records import Case, Floats
from agmr.interp.repair.wording import situation

SHORTLIST = 3
_PROXY_WEIGHT = np.float32(0.5)  # chosen on the dev split of the proxy benchmark


def nearness(embedder: Embedder, case: Case) -> Floats:
    """Each segment's cosine with the last thing that the agent was told."""
    vectors = embedder.embed([situation(case), *(segment.text for segment in case.episode.memory.segments)])
    return np.asarray(vectors[1:] @ vectors[0], np.float32)


def text_evidence(embedder: Embedder, case: Case) -> Floats:
    """High for a segment that is about the situation, in meaning and in words, and has the words of the action."""
    index = WordIndex([segment.text for segment in case.episode.memory.segments])
    in_words = standard(index.scores(situation(case))) + standard(index.scores(case.taken))
    return standard(nearness(embedder, case)) + in_words


def joint_evidence(text: Floats, share: Floats, pull: Floats) -> Floats:
    """`share` is the proxy's attention, and `pull` its influence toward the action taken."""
    return text + _PROXY_WEIGHT * (standard(np.log(share + 1e-6)) + standard(pull))


def top(evidence: Floats, count: int = SHORTLIST) -> list[int]:
    """The best rows, without those that were not in the prompt, which are NaN."""
    return [row for row in np.argsort(-evidence, kind="stable").tolist() if not np.isnan(evidence[row])][:count]


def standard(values: Floats) -> Floats:
    return np.asarray((values - np.nanmean(values)) / (np.nanstd(values) or 1), np.float32)
