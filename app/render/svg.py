"""Heatmaps to put inside a page, which need no script. matplotlib is slow to import, so it loads at the first one."""

import numpy as np

from agmr.app.render.grid import PALETTE, SIGNED, Grid


def colour_of(level: float, signed: bool = False) -> str:
    """The colour at a level from 0 to 1, or if `signed` from -1 to 1."""
    colours = np.array([list(bytes.fromhex(colour[1:])) for colour in (SIGNED if signed else PALETTE)])
    stops = np.linspace(-signed, 1, len(colours))
    return "#" + "".join(f"{round(np.interp(level, stops, channel)):02x}" for channel in colours.T)


def heatmap_svg(*grids: Grid) -> str:
    return heatmap_file("svg", *grids).decode()


def heatmap_file(format: str, *grids: Grid) -> bytes:
    """The grids side by side, as `pdf`, `png` or `svg`."""
    from agmr.app.render.canvas import saved
    from agmr.app.render.plots import heatmaps

    return saved(heatmaps(grids), format)
