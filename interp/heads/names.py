"""Naming heads: `20-8` is head 8 of layer 20, both counted from 0."""

import re
from collections.abc import Iterable, Sequence
from itertools import product

from agmr.interp.errors import InputError
from agmr.interp.records import Head, ModelInfo

ALL = "all"


def all_heads(model: ModelInfo) -> tuple[Head, ...]:
    return tuple(product(model.attention_layers or range(model.layers), range(model.heads)))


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
        if model.attention_layers and layer not in model.attention_layers:
            layers = ", ".join(map(str, model.attention_layers))
            raise InputError(f"layer {layer} of {model.name} has no attention heads: those that have are {layers}")
    return tuple(dict.fromkeys((int(layer), int(head)) for layer, head in heads))
