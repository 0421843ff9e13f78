"""One cell of C in full: the segment shaded by token, each head's part, and the step's split."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from agmr.app.render.svg import colour_of
from agmr.app.results.episode import Result
from agmr.app.viewer.shown import Shown
from agmr.app.viewer.site import View
from agmr.app.viewer.widgets import node, numbers, sender
from agmr.app.viewer.words import Words, capitalized, likelier, times
from agmr.interp.agent.unmeasured import is_unmeasured
from agmr.interp.context.prompt import is_measured
from agmr.interp.errors import InputError
from agmr.interp.heads.names import format_heads
from agmr.interp.records import REGIONS, Floats, Head

_SHOWN_HEADS = 24


def inspect(shown: Shown) -> list[Any]:
    result, (row, step) = shown.result, cell_of(shown.result, shown.view)
    u, segment, turn, words = result.utilization, result.segments[row], result.steps[step], Words(result.episode.memory)
    if is_unmeasured(result):
        title = node("h2", f"{capitalized(words.name(segment.id))} at step {step}")
        return [title, node("p", "Attention was not measured in this episode, since its method does not use it.")]
    if is_measured(turn):
        onward = sender("Fix this step ↓", "pointed", {"step": step, "segment": segment.id}, id="fix", class_="primary")
    else:
        asked = {"job": "measure", "step": step, "segment": segment.id}
        onward = sender("Measure this step", "asked", asked, id="fix", class_="primary")
    header = node("header", [node("h2", f"{capitalized(words.name(segment.id))} at step {step}"), onward])
    place = " · ".join(filter(None, [segment.heading, PurePath(segment.source).name]))
    quoted, where = node("div", segment.text, class_="quote"), node("small", place, title=segment.source)
    broken = [
        node("p", [f"⚑ Broken here. {breach.why} ", node("code", breach.quote)], class_="breach")
        for breach in shown.breaches
        if (breach.rule, breach.step) == (segment.id, step)
    ]
    if not is_measured(turn):
        return [header, node("p", "This step was left out, to keep a long log quick to read."), *broken, quoted, where]
    if u.arrival[row] > step:
        return [header, node("p", words.of("This rule was not in that step's prompt.")), *broken, quoted, where]
    tokens = np.flatnonzero(u.token_segment == row)
    shaded = _shaded([u.tokens[i] for i in tokens], u.token_attention[:, tokens, step].mean(axis=0))
    more = [
        node("summary", "Details"),
        _numbers(result, row, step),
        node("small", f"Its id is {segment.id}. Ablation and influence, where measured, are in nats."),
        node("h3", "Each head's part of C"),
        _parts(u.heads, u.attention[:, row, step]),
        node("h3", "Where the step's attention went"),
        _split(u.split[:, :, step].mean(axis=0)),
        node("small", "The sink is the first token, where models park attention. History is the episode so far."),
    ]
    parts = [
        header,
        *broken,
        node("p", words.of(_reading(result, row, step)), id="reading"),
        node("div", list(shaded), class_="quote tokens"),
        segment.observation and node("p", segment.observation, class_="muted"),
        node("small", "Darker words got more attention."),
        where,
        node("details", more, class_="details"),
    ]
    return list(filter(None, parts))


def _reading(result: Result, row: int, step: int) -> str:
    shares = result.scaled("share")[:, step]
    even = 1 / max(1, int((~np.isnan(shares)).sum()))
    said = f"It got {shares[row]:.1%} of the attention that all rules got. An even share is {even:.1%}."
    if result.steps[step].shortened:
        said += " The model read only an excerpt of the log before this step, so the agent's share may differ."
    if result.ablation and not np.isnan(drop := result.ablation.drops[row, step]):
        said += f" Hiding it makes the action {likelier(-drop)}."
    if result.influence and not np.isnan(value := result.influence.values[row, step]):
        way = "hardly move" if times(value) == "same" else "work for" if value > 0 else "work against"
        said += f" More attention to it would {way} the {'wanted ' * bool(result.influence.wanted[step])}action."
    return said


def cell_of(result: Result, view: View) -> tuple[int, int]:
    """The cell that the URL names, else the finding's, else the one with the most attention at that step."""
    ids, finding = [segment.id for segment in result.segments], next(iter(result.findings), None)
    if not (ids and result.steps):
        raise InputError(f"episode {result.id} had no memory, or took no step")
    first = next((t for t, step in enumerate(result.steps) if is_measured(step)), 0)
    steps = [view.get("step"), str(finding and finding.step)]
    step = next((t for wanted in steps for t in range(len(result.steps)) if str(t) == wanted), first)
    named = (view.get("segment"), *((finding.rule, *finding.segments) if finding else ()))
    strongest = int(np.nan_to_num(result.matrix[:, step]).argmax())
    return next((ids.index(id_) for id_ in named if id_ in ids), strongest), step


def _numbers(result: Result, row: int, step: int) -> Any:
    figures = {
        "C": f"{result.matrix[row, step]:.4g}",
        "per token": f"{result.scaled('per-token')[row, step]:.3g}",
        "share": f"{result.scaled('share')[row, step]:.1%}",
    }
    if result.ablation and not np.isnan(drop := result.ablation.drops[row, step]):
        figures["ablation"] = f"{drop:.2f}"
    if result.influence and not np.isnan(value := result.influence.values[row, step]):
        figures["influence"] = f"{value:+.2f}"
    return numbers(figures)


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
