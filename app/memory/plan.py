"""From a file as it is and its history to the file as it should be."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from agmr.app.memory.conflicts import Conflict, ConflictError
from agmr.app.memory.documents import Document
from agmr.app.memory.merge import MergedFile
from agmr.app.memory.places import Change, whole
from agmr.app.memory.sources import Anchors, Part
from agmr.interp.context.edits import net_edits
from agmr.interp.errors import InputError
from agmr.interp.records import Memory, Segment


@dataclass
class Version:
    """A known version of a file, and every change to it that was ever kept, in the order of the decisions."""

    part: Part
    changes: list[Change] = field(default_factory=list)
    kept: set[Change] = field(default_factory=set)

    @property
    def wanted(self) -> list[Change]:
        """Of two kept rewrites of one block the later stands, and a rule that two entries add is added once."""
        last = {_what(change): change for change in self.changes if change in self.kept}
        return list(last.values())

    @property
    def superseded(self) -> list[Change]:
        unwanted = self.kept.difference(self.wanted)
        return [change for change in self.changes if change in unwanted]

    @property
    def segments(self) -> list[Segment | None]:
        return [*self.part.segments, *(change.new for change in self.changes)]

    def without(self, entries: Collection[str]) -> Version:
        changes = [change for change in self.changes if change.entry not in entries]
        return Version(self.part, changes, self.kept.intersection(changes))


@dataclass
class Plan:
    """`had` are the tokens of the changes that the file has now, and `has` those that it has as `after`."""

    after: Document
    had: set[str] = field(default_factory=set)
    has: set[str] = field(default_factory=set)
    conflicts: list[Conflict] = field(default_factory=list)


def plan_for(document: Document, versions: Sequence[Version], marked: Collection[str]) -> Plan:
    """Take out what is no longer wanted, newest first, and put in what is. With a conflict, nothing changes.

    `marked` are the tokens of the changes that are known to have reached the file.
    """
    if not versions:
        return Plan(document)
    document = _seeing_comments(document, (s for version in versions for s in version.segments))
    plan = Plan(document, {c.token for version in versions for c in version.changes if c.token in marked})
    try:
        for version in reversed(versions):
            _take_out(plan, version)
        draft = MergedFile(plan.after)
        for version in versions:
            _put_in(plan, draft, version)
        plan.after = draft.finished()
    except InputError as error:
        plan.conflicts.append(Conflict(document.name, "", str(error)))
    return replace(plan, after=document, has=plan.had) if plan.conflicts else plan


def edited(document: Document, segments: Sequence[Segment], changes: Sequence[Change]) -> Document:
    """A file with some changes, whatever its history."""
    draft = MergedFile(_seeing_comments(document, (*segments, *(change.new for change in changes))))
    if conflicts := draft.put(draft.places(segments, changes, (), changes), changes):
        raise ConflictError(conflicts)
    return draft.finished()


def _put_in(plan: Plan, draft: MergedFile, version: Version) -> None:
    """What the user has since done to a change that reached the file stands."""
    wanted = version.wanted
    plan.has |= {change.token for change in wanted}
    if todo := [change for change in wanted if change.token not in plan.had]:
        known = [change for change in wanted if change.token in plan.had]
        places = draft.places(version.part.segments, wanted, known, todo)
        conflicts = draft.put(places, todo)
        plan.conflicts += conflicts
        plan.had |= {change.token for change in places.made} - _tokens(todo, conflicts)


def _take_out(plan: Plan, version: Version) -> None:
    """An undone change goes only if it is known to have reached the file: the user may have typed the same."""
    wanted, part = version.wanted, version.part
    twins = {(_what(change), _text(change)): change for change in wanted}
    for change in version.changes:  # where two entries write the same, the file has the one that is wanted
        if change.token in plan.had and (twin := twins.get((_what(change), _text(change)))):
            plan.had.remove(change.token)
            plan.had.add(twin.token)
    changes = [c for c in version.changes if twins.get((_what(c), _text(c)), c) is c]
    unwanted = {c for c in set(changes) - set(wanted) if c.token in plan.had or c in version.kept}
    if not unwanted:
        return
    known = [change for change in changes if change.token in plan.had]
    unknown = [change for change in changes if change.token not in plan.had and change in version.kept]
    places = MergedFile(plan.after).places(part.segments, changes, known, unknown)

    restored = places.with_made(change for change in places.made if change.new or change not in unwanted)

    def is_there(change: Change) -> bool:
        return places.has(change) or places.is_astray(change.new) if change.new else not restored.place(change)

    out = [change for change in changes if change in unwanted and change in places.made and is_there(change)]
    plan.had = plan.had - {change.token for change in unwanted} | {change.token for change in out}
    if not out:
        return
    try:
        if doubted := next((c for c in out if not c.new and places.is_astray(part.segments[c.at])), None):
            rule = whole(part.segments[doubted.at])
            raise ConflictError(
                [Conflict(plan.after.name, "", "its rule is elsewhere in the file now", "", rule, rule)]
            )
        on, gone = [change for change in changes if change in places.made], set(out)
        staying = [change for change in on if change not in gone]
        plan.after = plan.after.with_changes(as_written(part, on), as_written(part, staying))
    except ConflictError as error:
        reason = "it is to be taken out again, but {}. Take it out by hand, or keep it"
        entries = dict.fromkeys(change.entry for change in out)
        first = error.conflicts[0]
        plan.conflicts += [replace(first, entry=entry, reason=reason.format(first.reason)) for entry in entries]


def _tokens(changes: Sequence[Change], conflicts: Sequence[Conflict]) -> set[str]:
    refused = {conflict.entry for conflict in conflicts}
    return {change.token for change in changes if change.entry in refused}


def _seeing_comments(document: Document, segments: Iterable[Segment | None]) -> Document:
    return replace(document, visible="\n".join(" ".join(s.text.split()) for s in segments if s and "<!--" in s.text))


def as_written(part: Part, changes: Sequence[Change]) -> Document:
    """The copy from the analysis with some changes. Taking one back needs its very lines, which this gives."""
    if part.copy is None:
        raise ConflictError([Conflict(part.name, "", "the store has no copy of the file from before the edit")])
    earlier = net_edits(Memory("", "", part.copied), Memory("", "", part.segments))
    copy = edited(part.copy, part.copied, [change for _, change in Anchors([part.copied]).changes(earlier)])
    return edited(copy, part.segments, changes)


def _what(change: Change) -> object:
    return change.at, change.where, None if change.where == "instead" else (_text(change), change.token.split("/")[-1])


def _text(change: Change) -> tuple[str, str] | None:
    return (change.new.text, change.new.observation) if change.new else None
