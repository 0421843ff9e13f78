"""C with its labels and marks, ready to be drawn as a figure, as SVG or in a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from rich.cells import cell_len, set_cell_size

from agmr.app.render.labels import rule_label, step_label
from agmr.interp.context.edits import align
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.records import Analysis, Finding, Floats, HeadScores, Scale

# One hue from light to dark, marked in orange: both survive colour blindness and a grey print.
PALETTE = ("#f4f8fc", "#c6dbef", "#6baed6", "#2171b5", "#08306b")
# Brown through white to teal, for values with a sign. It survives colour blindness, and differs from C's blue.
SIGNED = ("#8c510a", "#dfc27d", "#f7f7f7", "#80cdc1", "#01665e")
MARK, BREACH = "#e8590c", "#c2255c"
_SCALE_TITLES: dict[Scale, str] = {"raw": "C", "per-token": "C per token", "share": "share of memory attention"}


class MeanReward(Protocol):
    """A method's bar in a chart of rewards."""

    @property
    def reward(self) -> float: ...
    @property
    def interval(self) -> tuple[float, float]: ...
    @property
    def written_by(self) -> str: ...


def bar_labels(scores: Mapping[str, MeanReward]) -> list[str]:
    return [f"{name}, by {score.written_by}" if score.written_by else name for name, score in scores.items()]


@dataclass(frozen=True)
class Outline:
    """An outline around half-open ranges of cells. A distractor's target is marked, but is not the faulty one."""

    rows: tuple[int, int]
    columns: tuple[int, int]
    faulty: bool = True
    colour: str = MARK


@dataclass(frozen=True, eq=False)
class Grid:
    values: Floats
    title: str
    ids: tuple[str, ...]
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    marks: tuple[Outline, ...]
    signed: bool = False
    power: float = 1  # a cell's colour follows its value to this power
    noted: tuple[int, ...] = ()  # columns that keep their label in a crowd, as do those with a mark

    @property
    def top(self) -> float:
        return float(np.abs(np.nan_to_num(self.values)).max(initial=0)) or 1.0

    @property
    def scale_title(self) -> str:
        """What stands at the colour scale."""
        bend = {1: "", 0.5: " (square-root scale)"}.get(self.power, f" (scale to the power {self.power:g})")
        return shorten(self.title, 120) + bend

    def ticks(self, top: float) -> list[float]:
        """The ends of a colour scale up to `top`, and round values that lie about evenly along its colours."""
        if self.signed:
            return [-top, 0, top]
        return [0, *(float(f"{top * level ** (1 / self.power):.1g}") for level in (0.3, 0.6)), top]

    def part(self, rows: Sequence[int], columns: Sequence[int]) -> Grid:
        """These rows and columns, in this order. A mark follows its cells."""

        def moved(edges: tuple[int, int], shown: Sequence[int]) -> tuple[int, int] | None:
            places = [place for place, old in enumerate(shown) if edges[0] <= old < edges[1]]
            return (places[0], places[-1] + 1) if places else None

        return replace(
            self,
            values=self.values[list(rows)][:, list(columns)],
            ids=tuple(self.ids[row] for row in rows),
            rows=tuple(self.rows[row] for row in rows),
            columns=tuple(self.columns[column] for column in columns),
            noted=tuple(place for place, column in enumerate(columns) if column in self.noted),
            marks=tuple(
                replace(mark, rows=down, columns=across)
                for mark in self.marks
                if (down := moved(mark.rows, rows)) and (across := moved(mark.columns, columns))
            ),
        )


def shorten(text: str, width: int) -> str:
    """`width` is in the cells of a terminal, of which a Chinese or Japanese character takes two."""
    text = "".join(character for character in " ".join(text[: 8 * width].split()) if character.isprintable())
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 1)}…"


def grid_of(analysis: Analysis, scale: Scale = "raw") -> Grid:
    return _grid(analysis, scale, {segment.id: segment.text for segment in analysis.episode.memory.segments})


def evidence_grids(analysis: Analysis) -> dict[str, Grid]:
    """Those of influence and ablation that have been measured, by name."""

    def signed(values: Floats, title: str, partial: np.bool_) -> Grid:
        title += " (blank: not run)" if partial else ""
        return replace(grid_of(analysis), values=values, title=title, signed=True, power=1)

    grids = {}
    if influence := analysis.influence:
        title = f"influence on the {'margin' if any(influence.wanted) else 'action'}"
        grids["influence"] = signed(influence.values, title, np.isnan(influence.margins).any())
    if ablation := analysis.ablation:
        partial = np.isnan(ablation.drops).all(axis=1).any()
        grids["ablation"] = signed(ablation.drops, "fall in log-probability, nats", partial)
    return grids


def head_grid(scores: HeadScores, k: int = 5) -> Grid:
    """Layers run left to right, and the top k heads are marked."""
    rows = tuple(f"head {head}" for head in range(scores.model.heads))
    marks = tuple(Outline((head, head + 1), (layer, layer + 1)) for layer, head in scores.top(k))
    columns = tuple(f"layer {layer}" for layer in range(scores.model.layers))
    return Grid(scores.scores.T, f"{scores.method} score", rows, rows, columns, marks)


def paired_grids(before: Analysis, after: Analysis, scale: Scale = "raw") -> tuple[Grid, Grid]:
    """Two episodes over the same rows, aligned by segment id. A row is empty where its memory lacks the segment."""
    changes = align(before.episode.memory, after.episode.memory)
    old = {c.id: c.before.text if c.before else "(not yet added)" for c in changes}
    new = {c.id: c.after.text if c.after else "(removed)" for c in changes}
    return _grid(before, scale, old), _grid(after, scale, new)


def _grid(analysis: Analysis, scale: Scale, texts: Mapping[str, str]) -> Grid:
    """`texts` has each row's text, by its segment's id."""
    steps, segments, ids = analysis.episode.steps, analysis.episode.memory.segments, tuple(texts)
    measured = dict(zip((s.id for s in segments), utilization_matrix(analysis.utilization, scale), strict=True))
    values = np.array([measured.get(id_, np.full(len(steps), np.nan)) for id_ in ids], np.float32)
    return Grid(
        values.reshape(len(ids), len(steps)),
        _SCALE_TITLES[scale],
        ids,
        tuple(f"{id_} · {rule_label(text)}" for id_, text in texts.items()),
        tuple(step_label(t, step) for t, step in enumerate(steps)),
        tuple(mark for finding in analysis.findings for mark in _marks(finding, ids, len(steps))),
        power=0.5,  # a few cells hold most of the attention, and would leave all others white
        noted=tuple(t for t, step in enumerate(steps) if step.rejected),
    )


def _marks(finding: Finding, ids: Sequence[str], steps: int) -> Iterator[Outline]:
    columns = (0, steps) if finding.step is None else (finding.step, finding.step + 1)
    if not finding.segments and finding.step is not None:
        yield Outline((0, len(ids)), columns)
    for rank, id_ in enumerate(finding.segments):
        if id_ in ids:
            yield Outline((ids.index(id_), ids.index(id_) + 1), columns, rank == 0 or finding.step is None)
