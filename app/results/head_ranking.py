"""Head scores as users hold them: a ranking, a table, a published list, and a picture in a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from html import escape
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from agmr.app.render.grid import head_grid
from agmr.app.render.svg import heatmap_svg
from agmr.app.render.tables import frame, notebook_html
from agmr.app.setup.outputs import write_output
from agmr.app.setup.settings import PathLike
from agmr.interp.heads.names import all_heads, format_heads
from agmr.interp.heads.published import ListFormat, write_head_list
from agmr.interp.records import Head, HeadScores

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Heads(HeadScores, Sequence[Head]):
    """As a sequence it is the top five, so it goes wherever heads do. `key` names these scores in a store."""

    key: str = ""

    def __len__(self) -> int:
        return len(self.top())

    def __getitem__(self, index: Any) -> Any:
        return self.top()[index]

    @classmethod
    def of(cls, scores: HeadScores, key: str) -> Heads:
        return cls(**{field.name: getattr(scores, field.name) for field in fields(HeadScores)}, key=key)

    @property
    def title(self) -> str:
        if self.method == "imported":
            return f"{self.model.name}, imported from {self.supervision}"
        reading = f", query {self.query}" if self.method in ("paper", "fitted") else ""
        return f"{self.model.name}, {self.method} score on {self.pairs} pairs of {self.supervision}{reading}"

    def ranking(self, count: int = 5, k: int = 5) -> Iterator[dict[str, Any]]:
        """The best `count` heads, with a 95% bootstrap interval, and how often a resample has each in its top `k`."""
        stability, resamples = self.stability(k), self.resamples if len(self.resamples) else self.scores[None] * np.nan
        low, high = np.percentile(resamples, [2.5, 97.5], axis=0)
        for head in self.top(count):
            numbers = {"score": self.scores, "low": low, "high": high, "stability": stability}
            yield {"head": format_heads([head])} | {name: float(values[head]) for name, values in numbers.items()}

    def ranking_table(self, count: int = 5, k: int = 5) -> list[dict[str, object]]:
        """`ranking`, ready to print."""
        return [
            {"head": row["head"], "score": f"{row['score']:.3g}"}
            | (
                {"95% interval": f"{row['low']:.3g} to {row['high']:.3g}", f"in the top {k}": f"{row['stability']:.0%}"}
                if len(self.resamples)
                else {}
            )
            for row in self.ranking(count, k)
        ]

    def control_table(self) -> list[dict[str, object]]:
        """Retrieval accuracy for each number of zeroed heads, ready to print."""
        return [
            {
                "heads zeroed": c.k,
                "intact": f"{c.intact:.0%}",
                "top heads": f"{c.top:.0%}",
                "random heads": f"{fmean(c.random):.0%} ({min(c.random):.0%} to {max(c.random):.0%})",
                "draws": len(c.random),
                "questions": c.questions,
            }
            for c in self.controls
        ]

    def export(self, format: ListFormat = "retrieval-head", output: PathLike | None = None, top: int = 5) -> str:
        """A published list format's text, also written to `output` if given."""
        text = write_head_list(self, format, top)
        if output is not None:
            write_output(output, text.encode())
        return text

    def to_dict(self, top: int = 5) -> dict[str, Any]:
        about = {name: getattr(self, name) for name in ("method", "query", "supervision", "pairs")}
        return {
            "model": self.model.name,
            "dtype": self.model.dtype,
            **about,
            "heads": [list(head) for head in self.top(top)],
            "stability": [row["stability"] for row in self.ranking(top, top)] if len(self.resamples) else None,
            "controls": [asdict(control) for control in self.controls],
            "scores": self.scores.tolist(),
        }

    def to_pandas(self) -> DataFrame:
        """One row for each head, best first."""
        return frame(self.ranking(len(all_heads(self.model))))

    def __repr__(self) -> str:
        return f"<Heads {format_heads(self.top())}: {self.title}>"

    def _repr_html_(self) -> str:
        tables = (
            frame(rows).to_html(index=False, border=0) for rows in (self.ranking_table(), self.control_table()) if rows
        )
        return notebook_html(f"<p>{escape(self.title)}</p>{heatmap_svg(head_grid(self))}{''.join(tables)}")
