"""What a user holds, as a figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agmr.app.render.grid import Grid, evidence_grids, grid_of, head_grid
from agmr.app.results.comparison import Comparison
from agmr.app.results.episode import as_result
from agmr.app.setup.settings import PathLike
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError
from agmr.interp.records import Analysis, HeadScores, Scale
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
    store: PathLike | Store | None = None,
) -> Figure:
    """The matplotlib Figure that `export` saves, for you to change: of an episode, a comparison or head scores.

    An episode's `layers` are drawn side by side: any of `attention`, `influence` and `ablation`.
    """
    from agmr.app.render.plots import heatmaps

    return heatmaps(grids_of(episode, scale, layers, None if store is None else as_store(store)))


def grids_of(
    episode: str | Analysis | Comparison | HeadScores, scale: Scale, layers: Sequence[str], store: Store | None
) -> list[Grid]:
    if isinstance(episode, Comparison):
        return masked(episode).grids()
    if isinstance(episode, HeadScores):
        return [head_grid(episode)]
    result, layers = masked(as_result(episode, store)), [layers] if isinstance(layers, str) else layers or ["attention"]
    grids = {"attention": grid_of(result, scale), **evidence_grids(result)}
    for layer in layers:
        if layer in _MEASURED_BY.keys() - grids.keys():
            raise InputError(f"episode {result.id} has no {layer} yet; `agmr {_MEASURED_BY[layer]}` measures it")
        if layer not in grids:
            raise InputError(f"unknown layer {layer!r}: choose among attention, influence and ablation")
    return [grids[layer] for layer in layers]
