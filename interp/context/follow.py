"""Follow the items of one version into another, as a merge does, and say nothing where there is a doubt."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from rapidfuzz.distance import Indel

Hunk = tuple[int, int, int, int]  # old[i:j] becomes new[k:n]


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Hunk]:
    """A shortest diff. difflib's takes time in proportion to the length times the number of changes."""
    numbers: dict[Hashable, int] = {}  # RapidFuzz compares hashes, which may collide
    a, b = ([numbers.setdefault(item, len(numbers)) for item in items] for items in (old, new))
    i = k = 0
    for block in Indel.opcodes(a, b).as_matching_blocks():
        if (i, k) != (block.a, block.b):
            yield i, block.a, k, block.b
        i, k = block.a + block.size, block.b + block.size


def paired(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[int | None, int | None]]:
    """Every position of both, in the order of a diff. A side is None where it lacks the item."""
    at = (0, 0)
    for i, j, k, n in (*hunks(old, new), (len(old), len(old), len(new), len(new))):
        yield from zip(range(at[0], i), range(at[1], k), strict=True)
        yield from ((x, None) for x in range(i, j))
        yield from ((None, y) for y in range(k, n))
        at = (j, n)


def follow(old: Sequence[Hashable], new: Sequence[Hashable]) -> dict[int, int]:
    """Where each item of `old` surely stands in `new`.

    As in git's patience diff, items that occur once in each are paired first, and then the stretches between them.
    Twins are paired only where a stretch has as many as before, in the same order: a diff would pick any of them.
    """
    sure: dict[int, int] = {}
    todo = [(0, len(old), 0, len(new))]
    while todo:
        i, j, k, n = stretch = todo.pop()
        had, has = Counter(old[i:j]), Counter(new[k:n])
        xs, ys = (
            [at for at in places if had[items[at]] == has[items[at]]]
            for items, places in ((old, range(i, j)), (new, range(k, n)))
        )
        once = {new[y]: y for y in ys if had[new[y]] == 1}
        if once:
            pairs = _unmoved([(x, once[old[x]]) for x in xs if old[x] in once])
        else:
            pairs = list(zip(xs, ys, strict=True)) if [old[x] for x in xs] == [new[y] for y in ys] else []
        sure.update(pairs)
        todo += [gap for gap in between(pairs, stretch) if pairs and gap[0] < gap[1] and gap[2] < gap[3]]
    return sure


def _unmoved(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The pairs that every shortest diff keeps. Of two items that swapped places, a diff would keep either."""
    ahead, behind = _rising([y for _, y in pairs]), _rising([-y for _, y in reversed(pairs)])[::-1]
    longest = max(ahead) + 1
    best = [(pair, a) for pair, a, b in zip(pairs, ahead, behind, strict=True) if a + b == longest]
    rivals = Counter(a for _, a in best)
    return [pair for pair, a in best if rivals[a] == 1]


def _rising(values: Sequence[int]) -> list[int]:
    """For each value, the length of the longest rising subsequence that ends with it."""
    piles, lengths = list[int](), []
    for value in values:
        piles[(at := bisect_left(piles, value)) : at + 1] = [value]
        lengths.append(at + 1)
    return lengths


def between(pairs: Sequence[tuple[int, int]], whole: Hunk) -> Iterator[Hunk]:
    """The stretch before each of the sorted `pairs`, and the one after the last."""
    i, j, k, n = whole
    for x, y in (*pairs, (j, n)):
        yield i, x, k, y
        i, k = x + 1, y + 1
