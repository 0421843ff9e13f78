"""A small heatmap of C, as a Plotly figure. Users' text is escaped, since Plotly reads labels and hovers as HTML."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from rich.cells import cell_len

from agmr.app.render.grid import Grid, shorten
from agmr.app.render.svg import colour_of

# Plotly's default toolbar has a button that uploads the figure.
CONFIG = {"showSendToCloud": False, "displaylogo": False, "modeBarButtons": [["toImage", "resetScale2d"]]}
LOOK = {
    "template": "none",
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2430"},
    "hoverlabel": {"align": "left", "bgcolor": "white"},
}
_STOPS = 17  # Plotly is linear between them
_CHARACTER = 6.6  # pixels; Plotly's own measuring of margins draws a large figure twice


def heatmap(grid: Grid, top: float | None = None, label_width: int = 52) -> go.Figure:
    """`top` fixes the end of the colour scale, so that two figures can share one."""
    rows, columns = _labels(grid.rows, label_width), _labels(grid.columns, 24)
    left = 12 + _CHARACTER * max([14, *(cell_len(html.unescape(row)) for row in rows)])
    bottom = 24 + 0.75 * _CHARACTER * max([0, *(cell_len(html.unescape(column)) for column in columns)])
    # Integer axes with tick text, because equal labels would merge into one row.
    axis = {"showgrid": False, "zeroline": False, "tickmode": "array", "ticks": ""}
    layout: dict[str, Any] = LOOK | {
        "height": 60 + 22 * len(rows) + bottom,
        "margin": {"l": left, "r": 8, "t": 60, "b": bottom, "pad": 4, "autoexpand": False},
        "yaxis": {**axis, "tickvals": list(range(len(rows))), "ticktext": rows, "range": [len(rows) - 0.5, -0.5]},
        "xaxis": {**axis, "tickvals": list(range(len(columns))), "ticktext": columns, "tickangle": -45},
        "shapes": outlines(grid),
    }
    levels = np.linspace(0, 1, _STOPS).tolist()
    colours = [(level ** (1 / grid.power), colour_of(level)) for level in levels]
    return go.Figure([_trace(grid) | {"zmin": 0, "zmax": top or grid.top, "colorscale": colours}], layout)


def escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _labels(texts: Sequence[str], width: int) -> list[str]:
    return [escaped(shorten(text, width)) for text in texts]


def _trace(grid: Grid) -> dict[str, Any]:
    bar = {"orientation": "h", "x": 0, "xanchor": "left", "y": 1, "yanchor": "bottom", "len": 0.6}
    bar |= {"thickness": 8, "outlinewidth": 0, "xpad": 0, "ypad": 6, "nticks": 5, "ticks": "outside", "tickangle": 0}
    hovers = [[f"{row}<br>{column}" for column in _labels(grid.columns, 80)] for row in _labels(grid.rows, 80)]
    return {
        "type": "heatmap",
        "z": grid.values,
        "xgap": 1,
        "ygap": 1,
        "customdata": np.array(hovers, object),
        "hovertemplate": "<b>%{z:.3g}</b><br>%{customdata}<extra></extra>",
        "colorbar": bar | {"title": {"text": escaped(grid.scale_title), "side": "top", "font": {"size": 12}}},
    }


def outlines(grid: Grid) -> list[dict[str, Any]]:
    return [
        {"type": "rect", "line": {"color": mark.colour, "width": 3, "dash": "solid" if mark.faulty else "dot"}}
        | dict(zip(("x0", "x1", "y0", "y1"), (edge - 0.5 for edge in (*mark.columns, *mark.rows)), strict=True))
        for mark in grid.marks
    ]
