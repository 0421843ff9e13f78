"""Retrieval heads: the heads that attend most to the context that an answer needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from agmr.interp.errors import InputError
from agmr.interp.prompt import require_fit, turn_prompt
from agmr.interp.protocols import Model
from agmr.interp.records import Head, HeadScores, Message, ModelInfo, Placement, Query
from agmr.interp.utilization import attention_rows


@dataclass(frozen=True)
class Example:
    """A conversation in which some assistant turns each have a key context: `keys` pairs a message with its key."""

    messages: tuple[Message, ...]
    keys: tuple[tuple[int, Placement], ...]


def head_scores(model: Model, examples: Iterable[Example], query: Query = "action") -> HeadScores:
    """The paper's head score: attention from q to the key context's tokens, summed over the pairs."""
    heads = all_heads(model.info)
    scores, pairs = np.zeros(len(heads), np.float32), 0
    for example in examples:
        prompts = [turn_prompt(model.tokenizer, example.messages[: turn + 1], [key]) for turn, key in example.keys]
        require_fit(max(len(prompt.ids) for prompt in prompts), model.info)
        for t, rows in attention_rows(model, prompts, heads, query):
            (key,) = prompts[t].segments.values()
            scores += rows[:, key.start : key.stop].sum(axis=1)
            pairs += 1
    return HeadScores(scores.reshape(model.info.layers, -1), model.info, query, pairs)


def all_heads(model: ModelInfo) -> tuple[Head, ...]:
    return tuple(product(range(model.layers), range(model.heads)))


def parse_heads(text: str) -> tuple[Head, ...]:
    """Read `20-8,20-6`."""
    matches = [re.fullmatch(r"(\d+)-(\d+)", part.strip()) for part in text.split(",")]
    if not all(matches):
        raise InputError(f"cannot read the heads {text!r}: write layer-head pairs from 0, such as 20-8,20-6")
    return tuple((int(match[1]), int(match[2])) for match in matches if match)


def format_heads(heads: Iterable[Head]) -> str:
    return ",".join(f"{layer}-{head}" for layer, head in heads)


def check_heads(heads: Sequence[Head], model: ModelInfo) -> tuple[Head, ...]:
    """The heads without repeats, if the model has them all."""
    if not heads:
        raise InputError("name at least one head")
    for layer, head in heads:
        if not (0 <= layer < model.layers and 0 <= head < model.heads):
            raise InputError(
                f"{model.name} has no head {layer}-{head}: it has {model.layers} layers of {model.heads} heads, "
                "counted from 0"
            )
    return tuple(dict.fromkeys((int(layer), int(head)) for layer, head in heads))
