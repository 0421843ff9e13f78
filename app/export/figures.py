"""What a user holds, as a figure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from agmr.app.export.tokens import token_grid
from agmr.app.render.grid import Grid, evidence_grids, grid_of, head_grid
from agmr.app.results.breakdown import at_heads
from agmr.app.results.comparison import Comparison
from agmr.app.results.episode import Result, as_result
from agmr.app.setup.settings import PathLike
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError
from agmr.interp.heads.names import format_heads
from agmr.interp.records import Analysis, Head, HeadScores, Scale
from agmr.interp.secrets import masked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = ("pdf", "png", "svg")
_MEASURED_BY = {"influence": "explain", "ablation": "ablate"}


def figure(
    episode: str | Analysis | Comparison | HeadScores,
    *,
    scale: Scale = "raw",
    layers: Sequence[str] = ("attention",),
    heads: str | Sequence[Head] | None = None,
    segment: str | None = None,
    step: int | None = None,
    store: PathLike | Store | None = None,
) -> Figure:
    """The matplotlib Figure that `export` saves, for you to change: of an episode, a comparison or head scores.

    An episode's `layers` are drawn side by side: any of `attention`, `influence` and `ablation`. `heads` shows one or
    some of its measured heads. With a `segment`, the figure is that rule's text, each token shaded by its attention
    at `step`, which is by default the step that attended to the rule most.
    """
    from agmr.app.render.plots import heatmaps, shaded_text

    layers = [layers] if isinstance(layers, str) else list(layers or ["attention"])
    if isinstance(episode, Comparison | HeadScores):
        if heads is not None or segment is not None or step is not None:
            raise InputError("heads, segment and step choose a part of one episode, not of a comparison or of scores")
        return heatmaps(masked(episode).grids() if isinstance(episode, Comparison) else [head_grid(episode)])
    result = chosen(as_result(episode, None if store is None else as_store(store)), heads, segment, step)
    if segment is None:
        return heatmaps(_layers(masked(result), scale, layers, heads is not None))
    if layers != ["attention"]:
        raise InputError("only attention is measured for each token: give a segment or layers, and not both")
    grid = token_grid(result, segment, step, scale)
    return shaded_text(grid if heads is None else _with_heads(grid, result))


def chosen(result: Result, heads: str | Sequence[Head] | None, segment: str | None, step: int | None) -> Result:
    if step is not None and segment is None:
        raise InputError("a step says where a segment's tokens are read: give the segment too")
    return result if heads is None else at_heads(result, heads)


def _layers(result: Result, scale: Scale, layers: Sequence[str], name_heads: bool) -> list[Grid]:
    attention = grid_of(result, scale)
    grids = {"attention": _with_heads(attention, result) if name_heads else attention, **evidence_grids(result)}
    for layer in layers:
        if layer in _MEASURED_BY.keys() - grids.keys():
            raise InputError(f"episode {result.id} has no {layer} yet; `agmr {_MEASURED_BY[layer]}` measures it")
        if layer not in grids:
            raise InputError(f"unknown layer {layer!r}: choose among attention, influence and ablation")
    return [grids[layer] for layer in layers]


def _with_heads(grid: Grid, result: Result) -> Grid:
    heads = result.utilization.heads
    return replace(grid, title=f"{grid.title}, head{'s' * (len(heads) > 1)} {format_heads(heads)}")
