"""Figures for a paper, drawn by matplotlib. Sizes are in inches, so text is 8 points when a figure is set at 100%."""

import math
import textwrap
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, FuncNorm, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from rich.cells import cell_len

from agmr.app.render.canvas import INK, fitted, styled
from agmr.app.render.grid import PALETTE, SIGNED, Grid, MeanReward, bar_labels, shorten

_COLUMN, _ROW, _GAP, _BAR = 0.2, 0.17, 0.3, 1.6
_WIDEST, _MOST_ROWS = 7.0, 300  # beyond these, cells shrink, and only some get a label
_ROW_LABEL, _COLUMN_LABEL = 52, 26  # characters
_LETTER, _LINE = 0.602 * 8 / 72, 80  # a monospaced character's width, and how many make a line
_VECTOR_CELLS = 10_000  # more are drawn as one picture, or the file would take megabytes


def heatmaps(grids: Sequence[Grid]) -> Figure:
    """Grids with the same rows, side by side. Those without a sign share one colour scale."""
    rows, columns = grids[0].values.shape
    width, height = min(max(_BAR, _COLUMN * columns), _WIDEST), _ROW * min(max(rows, 1), _MOST_ROWS)
    top = max((grid.top for grid in grids if not grid.signed), default=1.0)
    with styled():
        figure = _page()
        for n, grid in enumerate(grids):
            axes = figure.add_axes((left := n * (width + _GAP), 0, width, height))
            _cells(axes, figure.add_axes((left, height + 0.07, _BAR, 0.06)), grid, grid.top if grid.signed else top)
            noted = {*grid.noted, *(m.columns[0] for m in grid.marks if m.columns[1] - m.columns[0] == 1)}
            across = _ticks(grid.columns, round(width / _COLUMN), _COLUMN_LABEL, noted)
            axes.set_xticks(*across, rotation=45, ha="right", rotation_mode="anchor")
            axes.set_yticks(*_ticks(() if n else grid.rows, _MOST_ROWS, _ROW_LABEL))
        return fitted(figure)


def shaded_text(grid: Grid) -> Figure:
    """A grid of one row as running text: each column's label is a token, shaded by its cell."""
    lines, at = [list[tuple[int, str, float]]()], 0  # each token's first cell, text and value
    ends = [n for n, token in enumerate(grid.columns) if token]  # a character that several tokens spell gets their sum
    values = np.diff(np.cumsum(grid.values[0], dtype=float)[ends], prepend=0)
    for end, value in zip(ends, values.tolist(), strict=True):
        for piece in grid.columns[end].splitlines(keepends=True):
            text = "".join(c if c.isprintable() else "↵" if c == "\n" else " " for c in piece)
            if at and at + cell_len(text) > _LINE:
                lines, at = [*lines, []], 0
            lines[-1].append((at, text, value))
            at = _LINE if piece.endswith("\n") else at + cell_len(text)
    width = max([round(_BAR / _LETTER), *(at + cell_len(text) for line in lines for at, text, _ in line)])
    with styled():
        figure, height, top = _page(), _ROW * len(lines), values.max(initial=0) or 1.0
        axes = figure.add_axes((0, 0, width * _LETTER, height), xlim=(0, width), ylim=(len(lines), 0), frameon=False)
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(shorten(grid.rows[0], _LINE), loc="left", color=INK)
        colours, norm = _scale(figure.add_axes((0, height + 0.07, _BAR, 0.06)), grid, top, width * _LETTER)
        for row, line in enumerate(lines):
            for at, text, value in line:
                fill = colours(level := float(norm(value)))
                axes.add_patch(Rectangle((at, row), cell_len(text), 1, facecolor=fill, edgecolor="white", lw=0.4))
                look = {"color": "white" if level > 0.6 else INK, "family": ["DejaVu Sans Mono", "monospace"]}
                axes.text(at + len(text) - len(text.lstrip()), row + 0.72, text.strip(), look)
        return fitted(figure)


def reward_bars(scores: Mapping[str, MeanReward]) -> Figure:
    """Each method's mean reward, with its 95% interval."""
    with styled():
        figure = _page()
        axes = figure.add_axes((0, 0, 2.4, 0.1 + 0.22 * len(scores)))
        axes.barh(range(len(scores)), [score.reward for score in scores.values()], 0.7, color=PALETTE[2])
        for row, score in enumerate(scores.values()):
            axes.plot(score.interval, (row, row), color=INK, linewidth=0.8)
        axes.set_yticks(range(len(scores)), [shorten(name, _ROW_LABEL) for name in bar_labels(scores)])
        axes.set(xlim=(0, 100), ylim=(len(scores) - 0.4, -0.6), xlabel="reward (%), with 95% intervals")
        return fitted(figure)


def _page() -> Figure:
    """One inch square until it is fitted, so that places on it are in inches."""
    return FigureCanvasAgg(Figure((1, 1))).figure


def _cells(axes: Axes, bar: Axes, grid: Grid, top: float) -> None:
    rows, columns = grid.values.shape
    colours, norm = _scale(bar, grid, top, axes.get_position().width)
    apart = columns * _COLUMN <= _WIDEST and grid.values.size <= _VECTOR_CELLS
    axes.pcolormesh(
        np.arange(columns + 1), np.arange(rows + 1), grid.values, cmap=colours, norm=norm,
        edgecolors="white" if apart else "none", linewidth=0.4 * apart, rasterized=grid.values.size > _VECTOR_CELLS,
    )  # fmt: skip
    axes.set(xlim=(0, max(columns, 1)), ylim=(max(rows, 1), 0))
    for mark in grid.marks:
        (x0, x1), (y0, y1) = mark.columns, mark.rows
        line = {"edgecolor": mark.colour, "linewidth": 1.4, "linestyle": "solid" if mark.faulty else "dotted"}
        axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, clip_on=False, zorder=3)).set(**line)


def _scale(bar: Axes, grid: Grid, top: float, width: float) -> tuple[Colormap, FuncNorm]:
    """Draw the colour scale, with its title wrapped to `width` inches, and give its colours."""

    def bent(power: float) -> object:
        return lambda value: np.sign(value) * np.abs(value) ** power

    norm = FuncNorm((bent(grid.power), bent(1 / grid.power)), -top * grid.signed, top)  # type: ignore[arg-type]
    colours = LinearSegmentedColormap.from_list("agmr", SIGNED if grid.signed else PALETTE, 101)
    scale = bar.figure.colorbar(ScalarMappable(norm, colours), bar, orientation="horizontal", ticklocation="top")
    scale.set_ticks(ticks := grid.ticks(top), labels=[f"{tick:.3g}" for tick in ticks], fontsize=7)
    for tick in ticks:  # matplotlib's own marks would be links in an SVG
        bar.plot((tick, tick), (1, 1.5), color=INK, linewidth=0.4, clip_on=False, scalex=False, scaley=False)
    first, *_, last = bar.get_xticklabels()
    first.set_horizontalalignment("left")
    last.set_horizontalalignment("right")
    if scale.solids:
        scale.solids.set(rasterized=False, edgecolor="face")
    lines = textwrap.wrap(grid.scale_title, round(16 * width), break_on_hyphens=False)
    bar.set_title("\n".join(lines), loc="left", fontsize=8, pad=3)
    return colours, norm


def _ticks(labels: Sequence[str], most: int, width: int, noted: Collection[int] = ()) -> tuple[list[float], list[str]]:
    """In a crowd the `noted` labels come first. Those with no room between them share one label, of their numbers."""
    gap, groups = math.ceil(len(labels) / most) or 1, dict[int, list[int]]()
    for n in sorted(noted):
        groups.setdefault(next((first for first in groups if n - first < gap), n), []).append(n)
    for n in range(len(labels)):
        if not any(near in groups for near in range(n - gap + 1, n + gap)):
            groups[n] = [n]
    texts = [
        ", ".join(" ".join(labels[n].split()[:2]).rstrip(" ·") for n in group)
        if group[1:]
        else shorten(labels[group[0]], width)
        for _, group in sorted(groups.items())
    ]
    return [n + 0.5 for n in sorted(groups)], texts
