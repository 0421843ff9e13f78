"""Where the blocks of a known version of a file, and the edits to them, stand in the file as it is now."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Literal
from unicodedata import normalize

from agmr.interp.context.edits import LABEL
from agmr.interp.context.follow import between, follow
from agmr.interp.context.splice import BULLET
from agmr.interp.records import Segment

_BREAK = re.compile(rf"\n[ \t\r]*\n|\n(?=[ \t]*{BULLET.pattern})|^#{{1,6}} .*", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Change:
    """One edit of `entry`, at block number `at` of its version. A `new` of None prunes. `token` names it in marks.

    Adds in one place stand in the order of their `time`, so that no later decision moves them.
    """

    entry: str
    token: str
    at: int
    where: Literal["before", "instead", "after"]
    new: Segment | None
    time: float = 0.0

    @property
    def segment(self) -> str:
        """The id that the edit named."""
        return self.token.partition("/")[2].rsplit("/", self.where != "instead")[0]


class Places:
    """The version `base` with the changes `made`, followed into the blocks `now`.

    Both are cut into smaller units, since an edit's text may read back as several blocks.
    """

    def __init__(
        self,
        base: Sequence[Segment],
        changes: Sequence[Change],
        made: Iterable[Change],
        now: Sequence[Segment],
        titles: Collection[str],
    ) -> None:
        self.base, self.changes, self.now, self._titles = base, changes, now, titles
        last = {_row(change): change for change in made}  # of two rewrites of a block, the later
        self.made, adds = set(last.values()), defaultdict(list)
        for change in sorted(changes, key=lambda change: change.time):
            adds[change.at, change.where].append(change)
        self.blocks, self._numbers = list[Segment](), dict[Change | int, int]()
        self._empty = set[Change | int]()
        for n, block in enumerate(base):
            rows: list[Change | int] = [*adds[n, "before"], n, *adds[n, "after"]]
            for row in rows:
                self._numbers[row] = len(self.blocks)
                if segment := last[row].new if row in last else block if row == n else None:
                    self.blocks.append(replace(segment, heading=block.heading))
                else:
                    self._empty.add(row)
        self._a, self._b = (
            [(s.heading, unit) for s in segments for unit in units(s)] for segments in (self.blocks, now)
        )
        self._starts = [0, *accumulate(len(units(s)) for s in self.blocks)]
        self._owners = [n for n, s in enumerate(now) for _ in units(s)]

    @property
    def is_exact(self) -> bool:
        return self._a == self._b

    def has(self, change: Change) -> bool:
        """Whether the text in a change's row surely stands in the file, or for an empty row that nothing does."""
        if _row(change) in self._empty:
            return not self.around(change)
        return all(unit in self._sure for unit in self._units(self._numbers[_row(change)]))

    def place(self, change: Change) -> range | None:
        """The file's blocks that are the text in a change's row, whole and with nothing more."""
        return None if _row(change) in self._empty else self._place(self._numbers[_row(change)])

    def beside(self, change: Change) -> tuple[int, bool] | None:
        """The block that an add goes beside, and whether after it. If an edit pruned its own, a neighbour serves."""
        if change.at in self._empty and self.around(change):
            return None
        for after in (True, False) if change.where == "after" else (False, True):
            block = self._numbers[change] - after
            if 0 <= block < len(self.blocks) and self.blocks[block].heading == self.base[change.at].heading:
                place = self._place(block)
                return (place[-1 if after else 0], after) if place else None
        return None

    def around(self, change: Change) -> list[Segment]:
        """The file's blocks that are not accounted for, between a row's nearest neighbours that are."""
        n = bisect_left(self._known, self._starts[self._numbers[_row(change)]])
        start = self._sure[self._known[n - 1]] + 1 if n else 0
        end = self._sure[self._known[n]] if n < len(self._known) else len(self._b)
        return [self.now[owner] for owner in dict.fromkeys(self._owners[start:end])]

    def is_astray(self, segment: Segment | None) -> bool:
        """Whether the file has this text somewhere that is not accounted for: moved, or beside a twin."""
        return bool(segment) and all(unit in self._strays for unit in units(segment))

    def with_guesses(self, unknown: Sequence[Change]) -> Places:
        """Also with those changes whose old text has left its place, and whose new text has come there."""
        olds = {c: None if _row(c) in self._empty else self.blocks[self._numbers[_row(c)]] for c in unknown}
        touched = {unit for change, old in olds.items() for unit in (*units(change.new), *units(old))}
        posts = sorted(pair for pair in self._sure.items() if self._a[pair[0]][1] not in touched)
        xs, ys = [x for x, _ in posts], [y for _, y in posts]
        gained = Counter((bisect_left(ys, y), unit) for y, (_, unit) in enumerate(self._b))
        gained.subtract((bisect_left(xs, x), unit) for x, (_, unit) in enumerate(self._a))
        guessed: dict[Change | int, Change] = {}
        for change in (c for pruned in (False, True) for c in reversed(unknown) if (c.new is None) == pruned):
            gap, needed = bisect_left(xs, self._starts[self._numbers[_row(change)]]), Counter(units(change.new))
            needed.subtract(units(olds[change]))
            fits = any(needed.values()) and all(gained[gap, unit] / n >= 1 for unit, n in needed.items() if n)
            if fits and _row(change) not in guessed and not (self.place(change) or self.is_astray(olds[change])):
                gained.subtract({(gap, unit): n for unit, n in needed.items()})
                guessed[_row(change)] = change
        return self.with_made((*self.made, *guessed.values())) if guessed else self

    def with_made(self, made: Iterable[Change]) -> Places:
        return Places(self.base, self.changes, made, self.now, self._titles)

    @cached_property
    def _sure(self) -> dict[int, int]:
        """Whole blocks within their sections first; then units; then units in a section that was renamed."""
        a, b, starts = self._a, self._b, [0, *accumulate(len(units(s)) for s in self.now)]
        blocks = follow(*([(s.heading, units(s)) for s in segments] for segments in (self.blocks, self.now)))
        sure = {x: starts[there] + n for block, there in blocks.items() for n, x in enumerate(self._units(block))}
        sure |= _follow_between(sure, a, b)
        had, has = ({s.heading for s in segments} for segments in (self.blocks, self.now))
        for x, y in _follow_between(sure, [unit for _, unit in a], [unit for _, unit in b]).items():
            was, now = a[x][0], b[y][0]
            title = was.rpartition(" > ")[2]  # if its section is still there, a block elsewhere is a twin
            if now not in had and was not in has and (title == now.rpartition(" > ")[2] or title not in self._titles):
                sure[x] = y
        whole_blocks = (
            block_units
            for block_units in map(self._units, range(len(self.blocks)))
            if all(x in sure for x in block_units)
        )
        return {x: sure[x] for block_units in whole_blocks for x in block_units}

    @cached_property
    def _known(self) -> list[int]:
        return sorted(self._sure)

    @cached_property
    def _strays(self) -> set[str]:
        placed = set(self._sure.values())
        return {unit for y, (_, unit) in enumerate(self._b) if y not in placed}

    def _units(self, block: int) -> range:
        return range(self._starts[block], self._starts[block + 1])

    def _place(self, block: int) -> range | None:
        block_units = self._units(block)
        if not all(unit in self._sure for unit in block_units):
            return None
        first, last = self._owners[self._sure[block_units[0]]], self._owners[self._sure[block_units[-1]]]
        same = " ".join(words(whole(s)) for s in self.now[first : last + 1]) == words(whole(self.blocks[block]))
        return range(first, last + 1) if same else None


def whole(segment: Segment) -> str:
    return f"{segment.text}\n{segment.observation}".strip()


def words(text: str) -> str:
    """A text, however its white space and accents were saved and its observation is labelled."""
    return " ".join(normalize("NFC", LABEL.sub("", text)).split())


def units(segment: Segment | None) -> tuple[str, ...]:
    """Its paragraphs and list items, without headings."""
    return _cut_finer(whole(segment)) if segment else ()


@lru_cache(maxsize=1 << 14)
def _cut_finer(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(words, _BREAK.split(text)))) or (words(text),)


def _follow_between(sure: dict[int, int], old: Sequence[Hashable], new: Sequence[Hashable]) -> dict[int, int]:
    gaps = (gap for gap in between(sorted(sure.items()), (0, len(old), 0, len(new))) if gap[0] < gap[1])
    return {i + x: k + y for i, j, k, n in gaps for x, y in follow(old[i:j], new[k:n]).items()}


def _row(change: Change) -> Change | int:
    return change.at if change.where == "instead" else change
