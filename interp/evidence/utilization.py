"""The context utilization matrix C."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from agmr.interp.context.external import unmarked
from agmr.interp.context.prompt import UNMEASURED, Prompt, passes
from agmr.interp.errors import InputError
from agmr.interp.evidence.interventions import SegmentBias
from agmr.interp.protocols import Model, Tokenizer
from agmr.interp.records import REGIONS, Floats, Head, Ints, Memory, Query, Scale, Steering, Utilization

_LONGEST_CHARACTER = 4  # bytes


def utilization_matrix(u: Utilization, scale: Scale = "raw", heads: Sequence[Head] | None = None) -> Floats:
    """C[l, t] = n_t / |H| * sum over h in H, j in s_l of Attention_h(q_t -> j), as [segment, step].

    Uniform attention gives a segment its token count. `per-token` divides that out, and `share` is the segment's part
    of the step's attention to scored memory. A cell is NaN before its segment arrives.
    """
    if scale not in get_args(Scale):
        raise InputError(f"unknown scale {scale!r}: use raw, per-token or share")
    if unknown := [head for head in heads or () if head not in u.heads]:
        raise InputError(f"head {unknown[0][0]}-{unknown[0][1]} was not measured in this episode")
    chosen = u.attention[[u.heads.index(head) for head in heads]] if heads else u.attention
    c = u.prompt_tokens * chosen.mean(axis=0)
    if scale == "per-token":
        c = c / np.maximum(u.segment_tokens, 1)[:, None]
    elif scale == "share":
        c = c / np.maximum(c.sum(axis=0), np.finfo(np.float32).tiny)
    return np.where(u.arrival[:, None] <= np.arange(c.shape[1]), c, np.nan).astype(np.float32)


def attention_rows(
    model: Model, prompts: Sequence[Prompt], heads: Sequence[Head], query: Query, steering: Steering = ()
) -> Iterator[tuple[int, Floats]]:
    """Each step's number with Attention_h(q_t -> j), as [head, j], from as few passes as the prompts allow."""
    measured = [t for t, prompt in enumerate(prompts) if prompt.ids]
    for steps in (measured[run.start : run.stop] for run in passes([prompts[t] for t in measured])):
        with SegmentBias(steering).applied(model, prompts[steps[-1]]):
            rows = model.attend(prompts[steps[-1]].ids, [prompts[t].queries(query) for t in steps], heads)
            for t, row in zip(steps, rows, strict=True):
                yield t, row[:, : len(prompts[t].ids)]


def segment_attention(
    model: Model,
    memory: Memory,
    prompts: Sequence[Prompt],
    heads: Sequence[Head],
    query: Query,
    by_key: Floats | None = None,
) -> Floats:
    """Attention alone, as [head, segment, step], with each key's part scaled by `by_key` [head, position] if given.

    Unlike `measure`, it is small enough to take for every head of a model.
    """
    attention = np.zeros((len(heads), len(memory.segments), len(prompts)), np.float32)
    for t, rows in attention_rows(model, prompts, heads, query):
        rows = rows if by_key is None else rows[:, : by_key.shape[1]] * by_key[:, : rows.shape[1]]
        for row, segment in enumerate(memory.segments):
            span = prompts[t].segments.get(segment.id, range(0))
            attention[:, row, t] = rows[:, span.start : span.stop].sum(axis=1)
    return attention


def measure(
    model: Model,
    memory: Memory,
    prompts: Sequence[Prompt],
    heads: Sequence[Head],
    query: Query = "action",
    steering: Steering = (),
    known: Sequence[Utilization] = (),
) -> Utilization:
    """Read the heads at every step that no `known` measurement has. An unmeasured step keeps its column, as NaN."""
    ids = [segment.id for segment in memory.segments]
    holders = [[t for t, prompt in enumerate(prompts) if id_ in prompt.segments] for id_ in ids]
    pieces = [
        unmarked(prompts[steps[-1]].ids[j] for j in prompts[steps[-1]].segments[id_]) if steps else []
        for id_, steps in zip(ids, holders, strict=True)
    ]
    first = np.cumsum([0, *map(len, pieces)])
    attention = np.zeros((len(heads), len(ids), len(prompts)), np.float32)
    attention[:, :, [not prompt.ids for prompt in prompts]] = np.nan
    by_token = np.zeros((len(heads), first[-1], len(prompts)), np.float32)
    split = np.zeros((len(heads), len(REGIONS), len(prompts)), np.float32)
    unread = list(prompts)
    for u in known:
        had = np.flatnonzero(u.prompt_tokens)
        attention[:, :, had], split[:, :, had] = u.attention[:, :, had], u.split[:, :, had]
        for row, piece in enumerate(pieces):
            shown = u.token_attention[:, np.flatnonzero(u.token_segment == row)[: len(piece), None], had]
            by_token[:, first[row] : first[row] + shown.shape[1], had] = shown
        unread = [UNMEASURED if length else prompt for prompt, length in zip(unread, u.prompt_tokens, strict=True)]
    for t, rows in attention_rows(model, unread, heads, query, steering):
        split[:, :, t] = rows @ np.eye(len(REGIONS), dtype=np.float32)[_regions(prompts[t])]
        for row, id_ in enumerate(ids):
            span = prompts[t].segments.get(id_, range(0))
            cells = rows[:, span.start : span.stop]
            attention[:, row, t] = cells.sum(axis=1)
            shown = cells[:, : len(pieces[row])]
            by_token[:, first[row] : first[row] + shown.shape[1], t] = shown
    return Utilization(
        heads=tuple(heads),
        query=query,
        attention=attention,
        token_attention=by_token,
        split=split,
        prompt_tokens=np.array([prompt.length for prompt in prompts], np.int64),
        arrival=np.array([steps[0] if steps else len(prompts) for steps in holders], np.int64),
        token_segment=np.repeat(np.arange(len(ids)), np.diff(first)),
        tokens=tuple(text for piece in pieces for text in token_texts(model.tokenizer, piece)),
        memory_tokens=max((len(set().union(*prompt.memory)) for prompt in prompts), default=0),
    )


def token_texts(tokenizer: Tokenizer, ids: Sequence[int]) -> Iterator[str]:
    """Each token's text. Where several tokens spell one character, the last gets it and the others get nothing."""
    before, start = 0, 0  # a token is decoded behind its neighbour, since some tokenizers strip a leading space
    for stop in range(1, len(ids) + 1):
        text = tokenizer.decode(ids[before:stop])
        if text.endswith("\ufffd") and stop < min(len(ids), start + _LONGEST_CHARACTER):
            yield ""
        else:
            yield text[len(tokenizer.decode(ids[before:start])) :]
            before, start = start, stop


def _regions(prompt: Prompt) -> Ints:
    regions = np.full(len(prompt.ids), REGIONS.index("history"))
    regions[: prompt.history] = REGIONS.index("instructions")
    for span in prompt.memory:
        regions[span.start : span.stop] = REGIONS.index("memory")
    regions[0] = REGIONS.index("sink")
    return regions
