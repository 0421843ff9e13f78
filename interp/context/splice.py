"""Make a memory's edits in the text that holds it: a message of a log, or the user's own file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from agmr.interp.context.edits import apply_edits
from agmr.interp.errors import InputError
from agmr.interp.records import Edit, Episode, Memory, Placement

_LIST_ITEM = re.compile(r"([-*+]|\d+[.)]|\[[\w-]+\]|Action:) ")
_BLANK_BEFORE, _BLANK_AFTER = re.compile(r"\n\s*\n\s*\Z"), re.compile(r"\s*\n\s*\n")


def splice(text: str, spans: Sequence[Placement], before: Memory, after: Memory) -> tuple[str, list[Placement]]:
    """`text` with the segments at `spans` as `after` has them, and their new places. All else stays as it was."""
    old, new = ({s.id: s for s in memory.segments} for memory in (before, after))
    newline = "\r\n" if "\r\n" in text else "\n"
    added = _added_before(before, after)
    out, placed, at = "", list[Placement](), 0

    def write(id_: str, span: Placement, body: str, rest: str) -> None:
        nonlocal out
        placed.append(Placement(id_, span.message, len(out), len(out) + len(body), len(out) + len(body + rest)))
        out += body + rest

    def fresh(body: str) -> str:
        return re.sub(r"\r?\n", newline, body)

    def observed(id_: str, label: str = "Observation: ") -> str:
        return fresh(f"\n{label}{new[id_].observation.removeprefix(label)}") if new[id_].observation else ""

    for span in sorted(spans, key=lambda span: span.start):
        id_, indent = span.segment, re.split(r"\n|\S", text[: span.start])[-1]
        out, at = out + text[at : span.start], span.tail

        loose = _BLANK_BEFORE.search(text[max(0, span.start - 80) : span.start]) and _BLANK_AFTER.match(text, span.tail)

        def gap(other: str, id_: str = id_, indent: str = indent, loose: object = loose) -> str:
            tight = not loose and _LIST_ITEM.match(old[id_].text) and _LIST_ITEM.match(new[other].text)
            return newline * (1 if tight else 2) + indent

        for other in added.get(id_, ()):
            write(other, span, fresh(new[other].text), observed(other))
            out += gap(other)
        if id_ in new:
            body = text[span.start : span.end] if new[id_].text == old[id_].text else fresh(new[id_].text)
            write(
                id_,
                span,
                body,
                text[span.end : span.tail] if new[id_].observation == old[id_].observation else observed(id_),
            )
        else:
            out, at = _close_gap(out, text, at)
        for other in added.get("", ()) if id_ == before.segments[-1].id else ():
            out += gap(other)
            write(other, span, fresh(new[other].text), observed(other))
    return out + text[at:], placed


def edit_episode(episode: Episode, edits: Sequence[Edit]) -> Episode:
    """The same log, as if its prompt had held the edited memory."""
    after = apply_edits(episode.memory, edits)
    require_placed(episode.memory, episode.placements, edits, "the prompt")
    return with_memory(episode, after)


def with_memory(episode: Episode, after: Memory) -> Episode:
    """The same log, as if its prompt had held another version of its memory."""
    messages, placements = list(episode.messages), list[Placement]()
    for index in sorted({placement.message for placement in episode.placements}):
        spans = [placement for placement in episode.placements if placement.message == index]
        content, placed = splice(messages[index].content, spans, episode.memory, after)
        messages[index], placements = replace(messages[index], content=content), placements + placed
    return replace(episode, memory=after, messages=tuple(messages), placements=tuple(placements))


def require_placed(memory: Memory, spans: Sequence[Placement], edits: Sequence[Edit], where: str) -> None:
    absent = {segment.id for segment in memory.segments} - {span.segment for span in spans}
    for edit in edits:
        if (anchor := edit.segment or memory.segments[-1].id) in absent:
            raise InputError(f"cannot {edit.kind} at {anchor}: that segment's text is not in {where}")


def _added_before(before: Memory, after: Memory) -> dict[str, list[str]]:
    """The new segments that go before each old one, and under "" those that go last."""
    old, added, waiting = {s.id for s in before.segments}, {}, list[str]()
    for segment in after.segments:
        if segment.id in old:
            added[segment.id], waiting = waiting, []
        else:
            waiting.append(segment.id)
    return added | {"": waiting}


def _close_gap(out: str, text: str, at: int) -> tuple[str, int]:
    """A pruned segment leaves two runs of whitespace side by side. The one with more line ends stays."""
    left, right = out[len(out.rstrip()) :], text[at : len(text) - len(text[at:].lstrip())]
    last = at + len(right) == len(text)
    if out.strip() and (last or right.count("\n") >= left.count("\n")):
        return out.rstrip(), at
    return out, at + len(right)
