"""A memory file's bytes as blocks, and back. Whatever is not edited keeps its bytes."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from agmr.app.memory.lines import merged
from agmr.interp.context.edits import Slots
from agmr.interp.context.splice import BULLET, splice
from agmr.interp.errors import InputError
from agmr.interp.importers.markdown import Piece, html_comments
from agmr.interp.importers.memories import cut
from agmr.interp.importers.text import decode, encoding_of, is_guess
from agmr.interp.records import Memory, Placement, Segment

PROMPT_NAME = "system_prompt.md"
_ONLY_IMPORTS = re.compile(r"(?:(?:[-*]\s+)?@(?:\\ |\S)+\s*)+")
_TITLE = re.compile(r"^ {0,3}#{1,6}[ \t]+(.*?)[ \t#\r]*$|^(\S.*?)[ \t\r]*\n[=-]+[ \t\r]*$", re.MULTILINE)
_NESTED_ITEM = re.compile(rf"\s*\n[ \t]+{BULLET.pattern}")

Blocks = Sequence[tuple[Segment, Placement]]


@dataclass(frozen=True)
class Document:
    """A prompt comes with its blocks, as `placed`. A file is cut; `visible` is text whose HTML comments are rules."""

    name: str
    content: bytes
    visible: str = ""
    placed: Blocks | None = None
    known_encoding: str = ""  # that of the version which this was edited from, since a guess could change with the text

    @classmethod
    def of_prompt(cls, messages: Sequence[str], blocks: Blocks) -> Document:
        starts, at = {}, 0
        for index in sorted({span.message for _, span in blocks}):
            starts[index], at = at, at + len(messages[index]) + 2
        moved = [
            (s, Placement(p.segment, 0, *(starts[p.message] + at for at in (p.start, p.end, p.tail))))
            for s, p in blocks
        ]
        text = "\n\n".join(messages[index] for index in starts)
        return cls(PROMPT_NAME, text.encode(), placed=sorted(moved, key=lambda block: block[1].start))

    @cached_property
    def encoding(self) -> str:
        """With its byte order, so that the mark is a character like any other."""
        found = "utf-8" if self.placed is not None else self.known_encoding or encoding_of(self.content)
        if found in ("utf-16", "utf-32"):
            return f"{found}-{'le' if self.content.startswith(codecs.BOM_LE) else 'be'}"
        return found

    @cached_property
    def text(self) -> str:
        if self.name.lower().endswith((".json", ".jsonl")):
            raise InputError(f"{self.name} is JSON, and a patch is for a text file; export the edits as JSON")
        if self.placed is None and not self.known_encoding:
            decode(self.content, self.name)  # for its errors
        return self.content.decode(self.encoding)

    @cached_property
    def body(self) -> str:
        """The text without its byte-order mark, and with `\\n` for a lone `\\r` if every line ends so."""
        body = self.text if self.placed is not None else self.text.lstrip("\ufeff")
        return body if "\n" in body or self.placed is not None else body.replace("\r", "\n")

    @cached_property
    def blocks(self) -> Blocks:
        if self.placed is not None:
            return self.placed
        text, pieces = self._pieces
        return [
            (
                Segment(f"w{n}", text[p.start : p.end], text[p.end : p.tail].strip(), heading=p.heading),
                Placement(f"w{n}", 0, p.start, p.end, p.tail),
            )
            for n, p in enumerate(pieces)
            if not _ONLY_IMPORTS.fullmatch(text, p.start, p.tail)
        ]

    @cached_property
    def titles(self) -> set[str]:
        """Those of empty sections too."""
        return {match[1] or match[2] or "" for match in _TITLE.finditer(self.body)}

    def rewritten(self, slots: Slots) -> Document:
        """The file with other segments in its blocks' places. It is refused unless it reads back as those."""
        before = Memory("", "", tuple(segment for segment, _ in self.blocks))
        after = {segment.id: segment for slot in slots.values() for segment in slot}
        spans = [span for _, span in self.blocks]
        body, placed = splice(self.body, spans, before, replace(before, segments=tuple(after.values())), slots)
        if self.placed is not None:
            return replace(self, content=body.encode(), placed=[(after[span.segment], span) for span in placed])
        mark = self.text[: len(self.text) - len(self.body)]
        new = self.with_text(mark + (body.replace("\n", "\r") if "\n" not in self.text and "\r" in self.text else body))
        unchanged = {segment.id for segment in before.segments if after.get(segment.id) == segment}
        if span := next(iter(new._misread(placed, unchanged)), None):
            raise InputError(
                "the edited file would not read back as the memory that was verified: "
                f"{body[span.start : span.tail]!r} would not be a block of its own. Write the edit like its neighbours."
            )
        return new

    def with_text(self, text: str) -> Document:
        """A guessed encoding may be the wrong one, so only lines of ASCII are written in it."""
        if is_guess(self.encoding):
            written = "".join(set(text.splitlines()) - set(self.text.splitlines()))
            if not written.isascii() or self.text.encode(self.encoding, "replace") != self.content:
                raise InputError(
                    f"{self.name} is not UTF-8, and {self.encoding} is only a guess at its encoding, so this edit "
                    "could garble it. Save it as UTF-8"
                )
        return replace(self, content=text.encode(self.encoding), known_encoding=self.encoding)

    def with_changes(self, base: Document, wanted: Document) -> Document:
        """This file with the changes from `base` to `wanted`. Lines in a guessed encoding move as their very bytes."""
        was_guessed = is_guess(base.encoding) or is_guess(wanted.encoding)
        if was_guessed and (is_guess(self.encoding) or self.content.isascii()):
            old, new, now = (version.content.decode("latin-1") for version in (base, wanted, self))
            return replace(self, content=merged(old, new, now, self.name).encode("latin-1"), known_encoding="")
        return self.with_text(merged(base.text, wanted.text, self.text, self.name))

    @cached_property
    def _pieces(self) -> tuple[str, list[Piece]]:
        """Cut as `analyze` cuts it, with places in `body`. Hidden comments become spaces, so that those still hold."""
        parts, at = [], 0
        for start, end in html_comments(self.body):
            if " ".join(self.body[start:end].split()) not in self.visible:
                parts += [self.body[at:start], re.sub(r"\S", " ", self.body[start:end])]
                at = end
        text = "".join(parts) + self.body[at:]
        dropped = [match.start() - n for n, match in enumerate(re.finditer("\r\n", text))]

        def place(at: int) -> int:
            return at + bisect_left(dropped, at)

        pieces = cut(text.replace("\r\n", "\n").replace("\r", "\n"))
        return text, [replace(p, start=place(p.start), end=place(p.end), tail=place(p.tail)) for p in pieces]

    def _misread(self, placed: Iterable[Placement], unchanged: set[str]) -> Iterable[Placement]:
        """A new text may be several blocks, and a long item that got shorter takes in its sub-items."""
        text, pieces = self._pieces
        starts = [piece.start for piece in pieces]

        def holder(at: int) -> Piece | None:
            n = bisect_right(starts, at) - 1
            return pieces[n] if n >= 0 and at < pieces[n].tail else None

        for span in placed:
            first, last = holder(span.start), holder(span.tail - 1)
            nested = _NESTED_ITEM.match(text, max(0, text.rfind("\n", 0, span.start)))
            if (
                (first and first.start < span.start and not nested)
                or (last and span.tail < last.tail and not _NESTED_ITEM.match(text, span.tail))
                or (span.segment in unchanged and not (first and last))
            ):
                yield span
