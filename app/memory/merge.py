"""Bring edits that are anchored in a known version of a file into the file as it is now.

git's own merge refuses an edit beside a changed line, and picks any of two equal lines. This one follows blocks.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Literal
from unicodedata import normalize

from agmr.app.memory.conflicts import Conflict, ConflictError
from agmr.app.memory.documents import Document
from agmr.interp.context.edits import LABEL, Slots
from agmr.interp.context.follow import between, follow
from agmr.interp.context.splice import BULLET
from agmr.interp.records import Segment

_BREAK = re.compile(rf"\n[ \t\r]*\n|\n(?=[ \t]*{BULLET.pattern})|^#{{1,6}} .*", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Change:
    """One edit of `entry`, at block number `at` of its version. A `new` of None prunes. `token` names it in marks."""

    entry: str
    token: str
    at: int
    where: Literal["before", "instead", "after"]
    new: Segment | None


class Followed:
    """One version's blocks in another. Both are cut finer, since an edit's text may read back as several blocks."""

    def __init__(self, old: Sequence[Segment], new: Sequence[Segment], titles: Collection[str]) -> None:
        self.old, self.new = old, new
        self.a, self.b = ([(s.heading, unit) for s in own for unit in _units(s)] for own in (old, new))
        self.starts = [0, *accumulate(len(_units(s)) for s in old)]
        self.owner = [n for n, s in enumerate(new) for _ in _units(s)]
        self.sure = follow(self.a, self.b)
        had, has = ({s.heading for s in own} for own in (old, new))
        for i, j, k, n in list(self._gaps()):
            for x, y in follow([unit for _, unit in self.a[i:j]], [unit for _, unit in self.b[k:n]]).items():
                was, now = self.a[i + x][0], self.b[k + y][0]
                title = was.rpartition(" > ")[2]
                # A section may be renamed. If it is still there, a block elsewhere is a twin.
                if now not in had and was not in has and (title == now.rpartition(" > ")[2] or title not in titles):
                    self.sure[i + x] = k + y
        self._known = sorted(self.sure)

    def units(self, block: int) -> range:
        return range(self.starts[block], self.starts[block + 1])

    def has(self, block: int) -> bool:
        return all(unit in self.sure for unit in self.units(block))

    def place(self, block: int) -> range | None:
        """The new blocks that are this old one, whole and with nothing more."""
        if not self.has(block):
            return None
        first, last = (self.owner[self.sure[self.units(block)[n]]] for n in (0, -1))
        same = " ".join(_words(_whole(s)) for s in self.new[first : last + 1]) == _words(_whole(self.old[block]))
        return range(first, last + 1) if same else None

    def around(self, block: int) -> list[Segment]:
        """The new blocks that are not accounted for, between the nearest neighbours of an old one that are."""
        n = bisect_left(self._known, self.starts[block])
        start = self.sure[self._known[n - 1]] + 1 if n else 0
        end = self.sure[self._known[n]] if n < len(self._known) else len(self.b)
        return [self.new[owner] for owner in dict.fromkeys(self.owner[start:end])]

    def _gaps(self) -> Iterator[tuple[int, int, int, int]]:
        gaps = between(sorted(self.sure.items()), (0, len(self.a), 0, len(self.b)))
        return (gap for gap in gaps if gap[0] < gap[1] and gap[2] < gap[3])


def found(
    base: Sequence[Segment],
    changes: Sequence[Change],
    now: Sequence[Segment],
    titles: Collection[str],
    near: bool = True,
) -> set[Change]:
    """The changes that `now` seems to have: their old text has gone and their new text has come, `near` its place.

    Where several could explain the same text, the later in `changes` does.
    """
    followed = Followed(base, now, titles)
    touched = {u for c in changes for s in (c.new, base[c.at] if c.where == "instead" else None) for u in _units(s)}
    posts = sorted(pair for pair in followed.sure.items() if near and followed.a[pair[0]][1] not in touched)
    xs, ys = [x for x, _ in posts], [y for _, y in posts]
    gained = Counter((bisect_left(ys, y), unit) for y, (_, unit) in enumerate(followed.b))
    gained.subtract((bisect_left(xs, x), unit) for x, (_, unit) in enumerate(followed.a))
    seen = set()
    rewrites, prunes = ([c for c in reversed(changes) if (c.new is None) == pruned] for pruned in (False, True))
    for change in (*rewrites, *prunes):  # a prune explains less
        gap = bisect_left(xs, followed.starts[change.at + (change.where == "after")])
        needed = Counter(_units(change.new))
        if change.where == "instead":
            needed.subtract(_units(base[change.at]))
            if followed.place(change.at):
                continue
        if any(needed.values()) and all(gained[gap, unit] / n >= 1 for unit, n in needed.items() if n):
            gained.subtract({(gap, unit): n for unit, n in needed.items()})
            seen.add(change)
    return seen


class Draft:
    """A file while changes go into it: each block that it will have, with the block whose place that takes."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.rows = [(segment.id, segment) for segment, _ in document.blocks]

    @property
    def blocks(self) -> list[Segment]:
        return [segment for _, segment in self.rows]

    def put(
        self,
        base: Sequence[Segment],
        changes: Sequence[Change],
        wanted: Collection[Change],
        settled: Collection[Change],
    ) -> set[Change]:
        """Make the `wanted` among `changes`, and return those that were there already.

        What the user has since done to a `settled` change, which is known to have reached the file, stands.
        """
        now, titles = self.blocks, self.document.titles
        if [_units(s) for _, s, _ in _version(base, changes, wanted) if s] == list(map(_units, now)):
            return set(wanted)
        present = found(base, changes, now, titles)
        version = list(_version(base, changes, present))
        followed = Followed([s for _, s, _ in version if s], now, titles)
        numbers = [0, *accumulate(s is not None for _, s, _ in version)]  # each row's block, or the next if it has none
        rows = {key: n for n, (key, _, _) in enumerate(version)}
        moved = present - found(base, changes, now, titles, near=False)
        slots: dict[int, list[Segment]] = {}
        added: dict[tuple[int, bool], list[Segment]] = defaultdict(list)
        conflicts = []
        for change in (change for change in changes if change in wanted and change not in settled):
            row = rows[change.at if change.where == "instead" else change]
            block, stands = numbers[row], version[row][1]
            if change in present:
                done = followed.has(block) if change.new else not (followed.around(block) or change in moved)
            elif change.where == "instead":
                if done := bool(place := followed.place(block) if stands else None):
                    slots |= self._instead(place or range(0), base[change.at], change.new)
            elif done := bool(beside := _beside(followed, version, numbers, row, change)):
                assert beside and change.new
                added[beside].append(replace(change.new, id=change.token, heading=now[beside[0]].heading))
            if not done:
                conflicts.append(self._conflict(change, base[change.at], followed.around(block)))
        if conflicts:
            raise ConflictError(conflicts)
        self.rows = [
            (owner, segment)
            for n, (owner, own) in enumerate(self.rows)
            for segment in (*added[n, False], *slots.get(n, [own]), *added[n, True])
        ]
        return present

    def finished(self) -> Document:
        slots: Slots = {segment.id: [] for segment, _ in self.document.blocks}
        for owner, segment in self.rows:
            slots[owner].append(segment)
        same = all(slots[segment.id] == [segment] for segment, _ in self.document.blocks)
        return self.document if same else self.document.rewritten(slots)

    def _instead(self, place: range, old: Segment, new: Segment | None) -> dict[int, list[Segment]]:
        """A part that the edit leaves alone stays as this file spells it."""
        own, slots = self.rows[place[0]][1], {n: list[Segment]() for n in place}
        if new:
            parts = {name: getattr(new, name) for name in ("text", "observation")}
            same = len(place) == 1 and _words(own.text) == _words(old.text)
            changed = {name: text for name, text in parts.items() if not same or text != getattr(old, name)}
            slots[place[0]] = [replace(own, **changed)]
        return slots

    def _conflict(self, change: Change, old: Segment, around: Sequence[Segment]) -> Conflict:
        twins = [s for s in self.blocks if _units(s) == _units(old)]
        reason = "it is not clear which block it means" if twins else "its block's text is not in the file any more"
        wanted = (
            [change.new] if change.where == "instead" else [change.new, old][:: 1 if change.where == "before" else -1]
        )
        shown = (_shown(own) for own in ([old], around or twins, filter(None, wanted)))
        return Conflict(self.document.name, change.entry, reason, *shown)


_Row = tuple[Change | int, Segment | None, str]


def _version(base: Sequence[Segment], changes: Sequence[Change], made: Collection[Change]) -> Iterator[_Row]:
    """A row for each block and each add: its number or its change, what stands there with `made`, and its heading."""
    at = defaultdict(list)
    for change in changes:
        at[change.at, change.where].append(change)
    for n, block in enumerate(base):
        own = next((change.new for change in at[n, "instead"] if change in made), block)
        adds = [[(c, c.new if c in made else None) for c in at[n, where]] for where in ("before", "after")]
        rows: list[tuple[Change | int, Segment | None]] = [*adds[0], (n, own), *adds[1]]
        yield from ((key, s and replace(s, heading=block.heading), block.heading) for key, s in rows)


def _beside(
    followed: Followed, version: Sequence[_Row], numbers: Sequence[int], row: int, change: Change
) -> tuple[int, bool] | None:
    """The block that an add goes beside, and whether after it. If an edit pruned its own, a neighbour serves."""
    for after in (True, False) if change.where == "after" else (False, True):
        block = numbers[row] - after
        if 0 <= block < numbers[-1] and followed.old[block].heading == version[row][2]:
            place = followed.place(block)
            return (place[-1 if after else 0], after) if place else None
    return None


def _whole(segment: Segment) -> str:
    return f"{segment.text}\n{segment.observation}".strip()


def _words(text: str) -> str:
    return " ".join(normalize("NFC", LABEL.sub("", text)).split())


def _units(segment: Segment | None) -> tuple[str, ...]:
    return _cut_finer(_whole(segment)) if segment else ()


@lru_cache(maxsize=1 << 16)
def _cut_finer(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(_words, _BREAK.split(text)))) or (_words(text),)


def _shown(segments: Iterable[Segment]) -> str:
    return "\n".join(map(_whole, segments)).replace("\r\n", "\n")
