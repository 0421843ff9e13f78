"""Apply edits to a memory, and compare two versions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal

from agmr.interp.context.trajectory import with_observation
from agmr.interp.errors import InputError
from agmr.interp.records import Edit, Memory, Segment, digest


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
    segments = list(memory.segments)
    for edit in edits:
        ids = [segment.id for segment in segments]
        if edit.segment not in ids and (edit.segment or edit.kind != "add"):
            raise InputError(f"cannot {edit.kind} {edit.segment!r}: the memory has no such segment")
        if edit.kind != "prune" and not edit.text.strip():
            raise InputError(f"cannot {edit.kind} {edit.segment!r} with no text; to remove a segment, prune it")
        at = ids.index(edit.segment) if edit.segment else len(ids)
        if edit.kind == "prune":
            del segments[at]
        elif edit.kind == "add":
            # Named by content, so that it never takes over the id of a segment that was pruned.
            id_ = f"a{digest(edit.text, ids)[:5]}"
            segments.insert(at, Segment(id_, edit.text.strip(), edit.observation or "", "added by an edit"))
        else:
            observation = segments[at].observation if edit.observation is None else edit.observation
            segments[at] = replace(segments[at], text=edit.text.strip(), observation=observation)
    return replace(memory, segments=tuple(segments))


def describe_edits(edits: Iterable[Edit]) -> str:
    return ", ".join(f"{edit.kind} {edit.segment}".strip() for edit in edits)


def align(before: Memory, after: Memory) -> list[SegmentDiff]:
    """Both versions' segments in one order, paired by id."""
    old, new = before.segments, after.segments
    matcher = SequenceMatcher(None, [s.id for s in old], [s.id for s in new], autojunk=False)
    changes = []
    for tag, i, j, k, n in matcher.get_opcodes():
        if tag == "equal":
            changes += [SegmentDiff(a, b) for a, b in zip(old[i:j], new[k:n], strict=True)]
        else:
            changes += [SegmentDiff(a, None) for a in old[i:j]] + [SegmentDiff(None, b) for b in new[k:n]]
    return changes


def diff_lines(before: Memory, after: Memory) -> list[tuple[str, str, str]]:
    """(sign, segment id, line) for every line of both versions. The sign is `-`, `+` or a space."""
    rows = []
    for change in align(before, after):
        old, new = _lines(change.before), _lines(change.after)
        for tag, i, j, k, n in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if tag == "equal":
                rows += [(" ", change.id, line) for line in old[i:j]]
            else:
                rows += [("-", change.id, line) for line in old[i:j]] + [("+", change.id, line) for line in new[k:n]]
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
