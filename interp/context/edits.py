"""Apply edits to a memory, and compare two versions."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from agmr.interp.context.follow import paired
from agmr.interp.context.trajectory import with_observation
from agmr.interp.errors import InputError
from agmr.interp.records import ADDED, Edit, Memory, Segment, digest

Slots = dict[str, list[Segment]]  # by a segment's id: what stands in its place after some edits. "" is the end
LABEL = re.compile(r"^Observation(?: \d+)?:[ \t]*", re.MULTILINE)
_NAMED_BY_ALL = 32


@dataclass(frozen=True)
class SegmentDiff:
    """One segment across two versions. A side is None where that version lacks it."""

    before: Segment | None
    after: Segment | None

    @property
    def id(self) -> str:
        return next(segment.id for segment in (self.before, self.after) if segment)

    @property
    def kind(self) -> Literal["added", "removed", "changed", "same"]:
        if self.before is None or self.after is None:
            return "added" if self.before is None else "removed"
        return "same" if _lines(self.before) == _lines(self.after) else "changed"


def apply_edits(memory: Memory, edits: Iterable[Edit]) -> Memory:
    """A new version. A segment keeps its id through every edit."""
    return replace(memory, segments=tuple(segment for slot in slots_after(memory, edits).values() for segment in slot))


def slots_after(memory: Memory, edits: Iterable[Edit]) -> Slots:
    """Unlike the new version, this knows that a segment was added in the place of one that was then pruned."""
    slots: Slots = {segment.id: [segment] for segment in memory.segments} | {"": []}
    owners, added = {id_: id_ for id_ in slots}, list[str]()
    for edit in edits:
        if edit.segment not in owners or not (edit.segment or edit.kind == "add"):
            raise InputError(f"cannot {edit.kind} {edit.segment!r}: the memory has no such segment")
        if edit.kind != "prune" and not edit.text.strip():
            raise InputError(f"cannot {edit.kind} {edit.segment!r} with no text; to remove a segment, prune it")
        slot = slots[owners[edit.segment]]
        at = next(n for n in reversed(range(len(slot))) if slot[n].id == edit.segment) if edit.segment else len(slot)
        if edit.kind == "prune":
            del slot[at], owners[edit.segment]
        elif edit.kind == "add":
            # Named by content, so that it never takes over the id of a segment that was pruned. Stored versions have
            # names that hash every id; after a few adds, the last name stands for those, or the cost would be squared.
            seen = [s.id for slot in slots.values() for s in slot] if len(added) < _NAMED_BY_ALL else added[-1:]
            id_ = f"a{digest(edit.text, seen)[:5]}"
            while id_ in owners:
                id_ = f"a{digest(id_)[:5]}"
            slot.insert(at, Segment(id_, edit.text.strip(), edit.observation or "", ADDED))
            owners[id_] = owners[edit.segment]
            added.append(id_)
        else:
            observation = slot[at].observation if edit.observation is None else edit.observation
            slot[at] = replace(slot[at], text=edit.text.strip(), observation=observation)
    return slots


def as_read(memory: Memory, edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """The edits as a trajectory reads back with them: an `Observation:` line in a step's text is its observation."""
    seen = {segment.id: segment.observation for segment in memory.segments if segment.observation}
    usual, read = next(iter(seen.values()), ""), []
    for edit in edits:
        if seen and edit.observation is None and (typed := LABEL.search(edit.text.strip())) and typed.start():
            text = edit.text.strip()
            edit = replace(edit, text=text[: typed.start()].rstrip(), observation=text[typed.start() :])
        if seen and edit.observation:
            label = LABEL.match(seen.get(edit.segment, usual))
            edit = replace(edit, observation=(label[0] if label else "") + unlabelled(edit.observation.strip()))
        read.append(edit)
    return tuple(read)


def unlabelled(observation: str) -> str:
    """A file's segments have the label in their observation, and an environment's do not."""
    return observation[label.end() :] if (label := LABEL.match(observation)) else observation


def describe_edits(edits: Iterable[Edit]) -> str:
    return ", ".join(f"{edit.kind} {edit.segment}".strip() for edit in edits)


def align(before: Memory, after: Memory) -> list[SegmentDiff]:
    """Both versions' segments in one order, paired by id."""
    old, new = before.segments, after.segments
    pairs = paired([s.id for s in old], [s.id for s in new])
    return [SegmentDiff(None if x is None else old[x], None if y is None else new[y]) for x, y in pairs]


def diff_lines(before: Memory, after: Memory) -> list[tuple[str, str, str]]:
    """(sign, segment id, line) for every line of both versions. The sign is `-`, `+` or a space."""
    rows = []
    for change in align(before, after):
        old, new = _lines(change.before), _lines(change.after)
        for x, y in paired(old, new):
            sign = "+" if x is None else "-" if y is None else " "
            rows.append((sign, change.id, new[y or 0] if x is None else old[x]))
    return rows


def changed_lines(before: Memory, after: Memory) -> list[tuple[str, str, str]]:
    """The diff of only those segments that changed."""
    lines = diff_lines(before, after)
    touched = {id_ for sign, id_, _ in lines if sign != " "}
    return [line for line in lines if line[1] in touched]


def _lines(segment: Segment | None) -> list[str]:
    return with_observation(segment).splitlines() if segment else []


def net_edits(before: Memory, after: Memory) -> tuple[Edit, ...]:
    """Edits that make `after`'s text from `before`, and name only segments of `before`. No segment may have moved."""
    old, edits, waiting = {segment.id: segment for segment in before.segments}, list[Edit](), list[Segment]()
    for segment in (*after.segments, None):
        if segment is None or segment.id in old:
            edits += [Edit("add", segment.id if segment else "", s.text, s.observation or None) for s in waiting]
            waiting = []
        else:
            waiting.append(segment)
    new = {segment.id: segment for segment in after.segments}
    for id_, segment in old.items():
        if id_ not in new:
            edits.append(Edit("prune", id_))
        elif _lines(new[id_]) != _lines(segment):
            seen = None if new[id_].observation == segment.observation else new[id_].observation
            edits.append(Edit("correct", id_, new[id_].text, seen))
    return tuple(edits)
