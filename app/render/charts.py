"""Plotly figures of heads and runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import plotly.graph_objects as go

from agmr.app.render.figures import LOOK, escaped, outlines
from agmr.app.render.grid import PALETTE, MeanReward, bar_labels, head_grid
from agmr.interp.records import Control, HeadScores

_STRONG, _WEAK = PALETTE[3], "#a9b4c2"
_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"}


def head_map(scores: HeadScores) -> go.Figure:
    grid = head_grid(scores)
    trace = go.Heatmap(
        z=grid.values,
        colorscale=PALETTE,
        xgap=1,
        ygap=1,
        hovertemplate="head %{x}-%{y}: %{z:.3g}<extra></extra>",
        colorbar={
            "thickness": 10,
            "outlinewidth": 0,
            "ticks": "outside",
            "title": {"text": escaped(grid.scale_title), "side": "right"},
        },
    )
    xaxis, yaxis = ({"title": {"text": name}, "showgrid": False, "dtick": 2} for name in ("layer", "head"))
    height = 60 + min(600, 18 * max(8, scores.model.heads))
    return _chart([trace], height, xaxis, yaxis | {"autorange": "reversed"}, shapes=outlines(grid))


def control_chart(controls: Sequence[Control]) -> go.Figure:
    ks, intact = [0, *(c.k for c in controls)], controls[0].intact
    draws = [(intact,), *(c.random for c in controls)]
    means = [fmean(accuracies) for accuracies in draws]
    spread = _errors(means, [(min(accuracies), max(accuracies)) for accuracies in draws])
    traces = [
        go.Scatter(x=ks, y=[intact, *(c.top for c in controls)], name="top heads", line={"color": _STRONG}),
        go.Scatter(x=ks, y=means, error_y=spread, name="random heads", line={"color": _WEAK, "dash": "dash"}),
    ]
    yaxis = {"title": {"text": "retrieval accuracy"}, "range": [0, 1.05], "tickformat": ".0%"}
    return _chart(traces, 240, {"title": {"text": "heads zeroed"}, "tickvals": ks}, yaxis, showlegend=True)


def reward_chart(scores: Mapping[str, MeanReward]) -> go.Figure:
    rewards = [score.reward for score in scores.values()]
    labels = list(map(escaped, bar_labels(scores)))
    errors = _errors(rewards, [score.interval for score in scores.values()])
    bars = go.Bar(y=labels, x=rewards, error_x=errors, orientation="h", marker_color=PALETTE[2])
    xaxis = {"title": {"text": "reward"}, "range": [0, 101]}
    return _chart([bars], 70 + 36 * len(scores), xaxis, {"type": "category", "autorange": "reversed"})


def pattern_chart(found: Counter[str], repaired: Mapping[str, int]) -> go.Figure:
    names = [name for name, _ in found.most_common()]
    series = (
        ("repaired by a kept edit", [repaired.get(name, 0) for name in names], _STRONG),
        ("not repaired", [max(0, found[name] - repaired.get(name, 0)) for name in names], _WEAK),
    )
    bars = [
        go.Bar(y=list(map(escaped, names)), x=counts, name=title, orientation="h", marker_color=colour)
        for title, counts, colour in series
    ]
    xaxis = {"title": {"text": "tasks"}, "dtick": max(1, max(found.values()) // 10)}
    return _chart(bars, 100 + 32 * len(names), xaxis, {"autorange": "reversed"}, barmode="stack", showlegend=True)


def _errors(values: Sequence[float], intervals: Sequence[tuple[float, float]]) -> dict[str, Any]:
    pairs = list(zip(values, intervals, strict=True))
    return {"array": [high - v for v, (_, high) in pairs], "arrayminus": [v - low for v, (low, _) in pairs]}


def _chart(traces: list[Any], height: int, xaxis: dict[str, Any], yaxis: dict[str, Any], **layout: Any) -> go.Figure:
    axis = {"automargin": True, "zeroline": False, "ticklabelstandoff": 4}
    frame = {"height": height, "margin": {"l": 50, "r": 8, "t": 8, "b": 44}, "legend": _LEGEND}
    return go.Figure(traces, LOOK | frame | {"xaxis": axis | xaxis, "yaxis": axis | yaxis} | layout)
