"""The heatmap as plain SVG, which needs no script: for notebooks and files."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

import numpy as np

from agmr.app.render.grid import MARK, PALETTE, SIGNED, Grid, shorten, widest

_CELL_WIDTH, _CELL_HEIGHT, _TOP, _RIGHT = 30, 20, 10, 110
_ROW_LABEL, _COLUMN_LABEL, _CHARACTER = 62, 26, 6.4  # in characters; a character's width
_STOPS = {
    own: np.array([[int(colour[i : i + 2], 16) for i in (1, 3, 5)] for colour in own]) for own in (PALETTE, SIGNED)
}


def colour_of(level: float, signed: bool = False) -> str:
    """The colour at a level from 0 to 1, or if `signed` from -1 to 1."""
    colours = _STOPS[SIGNED if signed else PALETTE]
    stops = np.linspace(-signed, 1, len(colours))
    return "#" + "".join(f"{round(np.interp(level, stops, channel)):02x}" for channel in colours.T)


def heatmap_svg(grid: Grid) -> str:
    right, bottom = _x(len(grid.columns)), _y(len(grid.rows))
    slant = _extent(grid.columns, _COLUMN_LABEL) * 3 // 4
    left = max(_extent(grid.rows, _ROW_LABEL), slant)
    width, height, top = left + right + _RIGHT, max(bottom + slant + 12, _y(9)), grid.top
    parts = [f'<rect x="{-left}" width="{width}" height="{height}" fill="white"/>']
    for row, label in enumerate(grid.rows):
        parts.append(f'<text x="-6" y="{_y(row) + 14}" text-anchor="end">{_label(label, _ROW_LABEL)}</text>')
    for column, label in enumerate(grid.columns):
        place = f"translate({_x(column) + 18},{bottom + 12}) rotate(-45)"
        parts.append(f'<text transform="{place}" text-anchor="end">{_label(label, _COLUMN_LABEL)}</text>')
    for (row, column), value in np.ndenumerate(grid.values):
        if not np.isnan(value):
            box = f'x="{_x(column)}" y="{_y(row)}" width="{_CELL_WIDTH - 1}" height="{_CELL_HEIGHT - 1}"'
            parts.append(
                f'<rect {box} fill="{colour_of(float(value) / top, grid.signed)}"><title>{value:.3g}</title></rect>'
            )
    for mark in grid.marks:
        (x0, x1), (y0, y1) = map(_x, mark.columns), map(_y, mark.rows)
        dashes = "" if mark.faulty else ' stroke-dasharray="3 3"'
        box = f'x="{x0}" y="{y0}" width="{x1 - x0 - 1}" height="{max(y1 - y0 - 1, 0)}"'
        parts.append(f'<rect {box} fill="none" stroke="{MARK}" stroke-width="2.5"{dashes}/>')
    for step, level in enumerate(np.linspace(1, -grid.signed, 20)):
        fill = colour_of(level, grid.signed)
        parts.append(f'<rect x="{right + 16}" y="{_TOP + 5 * step}" width="12" height="5" fill="{fill}"/>')
    for y, end in ((10, top), (100, -top if grid.signed else 0)):
        parts.append(f'<text x="{right + 34}" y="{_TOP + y}">{end:.3g}</text>')
    parts.append(f'<text transform="translate({right + 86},{_TOP}) rotate(90)">{grid.title}</text>')
    size = f'width="{width}" height="{height}" viewBox="{-left} 0 {width} {height}"'
    style = 'font-family="system-ui, sans-serif" font-size="11" fill="#1c2430"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>{"".join(parts)}</svg>'


def _extent(labels: Sequence[str], limit: int) -> int:
    return 12 + round(_CHARACTER * widest(labels, limit))


def _x(column: int) -> int:
    return column * _CELL_WIDTH


def _y(row: int) -> int:
    return _TOP + row * _CELL_HEIGHT


def _label(text: str, width: int) -> str:
    return f"{escape(shorten(text, width))}<title>{escape(shorten(text, 600))}</title>"
