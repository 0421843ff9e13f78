"""One episode as two models, or two checkpoints, read it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from agmr.app.render.grid import Grid, grid_of
from agmr.app.render.svg import heatmap_svg
from agmr.app.render.tables import frame, notebook_html
from agmr.app.results.episode import Result, plain_matrix
from agmr.interp.records import Floats

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Two tokenizers count tokens differently, so the figures are shares of each step's attention to memory."""

    first: Result
    second: Result

    @property
    def difference(self) -> Floats:
        """The second's share less the first's, as [segment, step]."""
        return self.second.scaled("share") - self.first.scaled("share")

    @property
    def names(self) -> tuple[str, str]:
        """What tells the two apart."""
        a, b = self.first.model, self.second.model
        if a.name != b.name:
            return a.name, b.name
        if a.revision != b.revision:
            return f"{a.name} at {a.revision[:14]}", f"{b.name} at {b.revision[:14]}"
        return f"{a.name}, first", f"{b.name}, second"

    def steps(self) -> Iterator[dict[str, Any]]:
        """For each measured step, each model's top segment, and the share of attention that moved between segments."""
        shares, segments = (self.first.scaled("share"), self.second.scaled("share")), self.first.segments
        for t, difference in enumerate(self.difference.T):
            if all(np.nansum(share[:, t]) for share in shares):
                first, second = (segments[int(np.nanargmax(share[:, t]))].id for share in shares)
                yield {"step": t, "first": first, "second": second, "moved": float(np.nansum(np.abs(difference)) / 2)}

    def grids(self) -> list[Grid]:
        """Each model's shares, and their difference."""
        first, second = (
            replace(grid_of(result, "share"), marks=(), title=f"share in {name.rpartition('/')[2]}")
            for result, name in zip((self.first, self.second), self.names, strict=True)
        )
        return [first, second, replace(first, values=self.difference, title="change in share", signed=True, power=1)]

    def to_dict(self) -> dict[str, Any]:
        episodes = [self.first.to_dict(), self.second.to_dict()]
        return {"episodes": episodes, "difference": plain_matrix(self.difference), "steps": list(self.steps())}

    def to_pandas(self) -> DataFrame:
        """One row for each segment and step, with each model's share."""
        return frame(
            {name: a[name] for name in ("segment", "text", "step", "action")}
            | {"first": a["share"], "second": b["share"], "difference": b["share"] - a["share"]}
            for a, b in zip(self.first.cells(), self.second.cells(), strict=True)
        )

    def __repr__(self) -> str:
        return f"<Comparison of {' and '.join(self.names)} on {self.first.episode.task.id}>"

    def _repr_html_(self) -> str:
        return notebook_html(f"<p>{escape(' and '.join(self.names))}</p>{heatmap_svg(*self.grids())}")
