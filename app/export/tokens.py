"""One segment's tokens with their attention, for a figure or a table."""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from agmr.app.export.documents import as_csv
from agmr.app.render.grid import Grid, grid_of
from agmr.app.results.breakdown import tidy, token_matrix
from agmr.interp.errors import InputError
from agmr.interp.records import Analysis, Scale
from agmr.interp.secrets import Secrets


def token_grid(analysis: Analysis, segment: str, step: int | None, scale: Scale) -> Grid:
    """One row, whose columns are the segment's tokens. The step is by default the one with the segment's highest C."""
    analysis, row = _masked(analysis, segment)
    u, grid = analysis.utilization, grid_of(analysis, scale)
    if step is None:
        step = int(np.nan_to_num(grid.values[row]).argmax())
    analysis.episode.step(step)
    if np.isnan(grid.values[row, step]):
        raise InputError(f"{segment} has no attention at step {step}: it was not in that prompt, or not measured")
    tokens = np.flatnonzero(u.token_segment == row)
    return Grid(
        token_matrix(u, scale)[None, tokens, step],
        f"{'share' if scale == 'share' else 'C'} of each token",
        (segment,),
        (f"{segment} at step {grid.columns[step]}",),
        tuple(u.tokens[token] for token in tokens),
        (),
        power=grid.power,
    )


def token_csv(analysis: Analysis, segment: str, step: int | None) -> str:
    """One row for each token and step."""
    table = tidy(_masked(analysis, segment)[0], "token")
    table = table[table.segment == segment]
    if step is not None:
        analysis.episode.step(step)
        table = table[table.step == step]
    return as_csv(list(table.columns), table.to_dict("records"))


def _masked(analysis: Analysis, segment: str) -> tuple[Analysis, int]:
    """The episode without its secrets, and the segment's row. A secret spans tokens, so its characters become dots."""
    ids, tokens = [s.id for s in analysis.episode.memory.segments], analysis.utilization.tokens
    if segment not in ids:
        raise InputError(f"episode {analysis.id} has no segment {segment!r}: it has {', '.join(ids[:20])}")
    secrets, text = Secrets(), "".join(tokens)
    analysis = secrets.masked(analysis)
    secrets.report()
    for secret in sorted(secrets.found, key=len, reverse=True):
        text = text.replace(secret, "•" * len(secret))
    dotted = tuple(text[start:stop] for start, stop in pairwise([0, *accumulate(map(len, tokens))]))
    return replace(analysis, utilization=replace(analysis.utilization, tokens=dotted)), ids.index(segment)
