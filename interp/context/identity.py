"""Tell the same rule in different prompts."""

from collections import Counter
from collections.abc import Iterable, Iterator

from agmr.interp.records import Memory

RuleKey = tuple[str, str, int]


def rule_keys(memory: Memory) -> dict[str, RuleKey]:
    """By segment id. A rule may move and keep its key."""
    keys = keys_of((segment.heading, segment.text) for segment in memory.segments)
    return {segment.id: key for segment, key in zip(memory.segments, keys, strict=True)}


def keys_of(rules: Iterable[tuple[str, str]]) -> Iterator[RuleKey]:
    """For each heading and text: those two, and how many rules with both came before."""
    seen = Counter[tuple[str, str]]()
    for heading, text in rules:
        words = heading, " ".join(text.split())
        yield *words, seen[words]
        seen[words] += 1
