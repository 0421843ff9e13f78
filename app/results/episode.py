"""An analysed episode as users hold it: a matrix, JSON, and a picture in a notebook."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from agmr.app.render.grid import evidence_grids, grid_of
from agmr.app.render.svg import heatmap_svg
from agmr.app.render.tables import frame, notebook_html
from agmr.app.results.breakdown import tidy
from agmr.app.setup.settings import DEFAULT_STORE, PathLike
from agmr.cache.store import Store, as_store
from agmr.interp.arguments import checked
from agmr.interp.context.external import unmarked
from agmr.interp.context.prompt import Prompt
from agmr.interp.evidence.ablation import is_current
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.heads.names import format_heads
from agmr.interp.records import (
    Analysis,
    Episode,
    Finding,
    Floats,
    Head,
    Influence,
    Regression,
    Scale,
    Segment,
    Step,
    Verdict,
)

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Result(Analysis):
    """`prompts` holds each step's token ids. `analyze` fills it; the store does not keep it."""

    prompts: tuple[Prompt, ...] = ()

    @classmethod
    def of(cls, analysis: Analysis, prompts: Sequence[Prompt] = ()) -> Result:
        return cls(**{field.name: getattr(analysis, field.name) for field in fields(Analysis)}, prompts=tuple(prompts))

    @property
    def matrix(self) -> Floats:
        """C, as [segment, step]."""
        return self.scaled("raw")

    @property
    def segments(self) -> tuple[Segment, ...]:
        return self.episode.memory.segments

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.episode.steps

    @property
    def is_ablated(self) -> bool:
        """Whether every segment that reached the prompt has its row in the ablation matrix."""
        reached = self.utilization.arrival < len(self.steps)
        current = self.ablation if self.ablation and is_current(self.ablation, self.episode) else None
        done = ~np.isnan(current.drops).all(axis=1) if current else np.zeros_like(reached)
        return bool((done | ~reached).all())

    @checked
    def scaled(self, scale: Scale, heads: Sequence[Head] | None = None) -> Floats:
        """C as `raw`, `per-token` or `share`, from all the measured heads or some of them."""
        return utilization_matrix(self.utilization, scale, heads)

    def by_head(self, scale: Scale = "raw") -> dict[Head, Floats]:
        """Each measured head's own matrix, by (layer, head). `heads="all"` measures every one."""
        return {head: self.scaled(scale, [head]) for head in self.utilization.heads}

    def cells(self) -> Iterator[dict[str, Any]]:
        """One record for each segment and step. A number that was not measured is NaN."""
        layers = {"c": self.matrix, "c_per_token": self.scaled("per-token"), "share": self.scaled("share")}
        layers["ablation"] = self.ablation.drops if self.ablation else np.full_like(layers["c"], np.nan)
        layers["influence"] = self.influence.values if self.influence else np.full_like(layers["c"], np.nan)
        for row, s in enumerate(self.segments):
            for t, step in enumerate(self.steps):
                place = {"segment": s.id, "source": s.source, "text": s.text, "step": t, "action": step.action}
                yield place | {name: float(layer[row, t]) for name, layer in layers.items()}

    @checked
    def to_pandas(self, by: str | Sequence[str] | None = None) -> DataFrame:
        """One row for each segment and step, and with `by` also for each `head`, each `token`, or both."""
        return frame(self.cells()) if by is None else tidy(self, by)

    def to_dict(self, tokens: bool = False) -> dict[str, Any]:
        """The JSON form. With `tokens`, it has all that is needed to compute C again."""
        u, data = self.utilization, outline(self.episode)
        for step, own, count in zip(data["steps"], self.steps, u.prompt_tokens.tolist(), strict=True):
            step |= {"prompt_tokens": count, "shortened": own.shortened}
        if tokens and self.prompts:
            for segment in data["segments"]:
                spans = (p.segments[segment["id"]] for p in reversed(self.prompts) if segment["id"] in p.segments)
                segment["tokens"] = list(next(spans, ()))
            for step, prompt in zip(data["steps"], self.prompts, strict=True):
                step |= {"input_ids": unmarked(prompt.ids), "query_tokens": list(prompt.queries(u.query))}
        return data | {
            "id": self.id,
            "model": self.model.name,
            "dtype": self.model.dtype,
            "revision": self.model.revision,
            "template_args": json.loads(self.model.template or "{}"),
            "proxy": self.proxy,
            "query": u.query,
            "heads": [list(head) for head in u.heads],
            "memory_tokens": u.memory_tokens,
            "matrix": plain_matrix(self.matrix),
            "ablation": self.ablation and {"method": self.ablation.method, "matrix": plain_matrix(self.ablation.drops)},
            "influence": self.influence and _plain_influence(self.influence),
            "steering": dict(self.steering),
            "external": self.episode.external,
            "findings": [asdict(finding) | {"segments": list(finding.segments)} for finding in self.findings],
        }

    def __repr__(self) -> str:
        size = f"{len(self.segments)} segments x {len(self.steps)} steps"
        return f"<Result {self.id}: {self.episode.task.id}, {size}, {self.episode.outcome}>"

    def _repr_html_(self) -> str:
        findings = "".join(f"<p><b>{f.pattern}</b>: {escape(finding_text(f))}</p>" for f in self.findings)
        heading = f"<b>{escape(self.episode.task.id)}</b> ({self.episode.outcome}). {escape(provenance(self))}"
        grids = [grid_of(self), *evidence_grids(self).values()]
        return notebook_html(f"<p>{heading}</p>{''.join(map(heatmap_svg, grids))}{findings}")


class ResultStore(Store):
    """A store whose episodes come back as results."""

    def get(self, episode_id: str) -> Result:
        return Result.of(super().get(episode_id))


def open_store(path: PathLike = DEFAULT_STORE) -> ResultStore:
    return ResultStore(path)


def store_for(episode: str | Analysis, store: PathLike | Store | None) -> Store | None:
    """The store that work on an episode goes to. An id needs one; a result in hand is stored only on request."""
    if store is None:
        return Store(DEFAULT_STORE) if isinstance(episode, str) else None
    opened = as_store(store)
    if not isinstance(episode, str) and episode.id not in opened:
        opened.put(episode)
    return opened


def as_result(episode: str | Analysis, store: Store | None) -> Result:
    """A result, or the one that an id names in the store, by default `.agmr`."""
    found = (store or Store(DEFAULT_STORE)).get(episode) if isinstance(episode, str) else episode
    return found if isinstance(found, Result) else Result.of(found)


def plain_matrix(matrix: Floats) -> list[list[float | None]]:
    """JSON has no NaN, so an empty cell is null."""
    return [[None if np.isnan(value) else value for value in row] for row in matrix.tolist()]


def _plain_influence(influence: Influence) -> dict[str, Any]:
    numbers = {"matrix": plain_matrix(influence.values), "margins": plain_matrix(influence.margins[None])[0]}
    return {"reach": influence.reach, "wanted": list(influence.wanted), **numbers}


def finding_text(finding: Finding) -> str:
    wanted = f' Wanted: "{finding.wanted}".' if finding.wanted and finding.pattern != "absent" else ""
    check = "" if finding.tested or finding.pattern == "inconclusive" else f" Ablation: {finding.ablation}."
    return f"{finding.explanation}{wanted}{check} {finding.ablation_explanation}".strip()


def regression_size(verdict: Verdict, regression: Regression) -> str:
    return f"{regression.drop:.0%} more faults" if verdict.evidence == "resampled" else f"{regression.drop:.2f} nats"


def outline(episode: Episode) -> dict[str, Any]:
    """What is known of an episode without a model."""
    return {
        "id": episode.task.id,
        "task": episode.task.id,
        "origin": episode.origin,
        "reward": episode.reward,
        "notes": list(episode.notes),
        "segments": [
            {name: value for name, value in asdict(segment).items() if name != "details"}
            for segment in episode.memory.segments
        ],
        "steps": [{"action": step.action, "rejected": step.rejected} for step in episode.steps],
    }


def provenance(analysis: Analysis) -> str:
    """Whose attention this is, in a sentence."""
    u = analysis.utilization
    heads = format_heads(u.heads) if len(u.heads) <= 12 else f"{len(u.heads)} in all"
    read = f"{analysis.model.name} ({analysis.model.dtype}), heads {heads}, query {u.query}."
    if layers := analysis.model.attention_layers:
        read += f" Only {len(layers)} of its {analysis.model.layers} layers attend; C and biases miss the others."
    if external := analysis.episode.external:
        read += f" Segments given as stored keys and values: {len(external)}."
    return (
        f"Proxy: the log was written by {analysis.episode.agent or 'another model'} and replayed on {read}"
        if analysis.proxy
        else read
    )
