"""Cut Markdown by its structure: one segment for each paragraph, list item, table or quotation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# A list item longer than this, in characters, is cut at its sub-items, since each is then a rule of its own.
_LONG_ITEM = 600
_FRONT_MATTER = re.compile(r"---[ \t]*\r?\n.*?\n---[ \t]*\r?\n", re.DOTALL)
_LISTS = ("bullet_list", "ordered_list")


@dataclass(frozen=True)
class Piece:
    """A segment's place in a text: `start:end` is scored, and `end:tail` is its observation."""

    start: int
    end: int
    tail: int
    heading: str = ""
    id: str = ""


def trimmed(text: str, start: int, end: int, heading: str = "", id_: str = "") -> Piece:
    body = text[start:end]
    end = start + len(body.rstrip())
    return Piece(min(end, start + len(body) - len(body.lstrip())), end, end, heading, id_)


def markdown_pieces(text: str) -> list[Piece]:
    """Headings name the segments under them, and are not scored. Code joins the paragraph that introduces it."""
    skipped = match.end() if (match := _FRONT_MATTER.match(text)) else 0
    starts = [skipped, *(skipped + m.end() for m in re.finditer(r"\r\n?|\n", text[skipped:])), len(text)]
    # HTML stays off: prompts use tags such as <rules> around Markdown, which would make it all one block.
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("reference")
    nodes = SyntaxTreeNode(parser.parse(text[skipped:].replace("\xa0", " "))).children
    pieces: list[Piece] = []
    headings: dict[str, str] = {}
    previous = ""
    for node in nodes:
        if node.type == "heading":
            headings = {tag: title for tag, title in headings.items() if tag < node.tag} | {
                node.tag: node.children[0].content
            }
        elif node.type != "hr":
            for first, last in _lines(node, starts):
                piece = trimmed(text, starts[first], starts[last], " > ".join(headings.values()))
                if node.type == "fence" and previous == "paragraph" and pieces:
                    pieces[-1] = replace(pieces[-1], end=piece.end, tail=piece.end)
                elif piece.start < piece.end:
                    pieces.append(piece)
        previous = node.type
    return pieces


def heading_lines(heading: str, previous: str) -> list[str]:
    """The Markdown that leads from under one piece's heading to under the next one's."""
    titles, above = (own.split(" > ") if own else [] for own in (heading, previous))
    return [f"{'#' * n} {' '.join(title.split())}" for n, title in enumerate(titles, 1) if titles[:n] != above[:n]]


def _lines(node: SyntaxTreeNode, starts: Sequence[int]) -> Iterator[tuple[int, int]]:
    first, last = node.map or (0, 0)
    if node.type in _LISTS:
        for item in node.children:
            yield from _lines(item, starts)
        return
    if node.type == "list_item" and starts[last] - starts[first] > _LONG_ITEM:
        for child in node.children:
            if child.type in _LISTS and child.map:
                yield first, child.map[0]
                yield from _lines(child, starts)
                first = child.map[1]
    yield first, last
