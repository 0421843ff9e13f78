"""Bring edits that are anchored in a known version of a file into the file as it is now.

git's own merge refuses an edit beside a changed line, and picks any of two equal lines. This one follows blocks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from agmr.app.memory.conflicts import Conflict
from agmr.app.memory.documents import Document
from agmr.app.memory.places import Change, Places, whole, words
from agmr.interp.context.edits import Slots
from agmr.interp.records import Segment


class MergedFile:
    """A file while changes go into it: each block that it will have, with the block whose place that takes."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._rows = [(segment.id, segment) for segment, _ in document.blocks]

    def places(
        self, base: Sequence[Segment], changes: Sequence[Change], known: Sequence[Change], unknown: Sequence[Change]
    ) -> Places:
        """The file has the `known` changes. It may have the `unknown`, if they were made by hand."""
        now, titles = [segment for _, segment in self._rows], self.document.titles
        places = Places(base, changes, known, now, titles)
        if places.is_exact or not unknown:
            return places
        all_made = places.with_made((*known, *unknown))
        return all_made if all_made.is_exact else places.with_guesses(unknown)

    def put(self, places: Places, changes: Iterable[Change]) -> list[Conflict]:
        """Make the changes that the file lacks. With a conflict, none is made."""
        instead: dict[int, list[Segment]] = {}
        added: dict[tuple[int, bool], list[Segment]] = defaultdict(list)
        conflicts = []
        for change in sorted(changes, key=lambda change: change.time):
            old = places.base[change.at]
            if change in places.made:
                if places.has(change) and (change.new or not places.is_astray(old)):
                    continue
            elif change.where == "instead":
                if place := places.place(change):
                    instead |= self._instead(place, old, change.new)
                    continue
            elif change.new and (beside := places.beside(change)):
                added[beside].append(replace(change.new, id=change.token, heading=places.now[beside[0]].heading))
                continue
            conflicts.append(self._conflict(change, places))
        if not conflicts:
            self._rows = [
                (owner, segment)
                for n, (owner, present) in enumerate(self._rows)
                for segment in (*added[n, False], *instead.get(n, [present]), *added[n, True])
            ]
        return conflicts

    def finished(self) -> Document:
        slots: Slots = {segment.id: [] for segment, _ in self.document.blocks}
        for owner, segment in self._rows:
            slots[owner].append(segment)
        same = all(slots[segment.id] == [segment] for segment, _ in self.document.blocks)
        return self.document if same else self.document.rewritten(slots)

    def _instead(self, place: range, old: Segment, new: Segment | None) -> dict[int, list[Segment]]:
        """A part that the edit leaves alone stays as this file spells it."""
        present, slots = self._rows[place[0]][1], {n: list[Segment]() for n in place}
        if new:
            same = len(place) == 1 and words(present.text) == words(old.text)
            text = present.text if same and new.text == old.text else new.text
            seen = present.observation if same and new.observation == old.observation else new.observation
            slots[place[0]] = [replace(present, text=text, observation=seen)]
        return slots

    def _conflict(self, change: Change, places: Places) -> Conflict:
        old = places.base[change.at]
        reason = "its block's text is not in the file any more, or not in its section"
        if places.is_astray(old):
            reason = "its block has moved, grown or got a twin, so its place is not clear"
        wanted = [old if change.where == "after" else None, change.new, old if change.where == "before" else None]
        now = places.around(change) or [s for s in places.now if words(whole(old)) in words(whole(s))]
        return Conflict(self.document.name, change.entry, reason, _shown([old]), _shown(now), _shown(wanted))


def _shown(segments: Sequence[Segment | None]) -> str:
    shown = [whole(segment) for segment in segments[:8] if segment]
    return "\n".join(shown + [f"(and {len(segments) - 8} more)"] * (len(segments) > 8)).replace("\r\n", "\n")
