"""From a file as it is and its history to the file as it should be."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from agmr.app.memory.conflicts import Conflict, ConflictError
from agmr.app.memory.documents import Document
from agmr.app.memory.lines import merged
from agmr.app.memory.merge import Change, Draft, found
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
    def wanted(self) -> set[Change]:
        """Of two kept rewrites of one block the later stands, and a rule that two entries add is added once."""
        last = {_what(change): change for change in self.changes if change in self.kept}
        return set(last.values())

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
    segments = (s for v in versions for s in (*v.part.segments, *(c.new for c in v.changes)) if s and "<!--" in s.text)
    document = replace(document, visible="\n".join(" ".join(s.text.split()) for s in segments))
    plan = Plan(document, {c.token for version in versions for c in version.changes if c.token in marked})
    try:
        for version in reversed(versions):
            _take_out(plan, version, marked)
        draft = Draft(plan.after)
        for version in versions:
            _put_in(plan, draft, version, marked)
        plan.after = draft.finished()
    except InputError as error:
        plan.conflicts.append(Conflict(document.name, "", str(error)))
    return replace(plan, after=document, has=plan.had) if plan.conflicts else plan


def edited(document: Document, segments: Sequence[Segment], changes: Sequence[Change]) -> Document:
    """A file with some changes, whatever its history."""
    texts = (s.text for s in (*segments, *(change.new for change in changes)) if s and "<!--" in s.text)
    draft = Draft(replace(document, visible="\n".join(" ".join(text.split()) for text in texts)))
    draft.put(segments, changes, set(changes), ())
    return draft.finished()


def _put_in(plan: Plan, draft: Draft, version: Version, marked: Collection[str]) -> None:
    wanted = version.wanted
    settled = {change for change in wanted if change.token in marked}
    plan.has |= {change.token for change in wanted}
    if wanted - settled:
        try:
            present = draft.put(version.part.segments, _wanted_last(version), wanted, settled)
        except ConflictError as error:
            plan.conflicts += error.conflicts
        else:
            plan.had |= {change.token for change in present & wanted}


def _take_out(plan: Plan, version: Version, marked: Collection[str]) -> None:
    """An undone change goes only if it is known to have reached the file: the user may have typed the same."""
    wanted, part = version.wanted, version.part
    if not (unwanted := [c for c in version.changes if c not in wanted and (c.token in marked or c in version.kept)]):
        return
    look = (part.segments, _wanted_last(version), [s for s, _ in plan.after.blocks], plan.after.titles)
    present = found(*look) | {change for change in found(*look, near=False) if change.token in marked}
    plan.had -= {change.token for change in unwanted}
    plan.had |= {change.token for change in unwanted if change in present}
    if not (out := [change for change in unwanted if change in present]):
        return
    entry, gone = out[0].entry, set(out)
    try:
        on = [change for change in version.changes if change in present]
        texts = [_as_written(part, own) for own in (on, [change for change in on if change not in gone])]
        text = merged(texts[0].text, texts[1].text, plan.after.text, plan.after.name, entry)
        plan.after = plan.after.with_text(text)
    except ConflictError as error:
        plan.conflicts += [
            replace(c, entry=entry, reason=f"it cannot be taken out: {c.reason}") for c in error.conflicts
        ]


def _as_written(part: Part, changes: Sequence[Change]) -> Document:
    """Taking a change back needs its very lines, which the copy from the analysis gives."""
    if part.copy is None:
        raise ConflictError([Conflict(part.name, "", "the store has no copy of the file from before the edit")])
    earlier = net_edits(Memory("", "", part.copied), Memory("", "", part.segments))
    copy = edited(part.copy, part.copied, [change for _, change in Anchors([part.copied]).changes(earlier, "", "")])
    return edited(copy, part.segments, changes)


def _wanted_last(version: Version) -> list[Change]:
    """Where a wanted change and another write the same, the file has the wanted one."""
    wanted = version.wanted
    same = {(_what(c), _text(c)) for c in wanted}
    return [c for c in version.changes if c in wanted or (_what(c), _text(c)) not in same]


def _what(change: Change) -> object:
    return change.at, change.where, None if change.where == "instead" else (_text(change), change.token.split("/")[-1])


def _text(change: Change) -> tuple[str, str] | None:
    return (change.new.text, change.new.observation) if change.new else None
