"""External entries: memory that the model attends to as stored keys and values, and does not read.

Their tokens keep their places among a prompt's ids, so spans, masks and biases need no special case. Each of those ids
is marked by an offset beyond any vocabulary. No KV cache can then take an external entry for the same text in a prompt.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

_INSIDE, _FIRST = 1 << 32, 2 << 32  # an entry's first token has its own mark, which tells neighbours apart


def marked(ids: Sequence[int], entries: Iterable[range]) -> tuple[int, ...]:
    """The ids with these spans made external. A token that two spans share goes to the later one."""
    found = list(ids)
    for span in entries:
        for position in span:
            found[position] = ids[position] + (_FIRST if position == span.start else _INSIDE)
    return tuple(found)


def unmarked(ids: Iterable[int]) -> list[int]:
    return [id_ % _INSIDE for id_ in ids]


def is_external(id_: int) -> bool:
    return id_ >= _INSIDE


def external_spans(ids: Sequence[int]) -> list[range]:
    """The positions of each external entry."""
    starts = [position for position, id_ in enumerate(ids) if not _INSIDE <= id_ < _FIRST]
    return [range(start, stop) for start, stop in pairwise([*starts, len(ids)]) if is_external(ids[start])]
