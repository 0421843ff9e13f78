"""The ways to rank an episode's segments at each step that the faithfulness benchmark compares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from agmr.app.jobs.find_heads import find_heads
from agmr.app.setup.settings import OnProgress
from agmr.cache.store import Store
from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.evidence.utilization import segment_attention
from agmr.interp.heads.names import all_heads
from agmr.interp.models.hooked import HookedModel
from agmr.interp.records import Episode, Floats, HeadScores

OURS, ALL_HEADS = "agmr", "all-head mean"
_RANDOM_SETS = 20


@dataclass(frozen=True)
class Rankers:
    """Head scores by name. All come from generated supervision, and so never saw what is ranked."""

    model: HookedModel
    scores: Mapping[str, HeadScores]

    @classmethod
    def of(cls, model: HookedModel, store: Store, progress: OnProgress) -> Rankers:
        scores = {
            "chores": find_heads(model, store=store, progress=progress),
            "searches": find_heads(model, supervision="searches", store=store, progress=progress),
            "fitted": find_heads(model, method="fitted", store=store, progress=progress),
            "needles": find_heads(model, supervision="needles", query="last", store=store, progress=progress),
        }
        return cls(model, scores)

    def rank(self, episode: Episode) -> dict[str, Floats]:
        """Each way's scores, as [draw, segment, step]. Only the random heads have several draws."""
        model, memory, heads = self.model, episode.memory, all_heads(self.model.info)
        prompts = episode_prompts(model, episode)
        action = segment_attention(model, memory, prompts, heads, "action")
        last = segment_attention(model, memory, prompts, heads, "last")
        norms = model.value_norms(prompts[-1].ids).reshape(len(heads), -1)
        by_value = segment_attention(model, memory, prompts, heads, "action", norms)

        def top(attention: Floats, name: str, k: int = 5) -> Floats:
            return np.asarray(attention[[heads.index(head) for head in self.scores[name].top(k)]].sum(axis=0))

        rng, texts = np.random.default_rng(0), [segment.text for segment in memory.segments]
        rows, steps = np.indices(action.shape[1:])
        ways = {
            OURS: top(action, "chores"),
            "20 heads": top(action, "chores", 20),
            "value-norm weighted": top(by_value, "chores"),
            "supervised on searches": top(action, "searches"),
            "fitted, top 5": top(action, "fitted"),
            "fitted, weighted": np.tensordot(self.scores["fitted"].scores.ravel(), action, 1),
            "paper's recipe": top(last, "needles"),
            ALL_HEADS: action.sum(axis=0),
            "random heads": [action[rng.choice(len(heads), 5, replace=False)].sum(axis=0) for _ in range(_RANDOM_SETS)],
            "BM25": np.transpose([bm25_scores(step.action, texts) for step in episode.steps]),
            "length": [[len(p.segments.get(s.id, ())) for p in prompts] for s in memory.segments],
            "position: aligned": -abs((rows + 0.5) / len(texts) - (steps + 0.5) / len(prompts)),
            "position: latest": rows,
        }
        return {name: np.asarray(way, np.float32).reshape(-1, *rows.shape) for name, way in ways.items()}
