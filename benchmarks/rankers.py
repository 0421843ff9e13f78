"""The rankers that the faithfulness benchmark compares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from agmr.app.jobs.find_heads import find_heads
from agmr.app.setup.settings import OnProgress
from agmr.cache.store import Store
from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.evidence.utilization import segment_attention
from agmr.interp.heads.names import all_heads
from agmr.interp.models.hooked import HookedModel
from agmr.interp.protocols import Ranker
from agmr.interp.records import Case, Episode, Floats, HeadScores, Query
from benchmarks.reference import value_norms

ALL_HEADS = "all-head mean"
_RANDOM_SETS = 20


@dataclass(frozen=True)
class EpisodeRanker(Ranker):
    """Ranks the steps of one episode, from a function that gives its whole [segment, step] matrix."""

    matrix: Callable[[Episode], object]

    def rank(self, cases: Sequence[Case]) -> Floats:
        matrix = np.asarray(self.matrix(cases[0].episode), np.float32)
        return np.asarray(matrix[:, [case.step for case in cases]].sum(axis=1))


def faithfulness_rankers(model: HookedModel, store: Store, progress: OnProgress) -> dict[str, list[Ranker]]:
    """Only the random heads have several draws. All head scores come from generated supervision."""
    heads, find = all_heads(model.info), partial(find_heads, model, store=store, progress=progress)

    @lru_cache(3)
    def attention(episode: Episode, query: Query, by_value: bool) -> Floats:
        prompts = episode_prompts(model, episode)
        norms = value_norms(model, prompts[-1].ids).reshape(len(heads), -1) if by_value else None
        return segment_attention(model, episode.memory, prompts, heads, query, norms)

    def weighted(weights: np.ndarray, query: Query = "action", by_value: bool = False) -> list[Ranker]:
        return [
            EpisodeRanker(lru_cache(1)(lambda episode: np.tensordot(weights, attention(episode, query, by_value), 1)))
        ]

    def top(scores: HeadScores, k: int = 5) -> np.ndarray:
        return np.isin(range(len(heads)), [heads.index(head) for head in scores.top(k)])

    def lengths(episode: Episode) -> list[list[int]]:
        prompts = episode_prompts(model, episode)
        return [[len(prompt.segments.get(s.id, ())) for prompt in prompts] for s in episode.memory.segments]

    chores, fitted, rng = find(), find(method="fitted"), np.random.default_rng(0)
    draws = (np.isin(range(len(heads)), rng.choice(len(heads), 5, replace=False)) for _ in range(_RANDOM_SETS))
    return {
        "agmr": weighted(top(chores)),
        "20 heads": weighted(top(chores, 20)),
        "value-norm weighted": weighted(top(chores), by_value=True),
        "supervised on searches": weighted(top(find(supervision="searches"))),
        "fitted, top 5": weighted(top(fitted)),
        "fitted, weighted": weighted(fitted.scores.ravel()),
        "needle heads, last token": weighted(top(find(supervision="needles", query="last")), "last"),
        ALL_HEADS: weighted(np.ones(len(heads))),
        "random heads": [ranker for draw in draws for ranker in weighted(draw)],
        "BM25": [EpisodeRanker(lru_cache(1)(_bm25))],
        "length": [EpisodeRanker(lru_cache(1)(lengths))],
        "position: aligned": [EpisodeRanker(lambda episode: -abs(np.subtract(*_positions(episode))))],
        "position: latest": [EpisodeRanker(lambda episode: _positions(episode)[0])],
    }


def _bm25(episode: Episode) -> Floats:
    return np.transpose([bm25_scores(step.action, [s.text for s in episode.memory.segments]) for step in episode.steps])


def _positions(episode: Episode) -> list[np.ndarray]:
    """How far into the memory each cell's segment is, and how far into the episode its step."""
    shape = len(episode.memory.segments), len(episode.steps)
    return [(index + 0.5) / size for index, size in zip(np.indices(shape), shape, strict=True)]
