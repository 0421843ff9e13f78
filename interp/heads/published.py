"""Published lists of heads: ours, and the formats of others'. All count from 0."""

import json
import math
import re
from statistics import fmean
from typing import Any, Literal

import yaml

from agmr.interp.errors import InputError
from agmr.interp.heads.names import all_heads, format_heads, parse_heads
from agmr.interp.importers.text import json_values
from agmr.interp.records import Head, HeadScores

ListFormat = Literal["retrieval-head", "qrhead", "qrhead-yaml"]
# By model, revision and query: the top five of `agmr heads`, so that a first run need not score them.
SHIPPED: dict[tuple[str, str, str], tuple[Head, ...]] = {
    ("ibm-granite/granite-4.0-350m", "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2", "action"): (
        (20, 9), (22, 0), (13, 3), (20, 15), (20, 8),
    ),
}  # fmt: skip
# The five that the AGMR paper (arXiv 2607.17621) found in each of its models, from the last prompt token.
PAPER: dict[str, tuple[Head, ...]] = {
    "Qwen/Qwen2.5-7B-Instruct": ((17, 18), (17, 19), (19, 15), (19, 17), (19, 22)),
    "meta-llama/Llama-3.1-8B-Instruct": ((13, 6), (14, 13), (14, 29), (14, 31), (13, 1)),
}
PAPER["meta-llama/Meta-Llama-3.1-8B-Instruct"] = PAPER["meta-llama/Llama-3.1-8B-Instruct"]  # its earlier id


def read_head_list(text: str, name: str) -> tuple[dict[Head, float], bool]:
    """Each head's score, and whether the file is a chosen set and not a ranking of all heads.

    It is Retrieval_Head's `{"layer-head": [scores]}`, QRHead's `[["layer-head", score]]`, or its YAML `attn_head_set`.
    """
    if re.search(r"^attn_head_set\s*:", text, re.MULTILINE):
        heads = _yaml_heads(text, name)
        return {head: 1 - rank / len(heads) for rank, head in reversed(list(enumerate(heads)))}, True
    values = [value for _, value in json_values(text, name)]
    entries = list(values[0].items()) if len(values) == 1 and isinstance(values[0], dict) else values
    entries = values[0] if len(values) == 1 and isinstance(values[0], list) else entries
    if not entries:
        raise InputError(f"{name} lists no heads")
    return dict(_entry(entry, f"{name}, entry {number}") for number, entry in enumerate(entries)), False


def write_head_list(scores: HeadScores, format: str, top: int = 5) -> str:
    """The JSON formats rank every head. The YAML has the `top` ones."""
    ranked = [(format_heads([head]), float(scores.scores[head])) for head in scores.top(len(all_heads(scores.model)))]
    if format == "retrieval-head":
        return json.dumps({head: [score] for head, score in ranked}) + "\n"
    if format == "qrhead":
        return json.dumps(ranked) + "\n"
    if format != "qrhead-yaml":
        raise InputError(f"unknown format {format!r}: use retrieval-head, qrhead or qrhead-yaml")
    return f'attn_head_set: "{format_heads(scores.top(top))}"\nmodel_name_or_path: {json.dumps(scores.model.name)}\n'


def _yaml_heads(text: str, name: str) -> tuple[Head, ...]:
    try:
        return parse_heads(str(yaml.safe_load(text)["attn_head_set"]))
    except (yaml.YAMLError, InputError, TypeError, KeyError) as error:
        raise InputError(f"{name}: {error}") from error


def _entry(entry: Any, where: str) -> tuple[Head, float]:
    try:
        label, value = entry
        (head,), score = parse_heads(label), fmean(value or [0]) if isinstance(value, list) else float(value)
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise InputError(f'{where}: expected "layer-head" with a score or a list of scores') from None
    if not math.isfinite(score):
        raise InputError(f"{where}: the score of {label} is not a finite number")
    return head, score
