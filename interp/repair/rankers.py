"""The rankers that can lead the edit search. A control is the same search with another of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agmr.interp.evidence.probes import credit, influence, probe, read_probes
from agmr.interp.protocols import Embedder, Ranker, Steerable
from agmr.interp.records import Case, Floats, Reach
from agmr.interp.repair.wording import Wording

RANKERS = ("influence", "text", "random")
_TEXT_WEIGHT = 0.25
_SUCCESS_WEIGHT = 0.3  # a case that is already right, beside one that fails


@dataclass(frozen=True)
class InfluenceRanker(Ranker):
    """The derivative of the cases' mean credit by each segment's bias."""

    model: Steerable
    reach: Reach = "all"
    passes = 2

    def rank(self, cases: Sequence[Case]) -> Floats:
        probes = [probe(self.model, case, self.reach) for case in cases]
        measured = zip(probes, read_probes(self.model, probes), strict=True)
        slopes = [probe.slopes(picks) * credit(probe, probe.lead(picks))[1] for probe, picks in measured]
        return influence(self.model, probes, slopes) / np.float32(len(cases))


@dataclass(frozen=True)
class TextRanker(Ranker):
    """Each case credits the segments near it that give its wanted answer, and blames those that give another.

    It also knows what the model answered: a failed case weighs more, and blames most the segments with that answer.
    """

    embedder: Embedder
    name = "text"

    def rank(self, cases: Sequence[Case]) -> Floats:
        wording = Wording(self.embedder, cases)
        answers, failed = (
            np.array(wording.answers)[:, None],
            np.array([c.episode.steps[c.step].rejected for c in cases]),
        )
        right, misled = answers == np.array(wording.wanted), failed & (answers == np.array(wording.taken))
        near = wording.nearness(axis=0)

        def among(chosen: np.ndarray) -> np.ndarray:
            """Half by nearness, and half evenly: a model's errors favour some answers whatever the input."""
            shares = (weights / np.maximum(weights.sum(axis=0), 1e-30) for weights in (near * chosen, 1.0 * chosen))
            return np.asarray(sum(shares) / 2)

        # A segment with no answer in it is taken to serve the cases that it is near.
        signed = near * np.where(right | (answers == ""), 1, -1) + failed * among(right) - among(misled)
        return np.asarray(signed @ np.where(failed, 1, _SUCCESS_WEIGHT) / len(cases), np.float32)


@dataclass(frozen=True)
class RandomRanker(Ranker):
    name = "random"

    def rank(self, cases: Sequence[Case]) -> Floats:
        memory = cases[0].episode.memory
        return np.random.default_rng(list(memory.version.encode())).standard_normal(len(memory.segments), np.float32)


@dataclass(frozen=True)
class GuidedRanker(Ranker):
    """Influence finds what harms this model, and the text what is false. The worth stays in influence's units."""

    model: InfluenceRanker
    text: TextRanker
    name, passes = "influence", InfluenceRanker.passes

    def fallback(self) -> Ranker:
        return self.text

    def rank(self, cases: Sequence[Case]) -> Floats:
        inside, outside = self.model.rank(cases), self.text.rank(cases)
        return np.asarray(inside + _TEXT_WEIGHT * outside * inside.std() / (outside.std() or 1), np.float32)


def make_ranker(name: str, model: Steerable, embedder: Embedder, reach: Reach = "all") -> Ranker:
    text = TextRanker(embedder)
    return {"influence": GuidedRanker(InfluenceRanker(model, reach), text), "text": text, "random": RandomRanker()}[
        name
    ]
