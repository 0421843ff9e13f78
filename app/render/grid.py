"""C with its labels and marks, ready to be drawn as a figure, as SVG or in a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from rich.cells import cell_len, set_cell_size

from agmr.app.render.labels import action_label, rule_label
from agmr.interp.context.edits import align
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.records import Ablation, Analysis, Finding, Floats, Head, HeadScores, Scale

# One hue from light to dark, marked in orange: both survive colour blindness and a grey print.
PALETTE = ("#f4f8fc", "#c6dbef", "#6baed6", "#2171b5", "#08306b")
# Brown through white to teal, for values with a sign. It survives colour blindness, and differs from C's blue.
SIGNED = ("#8c510a", "#dfc27d", "#f7f7f7", "#80cdc1", "#01665e")
MARK, BREACH = "#e8590c", "#c2255c"
_SCALE_TITLES: dict[Scale, str] = {"raw": "C", "per-token": "C per token", "share": "share of memory attention"}


@dataclass(frozen=True)
class Mark:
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
    marks: tuple[Mark, ...]
    signed: bool = False
    power: float = 1  # a cell's colour follows its value to this power

    @property
    def top(self) -> float:
        return float(np.abs(np.nan_to_num(self.values)).max(initial=0)) or 1.0

    def part(self, rows: Sequence[int], columns: Sequence[int]) -> Grid:
        """These rows and columns, in this order. A mark follows its cells."""

        def moved(edges: tuple[int, int], kept: Sequence[int]) -> tuple[int, int] | None:
            places = [place for place, old in enumerate(kept) if edges[0] <= old < edges[1]]
            return (places[0], places[-1] + 1) if places else None

        return replace(
            self,
            values=self.values[list(rows)][:, list(columns)],
            ids=tuple(self.ids[row] for row in rows),
            rows=tuple(self.rows[row] for row in rows),
            columns=tuple(self.columns[column] for column in columns),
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


def widest(labels: Iterable[str], limit: int) -> int:
    """The cells of the longest label once it is shortened."""
    return min(limit, max((cell_len(label[:limit]) for label in labels), default=0))


def grid_of(analysis: Analysis, scale: Scale = "raw", heads: Sequence[Head] | None = None) -> Grid:
    rows = [(s.id, s.text) for s in analysis.episode.memory.segments]
    return _grid(analysis, scale, rows, analysis.findings, heads)


def ablation_grid(analysis: Analysis, ablation: Ablation) -> Grid:
    blank = " (blank: not run)" if np.isnan(ablation.drops).all(axis=1).any() else ""
    return replace(
        grid_of(analysis), values=ablation.drops, title=f"fall in log-probability, nats{blank}", signed=True, power=1
    )


def evidence_grids(analysis: Analysis) -> dict[str, Grid]:
    """Those of influence and ablation that have been measured, by name."""
    grids = {}
    if influence := analysis.influence:
        blank = " (blank: not run)" if np.isnan(influence.margins).any() else ""
        title = f"influence on the {'margin' if any(influence.wanted) else 'action'}{blank}"
        grids["influence"] = replace(grid_of(analysis), values=influence.values, title=title, signed=True, power=1)
    return grids | ({"ablation": ablation_grid(analysis, analysis.ablation)} if analysis.ablation else {})


def head_grid(scores: HeadScores, k: int = 5) -> Grid:
    """Layers run left to right, and the top k heads are marked."""
    rows = tuple(f"head {head}" for head in range(scores.model.heads))
    marks = tuple(Mark((head, head + 1), (layer, layer + 1)) for layer, head in scores.top(k))
    columns = tuple(f"layer {layer}" for layer in range(scores.model.layers))
    return Grid(scores.scores.T, f"{scores.method} score", rows, rows, columns, marks)


def paired_grids(before: Analysis, after: Analysis, scale: Scale = "raw") -> tuple[Grid, Grid]:
    """Two episodes over the same rows, aligned by segment id. A row is empty where its memory lacks the segment."""
    changes = align(before.episode.memory, after.episode.memory)
    old = [(c.id, c.before.text if c.before else "(not yet added)") for c in changes]
    new = [(c.id, c.after.text if c.after else "(removed)") for c in changes]
    return _grid(before, scale, old, before.findings), _grid(after, scale, new, after.findings)


def _grid(
    analysis: Analysis,
    scale: Scale,
    rows: Sequence[tuple[str, str]],
    findings: Iterable[Finding],
    heads: Sequence[Head] | None = None,
) -> Grid:
    steps, ids = analysis.episode.steps, tuple(id_ for id_, _ in rows)
    own = dict(
        zip(
            (s.id for s in analysis.episode.memory.segments),
            utilization_matrix(analysis.utilization, scale, heads),
            strict=True,
        )
    )
    values = np.array([own.get(id_, np.full(len(steps), np.nan)) for id_ in ids], np.float32)
    return Grid(
        values.reshape(len(ids), len(steps)),
        _SCALE_TITLES[scale],
        ids,
        tuple(f"{id_} · {rule_label(text)}" for id_, text in rows),
        tuple(f"{t} {'✗' if step.rejected else '·'} {action_label(step.action)}" for t, step in enumerate(steps)),
        tuple(mark for finding in findings for mark in _marks(finding, ids, len(steps))),
        power=0.5,  # a few cells hold most of the attention, and would leave all others white
    )


def _marks(finding: Finding, ids: Sequence[str], steps: int) -> Iterator[Mark]:
    columns = (0, steps) if finding.step is None else (finding.step, finding.step + 1)
    if not finding.segments and finding.step is not None:
        yield Mark((0, len(ids)), columns)
    for rank, id_ in enumerate(finding.segments):
        if id_ in ids:
            yield Mark((ids.index(id_), ids.index(id_) + 1), columns, rank == 0 or finding.step is None)
