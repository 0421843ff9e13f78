"""The heatmap of C, as a Plotly figure. Users' text is escaped, since Plotly reads labels and hovers as HTML."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go

from agmr.app.grid import MARK, PALETTE, Grid, shorten

# Plotly's default toolbar has a button that uploads the figure.
CONFIG = {"showSendToCloud": False, "displaylogo": False, "modeBarButtonsToRemove": ["select2d", "lasso2d"]}


@dataclass(frozen=True)
class _Labels:
    ticks: list[str]
    hovers: list[str]


def heatmap(grid: Grid, top: float | None = None, label_width: int = 52) -> go.Figure:
    """`top` fixes the end of the colour scale, so that two figures can share one."""
    rows, columns = _labels(grid.rows, label_width), _labels(grid.columns, 26)
    hover = np.array([[f"{row}<br><br>{column}" for column in columns.hovers] for row in rows.hovers], dtype=object)
    figure = go.Figure(
        go.Heatmap(
            z=grid.values,
            zmin=0,
            zmax=top or grid.top,
            colorscale=list(PALETTE),
            xgap=1,
            ygap=1,
            customdata=hover,
            hovertemplate="<b>%{z:.3g}</b><br>%{customdata}<extra></extra>",
            hoverongaps=False,
            colorbar={"title": {"text": grid.title, "side": "right"}, "thickness": 12, "outlinewidth": 0},
        )
    )
    for mark in grid.marks:
        (x0, x1), (y0, y1) = mark.columns, mark.rows
        line = {"color": MARK, "width": 3, "dash": "solid" if mark.faulty else "dot"}
        figure.add_shape(type="rect", x0=x0 - 0.5, x1=x1 - 0.5, y0=y0 - 0.5, y1=y1 - 0.5, line=line)
    # Integer axes with tick text, because equal labels would merge into one row.
    axis = {"showgrid": False, "zeroline": False, "automargin": True, "tickmode": "array"}
    figure.update_layout(
        template="none",
        height=170 + max(4, len(grid.rows)) * (32 if len(grid.rows) < 20 else 20),
        margin={"l": 8, "r": 8, "t": 8, "b": 140},
        font={"family": "system-ui, sans-serif", "size": 12, "color": "#1c2430"},
        hoverlabel={"align": "left", "bgcolor": "white"},
        xaxis={**axis, "tickvals": list(range(len(grid.columns))), "ticktext": columns.ticks, "tickangle": -40},
        yaxis={**axis, "tickvals": list(range(len(grid.rows))), "ticktext": rows.ticks, "autorange": "reversed"},
    )
    return figure


def _labels(texts: Sequence[str], width: int) -> _Labels:
    def escaped(text: str) -> str:
        return html.escape(text, quote=False)

    return _Labels(
        [escaped(shorten(text, width)) for text in texts],
        ["<br>".join(map(escaped, textwrap.wrap(shorten(text, 280), 70))) for text in texts],
    )
