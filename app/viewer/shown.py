"""The part of an episode that a URL asks for. The page and its downloads are both made from it, so they agree."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from agmr.app.render.grid import BREACH, Grid, Outline, evidence_grids, grid_of
from agmr.app.results.episode import Result
from agmr.app.viewer.site import View, ViewedStore
from agmr.cache.store import Store
from agmr.interp.audit.rulings import Ruling
from agmr.interp.context.prompt import is_measured
from agmr.interp.errors import StoreError
from agmr.interp.heads.names import format_heads
from agmr.interp.records import Floats, Scale

Option = TypeVar("Option", bound=str)
SCALES: dict[Scale, str] = {"raw": "Total", "per-token": "Per token", "share": "Share"}
LAYERS = {"attention": "Attention", "influence": "Influence", "ablation": "Ablation"}
SORTS = {
    "file": "As in the file",
    "use": "Most attention",
    "unused": "Least attention",
    "influence": "Most influence",
    "ablation": "Most missed if hidden",
}


@dataclass(frozen=True, eq=False)
class Shown:
    """`result` holds only the heads that the view names. `rows` and `steps` are those on screen, in their order."""

    result: Result
    breaches: Sequence[Ruling]
    view: View

    @classmethod
    def of(cls, store: ViewedStore, episode_id: str, view: View) -> Shown:
        result = store.get(episode_id)
        return cls(_with_heads(result, view.get("heads", "").split(",")), _breaches(result, store), view)

    @property
    def scale(self) -> Scale:
        return self._chosen("scale", SCALES)

    @property
    def layer(self) -> str:
        return self._chosen("layer", LAYERS)

    @property
    def order(self) -> str:
        return self._chosen("sort", SORTS)

    def _chosen(self, name: str, options: Mapping[Option, str]) -> Option:
        """The first option stands in for a parameter that is missing or unknown."""
        return next((option for option in options if option == self.view.get(name)), next(iter(options)))

    @cached_property
    def layers(self) -> Mapping[str, Grid]:
        """Each layer that has been measured, whole."""
        return {"attention": grid_of(self.result, self.scale), **evidence_grids(self.result)}

    @cached_property
    def grid(self) -> Grid:
        """The chosen layer's cells on screen. A layer that has not been measured is blank."""
        attention = self.layers["attention"]
        unmeasured = replace(attention, values=attention.values * np.nan, title=f"{self.layer}: not measured")
        blank = replace(unmeasured, signed=True, power=1)
        whole, memory = self.layers.get(self.layer, blank), self.result.episode.memory
        cells = ((memory.row(breach.rule), breach.step) for breach in self.breaches)
        flags = (Outline((row, row + 1), (step, step + 1), colour=BREACH) for row, step in cells)
        selected = (t for t in self.steps if str(t) == self.view.get("step"))
        whole = replace(whole, marks=(*whole.marks, *flags), noted=(*whole.noted, *selected))
        return whole.part(self.rows, self.steps)

    @cached_property
    def found(self) -> list[int]:
        """The steps that the search finds, measured or not."""
        matches = _matcher(self.view.get("find", ""))
        said = ((self.result.episode.messages[s.message].content, s.action, s.observation) for s in self.result.steps)
        return [t for t, texts in enumerate(said) if matches(*texts)]

    @cached_property
    def steps(self) -> list[int]:
        return [t for t in self.found if self.view.get("steps") != "measured" or is_measured(self.result.steps[t])]

    @cached_property
    def rows(self) -> list[int]:
        matches, rank = _matcher(self.view.get("q", "")), self._rank()
        rows = (row for row, s in enumerate(self.result.segments) if matches(s.id, s.text, s.heading, s.observation))
        return sorted(rows, key=lambda row: -rank[row])

    def _rank(self) -> Floats:
        """Attention is summed over the steps on screen. What has not been measured leaves the file's order."""
        if (layer := self.layers.get(self.order if self.order in LAYERS else "attention")) is None:
            return np.zeros(len(self.result.segments), np.float32)
        values = np.nan_to_num(layer.values[:, self.steps])
        peaks = np.abs(values) if self.order == "influence" else values
        rank = peaks.max(axis=1, initial=-np.inf) if self.order in LAYERS else values.sum(axis=1)
        return np.asarray(rank * {"file": 0, "unused": -1}.get(self.order, 1), np.float32)


def _breaches(result: Result, store: Store) -> list[Ruling]:
    ids = {segment.id for segment in result.segments}
    with suppress(StoreError):  # `agmr store check` names a damaged file, and the episode is still worth showing
        return [r for r in store.audits.breaches(result.id) if r.broken and r.rule in ids]
    return []


def _matcher(query: str) -> Callable[..., bool]:
    words = query.casefold().split()
    return lambda *texts: all(any(word in text.casefold() for text in texts) for word in words)


def _with_heads(result: Result, names: Sequence[str]) -> Result:
    """With none of its heads named, all count."""
    u = result.utilization
    if not (named := [n for n, head in enumerate(u.heads) if format_heads([head]) in names]):
        return result
    by_head = {name: getattr(u, name)[named] for name in ("attention", "token_attention", "split")}
    return replace(result, utilization=replace(u, heads=tuple(u.heads[n] for n in named), **by_head))
