"""Cut a memory's text into segments, by the format that it turns out to have."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from agmr.interp.importers.markdown import Piece, markdown_pieces, trimmed
from agmr.interp.importers.text import json_values
from agmr.interp.importers.validation import validated
from agmr.interp.importers.values import listed
from agmr.interp.records import Segment

_ACE_ENTRY = re.compile(r"^[ \t]*\[([a-z]{2,8}-\d{3,})\]", re.MULTILINE)
_CHEATSHEET_ITEM = re.compile(r"<memory_item>(?:(?!<memory_item>).)*?</memory_item>", re.DOTALL)
_AWM_STEP = re.compile(
    r"^(?:<think>(?:(?!</?think>).)*+</think>\s*)?<action>(?:(?!\n<action>).)*?</action>", re.DOTALL | re.MULTILINE
)
_REFLEXION_NOTE = re.compile(r"^Trial #?\d+:", re.MULTILINE)
# The repeats have a bound, or a long run of thoughts with no action would be scanned again from each of its lines.
_STEP = re.compile(
    r"^(?:Thought(?: \d+)?:.*\n){0,50}+Action(?: \d+)?:.*"
    r"|^(?:> think:.*\nOK\.\s*\n){0,50}> (?!think:).*(?=\n[^>\s]|\s*\Z)",
    re.MULTILINE,
)
_HEADING = re.compile(r"^#{1,6} +(.*)", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n|\Z")


def cut(text: str) -> list[Piece]:
    """The entries of an ACE playbook, a Dynamic Cheatsheet, an AWM workflow, Reflexion notes or a trajectory.

    Whatever surrounds them, and any other text, is cut as Markdown.
    """
    entries = (
        _playbook(text) or _matches(text, _CHEATSHEET_ITEM) or _matches(text, _AWM_STEP) or _notes(text) or _steps(text)
    )
    if not entries:
        return markdown_pieces(text)
    headings = list(_HEADING.finditer(text))
    pieces, at = [], 0
    for entry in [*entries, Piece(len(text), len(text), len(text))]:
        pieces += [piece.shifted(at) for piece in markdown_pieces(text[at : entry.start], front_matter=not at)]
        pieces += [entry] if entry.start < entry.end else []
        at = entry.tail
    # A comment in an entry's code looks like a heading, and is not one.
    starts = [entry.start for entry in entries]
    headings = [h for h in headings if not (n := bisect_right(starts, h.start())) or entries[n - 1].tail <= h.start()]
    places = [heading.start() for heading in headings]
    return [
        replace(p, heading=headings[n - 1][1].strip() if (n := bisect_right(places, p.start)) else "") for p in pieces
    ]


def to_segments(text: str, pieces: Iterable[Piece], source: str, taken: set[str] | None = None) -> list[Segment]:
    """Segments with `source:line`. Their ids are not among those `taken`, and are added to them."""
    breaks, ids, segments = [m.start() for m in re.finditer("\n", text)], set() if taken is None else taken, []
    for number, p in enumerate(pieces, len(ids)):
        id_ = p.id if p.id and p.id not in ids else f"{p.id}-{number}" if p.id else f"s{number}"
        ids.add(id_)
        place = f"{source}:{bisect_right(breaks, p.start) + 1}"
        segments.append(Segment(id_, text[p.start : p.end], text[p.end : p.tail].strip(), place, p.heading))
    return segments


def memory_text(text: str, name: str) -> str:
    """A memory file's text as a prompt would hold it. Reflexion keeps its notes in JSON."""
    if not name.lower().endswith((".json", ".jsonl")):
        return text
    records = [item for _, value in json_values(text, name) for item in listed(value)]
    notes = [record.get("memory") if isinstance(record, dict) else [record] for record in records]
    where = f"{name}: a JSON memory is a list of texts, or of Reflexion's records with a `memory` list"
    trials = validated(list[list[str]], notes, where)
    return "\n\n".join(f"Trial {n}:\n{note.strip()}" for trial in trials for n, note in enumerate(trial))


def _matches(text: str, pattern: re.Pattern[str]) -> list[Piece]:
    return [trimmed(text, *match.span()) for match in pattern.finditer(text)]


def _runs(text: str, pattern: re.Pattern[str]) -> list[tuple[re.Match[str], int]]:
    """Each match, with the place where the next one starts. The last one's run ends with its paragraph."""
    matches = list(pattern.finditer(text))
    if not matches:
        return []
    blank = _BLANK_LINE.search(text, matches[-1].end())
    return [*((a, b.start()) for a, b in pairwise(matches)), (matches[-1], blank.start() if blank else len(text))]


def _playbook(text: str) -> list[Piece]:
    def end(start: int, limit: int) -> int:
        section = re.search(r"^#{2,6} ", text[start:limit], re.MULTILINE)
        return start + section.start() if section else limit

    return [trimmed(text, m.start(), end(m.start(), limit), id_=m[1]) for m, limit in _runs(text, _ACE_ENTRY)]


def _notes(text: str) -> list[Piece]:
    return [trimmed(text, match.start(), limit) for match, limit in _runs(text, _REFLEXION_NOTE)]


def _steps(text: str) -> list[Piece]:
    """An action is scored, and the lines after it, to the next step or blank line, are its observation."""
    runs = _runs(text, _STEP)
    pieces = []
    for match, limit in runs if len(runs) > 1 else ():
        blank = _BLANK_LINE.search(text, match.end(), limit)
        whole = trimmed(text, match.start(), blank.start() if blank else limit)
        pieces.append(replace(trimmed(text, *match.span()), tail=whole.end))
    return pieces
