"""Make a memory's edits in the text that holds it: a message of a log, or the user's own file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from agmr.interp.context.edits import LABEL, Slots, apply_edits, slots_after, unlabelled
from agmr.interp.errors import InputError
from agmr.interp.records import Edit, Episode, Memory, Placement, Segment

BULLET = re.compile(r"(?:[-*+]|\d+[.)])\s")
_LIST_ITEM = re.compile(rf"{BULLET.pattern}|(?:\[[\w-]+\]|Action(?: \d+)?:|Thought(?: \d+)?:|>) ")
_LINE_END = re.compile(r"\r?\n")
_SPACE = re.compile(r"\s*")


def splice(
    text: str, spans: Sequence[Placement], before: Memory, after: Memory, slots: Slots | None = None
) -> tuple[str, list[Placement]]:
    """`text` with the segments at `spans` as `after` has them, and their new places. All else stays as it was.

    Without `slots`, a new segment goes right before the next old one.
    """
    old, slots = {s.id: s for s in before.segments}, _slots(before, after) if slots is None else slots
    spans = sorted(spans, key=lambda span: span.start)
    labels = (_label(text, span) for span in spans if span.end < span.tail)
    out, usual = _Splicer(text), next(labels, "Observation: ")
    margin = min((_indent(text, span.start) for span in spans), key=len, default="")
    for span in spans:
        was = old[span.segment]
        slot = [*slots[was.id], *(slots.get("", ()) if was is before.segments[-1] else ())]
        out.copy_to(span.start)
        out.at = span.tail
        if slot == [was]:
            out.write(was.id, span.message, text[span.start : span.end], text[span.end : span.tail])
        elif slot:
            out.fill(span, was, slot, _label(text, span) if span.end < span.tail else usual, margin)
        else:
            out.close_gap()
    out.copy_to(len(text))
    return "".join(out.parts) + out.space, out.placed


def edit_episode(episode: Episode, edits: Sequence[Edit]) -> Episode:
    """The same log, as if its prompt had held the edited memory."""
    after = apply_edits(episode.memory, edits)
    absent = {segment.id for segment in episode.memory.segments} - {span.segment for span in episode.placements}
    for edit in edits:
        if (anchor := edit.segment or episode.memory.segments[-1].id) in absent:
            raise InputError(f"cannot {edit.kind} at {anchor}: that segment's text is not in the prompt")
    return with_memory(episode, after, slots_after(episode.memory, edits))


def with_memory(episode: Episode, after: Memory, slots: Slots | None = None) -> Episode:
    """The same log, as if its prompt had held another version of its memory."""
    before, messages, placements = episode.memory, list(episode.messages), list[Placement]()
    slots, spans = _slots(before, after) if slots is None else slots, defaultdict(list)
    old = {segment.id: segment for segment in before.segments}
    for placement in episode.placements:
        spans[placement.message].append(placement)
    for index, in_message in sorted(spans.items()):
        held = replace(before, segments=(*(old[span.segment] for span in in_message), before.segments[-1]))
        content, placed = splice(messages[index].content, in_message, held, after, slots)
        messages[index] = replace(messages[index], content=content)
        if any(span.external for span in in_message):  # a new segment among external ones is external too
            read = {span.segment for span in in_message if not span.external}
            placed = [replace(span, external=span.segment not in read) for span in placed]
        placements += placed
    return replace(episode, memory=after, messages=tuple(messages), placements=tuple(placements))


class _Splicer:
    """The new text so far: `parts`, and then `space`, the white space that a pruned block may still take with it."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.parts, self.size, self.space = list[str](), 0, ""
        self.placed = list[Placement]()

    def copy_to(self, end: int) -> None:
        self._add(self.text[self.at : end])

    def write(self, id_: str, message: int, body: str, rest: str) -> None:
        start = self.size + len(self.space)
        self.placed.append(Placement(id_, message, start, start + len(body), start + len(body + rest)))
        self._add(body + rest)

    def fill(self, span: Placement, was: Segment, slot: Sequence[Segment], label: str, margin: str) -> None:
        """Write what takes a block's place, with the block's own line ends, indentation and spacing."""
        text, following = self.text, self._following()
        found = _LINE_END.search(following) or _LINE_END.search(self.space) or _LINE_END.search(text)
        newline, indent = found[0] if found else "\n", _indent(text, span.start)
        loose = self.space.count("\n") > 1 and following.count("\n") > 1
        # Right beside a list's items, anything else would be read as a part of one.
        first, last = (BULLET.match(was.text) and not BULLET.match(s.text) for s in (slot[0], slot[-1]))
        if first and self.size and self.space.count("\n") == 1:
            self.space = self.space.replace("\n", f"\n{newline}")
        for n, segment in enumerate(slot):
            if n:
                tight = not loose and _LIST_ITEM.match(slot[n - 1].text) and _LIST_ITEM.match(segment.text)
                indent = margin if slot[n - 1].id == was.id else indent  # what follows the last block is not nested
                self._add(newline * (1 if tight else 2) + indent)
            same, seen = segment.id == was.id, unlabelled(segment.observation)
            body, rest = (_LINE_END.sub(newline, new) for new in (segment.text, f"\n{label}{seen}" if seen else ""))
            body = text[span.start : span.end] if same and segment.text == was.text else body
            rest = text[span.end : span.tail] if same and segment.observation == was.observation else rest
            self.write(segment.id, span.message, body, rest)
        if last and following.count("\n") == 1 and self.at + len(following) < len(text):
            self._add(following[: following.index("\n") + 1].lstrip(" \t"))

    def close_gap(self) -> None:
        """A pruned block takes its own lines with it, and the shorter of the runs of blank lines around it."""
        left, right = self.space, self._following()
        self.at += len(right)
        above, below = re.split(r"(?<=\n)", left), re.split(r"(?<=\n)", right)
        if not self.size:
            self.space = "".join(above[:-1]) + (below[-1] if len(below) > 1 else "")
        elif len(above) == 1 or (len(below) == 1 and self.at < len(self.text)):  # it shares a line with other text
            self.space = max(right, left, key=lambda space: space.count("\n"))
        elif self.at == len(self.text):
            self.space = above[0] if len(below) > 1 else above[0].rstrip("\r\n")
            self.space += "".join(below[1:])
        else:
            blank = above if len(above) >= len(below) else below
            self.space = "".join([above[0], *blank[1:-1], below[-1]])

    def _following(self) -> str:
        match = _SPACE.match(self.text, self.at)
        return match[0] if match else ""

    def _add(self, text: str) -> None:
        if solid := text.rstrip():
            self.parts.append(self.space + solid)
            self.size, self.space = self.size + len(self.parts[-1]), ""
        self.space += text[len(solid) :]


def _slots(before: Memory, after: Memory) -> Slots:
    slots: Slots = {segment.id: [] for segment in before.segments}
    waiting = list[Segment]()
    for segment in after.segments:
        waiting.append(segment)
        if segment.id in slots:
            slots[segment.id], waiting = waiting, []
    return slots | {"": waiting}


def _indent(text: str, start: int) -> str:
    line = text[text.rfind("\n", 0, start) + 1 : start]
    return line[len(line.rstrip()) :]


def _label(text: str, span: Placement) -> str:
    """What this text puts before an observation. ALFWorld's transcripts put nothing."""
    label = LABEL.match(text[span.end : span.tail].lstrip())
    return label[0] if label else ""
