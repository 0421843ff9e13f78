"""C taken apart, by head and by token."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from agmr.interp.errors import InputError
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.heads.names import check_heads, parse_heads
from agmr.interp.records import Analysis, Floats, Head, Scale, Utilization

if TYPE_CHECKING:
    from pandas import DataFrame

A = TypeVar("A", bound=Analysis)


def at_heads(analysis: A, heads: str | Sequence[Head]) -> A:
    """The episode as if only these of its heads had been measured."""
    u, chosen = (
        analysis.utilization,
        check_heads(parse_heads(heads) if isinstance(heads, str) else heads, analysis.model),
    )
    utilization_matrix(u, heads=chosen)  # it refuses a head that was not measured
    rows = [u.heads.index(head) for head in chosen]
    parts = {"attention": u.attention[rows], "token_attention": u.token_attention[rows], "split": u.split[rows]}
    return replace(analysis, utilization=replace(u, heads=chosen, **parts))  # type: ignore[arg-type]


def token_matrix(u: Utilization, scale: Scale = "raw") -> Floats:
    """Each token's part of its segment's cell, as [memory token, step]. As C, uniform attention gives a token 1."""
    attention = u.attention.mean(axis=0)[u.token_segment]
    part = u.token_attention.mean(axis=0) / np.maximum(attention, np.finfo(np.float32).tiny)
    return np.asarray(part * utilization_matrix(u, "raw" if scale == "per-token" else scale)[u.token_segment])


def tidy(analysis: Analysis, by: str | Sequence[str]) -> DataFrame:
    """One row for each segment and step, and for each `head`, each `token` of the segment, or both."""
    from pandas import concat

    names = {by} if isinstance(by, str) else set(by)
    if not names or names - {"head", "token"}:
        raise InputError(f"cannot break C down by {by!r}: use head, token, or a list of both")
    if "head" not in names:
        return _table(analysis, True, {})
    tables = (
        _table(at_heads(analysis, [(layer, head)]), "token" in names, {"layer": layer, "head": head})
        for layer, head in analysis.utilization.heads
    )
    return concat(tables, ignore_index=True)


def _table(analysis: Analysis, by_token: bool, first: dict[str, Any]) -> DataFrame:
    from pandas import DataFrame

    u, segments, steps = analysis.utilization, analysis.episode.memory.segments, analysis.episode.steps
    ids = np.array([segment.id for segment in segments], object)
    rows: dict[str, Any] = {"segment": ids, "text": [segment.text for segment in segments]}
    scales: dict[str, Scale] = {"c": "raw", "c_per_token": "per-token", "share": "share"}
    if by_token:
        number = np.arange(len(u.tokens)) - np.searchsorted(u.token_segment, u.token_segment)
        rows = {"segment": ids[u.token_segment], "token": number, "text": list(u.tokens)}
        del scales["c_per_token"]
    columns = DataFrame({"step": range(len(steps)), "action": [step.action for step in steps]})
    matrix = token_matrix if by_token else utilization_matrix
    cells = DataFrame(first | rows).merge(columns, how="cross")
    return cells.assign(**{name: matrix(u, scale).ravel() for name, scale in scales.items()})
