"""One cell of C in full: the segment shaded by token, the step's action, each head's part, and the step's split."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from agmr.app.render.grid import shorten
from agmr.app.render.svg import colour_of
from agmr.app.results.episode import Result
from agmr.app.viewer.widgets import node
from agmr.interp.context.prompt import is_measured
from agmr.interp.heads.names import format_heads
from agmr.interp.records import REGIONS, Floats, Head

_SHOWN_CHARACTERS = 1500
_SHOWN_HEADS = 24


def inspect(result: Result, row: int, step: int, heads: Sequence[Head]) -> list[Any]:
    u, segment, turn = result.utilization, result.segments[row], result.steps[step]
    chosen = [u.heads.index(head) for head in heads]
    parts = [node("h2", f"{segment.id} at step {step}")]
    blank = "This segment was not in that step's prompt." if u.arrival[row] > step else ""
    blank = blank if is_measured(turn) else f"This step was not measured. `agmr analyze --steps {step}` measures it."
    if blank:
        parts += [node("p", blank), node("div", segment.text, class_="quote")]
    else:
        own = np.flatnonzero(u.token_segment == row)
        weights = u.token_attention[:, own, step][chosen].mean(axis=0)
        parts += [
            _numbers(result, row, step, heads),
            node("h3", "The segment, shaded by token"),
            node("div", list(_shaded([u.tokens[i] for i in own], weights)), class_="quote tokens"),
            node("small", " · ".join(filter(None, [segment.source, segment.heading]))),
        ]
    parts += [
        node("h3", "The action, which was refused" if turn.rejected else "The action"),
        node("div", turn.action[:_SHOWN_CHARACTERS], class_="quote action"),
        node("small", shorten(turn.observation, 200)),
    ]
    if not is_measured(turn):
        return parts
    if not blank:
        parts += [node("h3", "Each head's part of C"), _parts(heads, u.attention[chosen, row, step])]
    split = u.split[chosen, :, step].mean(axis=0)
    return [*parts, node("h3", "Where the step's attention went"), _split(split)]


def _numbers(result: Result, row: int, step: int, heads: Sequence[Head]) -> Any:
    numbers = {
        "C": f"{result.scaled('raw', heads)[row, step]:.4g}",
        "per token": f"{result.scaled('per-token', heads)[row, step]:.3g}",
        "share": f"{result.scaled('share', heads)[row, step]:.1%}",
    }
    if result.ablation and not np.isnan(drop := result.ablation.drops[row, step]):
        numbers["ablation"] = f"{drop:.2f}"
    if result.influence and not np.isnan(value := result.influence.values[row, step]):
        numbers["influence"] = f"{value:+.2f}"
    return node("div", [node("div", [node("b", v), node("small", k)]) for k, v in numbers.items()], class_="numbers")


def _shaded(tokens: Sequence[str], weights: Floats) -> Iterator[Any]:
    """A character that several tokens spell gets the attention of them all."""
    ends = [i for i, token in enumerate(tokens) if token]
    sums = np.diff(np.cumsum(weights, dtype=float)[ends], prepend=0)
    top = sums.max(initial=0) or 1
    for i, weight in zip(ends, sums, strict=True):
        style = f"background:{colour_of(weight / top)}" + (";color:white" if weight > 0.6 * top else "")
        yield node("span", tokens[i], style=style, title=f"{weight:.2%} of the step's attention")


def _parts(heads: Sequence[Head], attention: Floats) -> Any:
    shares = attention / (attention.sum() or 1)
    cells = [
        cell
        for i in sorted(np.argsort(-shares)[:_SHOWN_HEADS])
        for cell in (
            node("span", format_heads([heads[i]])),
            node("div", style=f"width:{shares[i] / (shares.max() or 1):.0%}", class_="bar"),
            node("span", f"{shares[i]:.0%}"),
        )
    ]
    return node("div", cells, class_="parts")


def _split(split: Floats) -> Any:
    shares = list(zip(REGIONS, split.tolist(), strict=True))
    bar = node("div", [node("div", class_=name, style=f"flex:{share:.4f}") for name, share in shares], class_="split")
    keys = [node("span", [node("i", class_=name), f"{name} {share:.0%}"]) for name, share in shares]
    return node("div", [bar, node("div", keys, class_="keys")])
