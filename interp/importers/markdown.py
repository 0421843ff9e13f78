"""Cut Markdown by its structure: one segment for each paragraph, list item, table or quotation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from agmr.interp.errors import InputError

# A list item longer than this, in characters, is cut at its sub-items, since each is then a rule of its own.
_LONG_ITEM = 600
# Fields with their indented lines or lists, and comments. No YAML parser takes the `globs: *.ts` of Cursor rules.
_FIELD = r"""["']?[\w.-]+["']?:(?:[ \t\r]*\n(?:[ \t]*- .*\n)*+|[ \t].*\n)(?:[ \t].*\n|[\]}]?\r?\n)*+"""
_FRONT_MATTER = re.compile(rf"---[ \t\r]*\n(?:(?:#.*\n|\r?\n)*+{_FIELD})++(?:#.*\n|\r?\n)*+---[ \t\r]*(?:\n|\Z)")
_CODE_SPAN = re.compile(r"(?<!`)(`++)(?:[^`\n]|(?!\1(?!`))`++)++\1(?!`)")
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_MAX_LIST_DEPTH = 50
_LISTS = ("bullet_list", "ordered_list")


@dataclass(frozen=True)
class Piece:
    """A segment's place in a text: `start:end` is scored, and `end:tail` is its observation."""

    start: int
    end: int
    tail: int
    heading: str = ""
    id: str = ""

    def shifted(self, by: int) -> Self:
        return replace(self, start=self.start + by, end=self.end + by, tail=self.tail + by)


def trimmed(text: str, start: int, end: int, heading: str = "", id_: str = "") -> Piece:
    body = text[start:end]
    end = start + len(body.rstrip())
    return Piece(min(end, start + len(body) - len(body.lstrip())), end, end, heading, id_)


def front_matter_end(text: str) -> int:
    """0 if there is none: rules between two horizontal lines are not front matter."""
    return match.end() if (match := _FRONT_MATTER.match(text)) else 0


def prose(text: str) -> str:
    """The text with its front matter and code overwritten by backticks, so that offsets still hold."""
    lines = re.split(r"(?<=\n)", text)
    spans = [token.map for token in _parse(text) if token.type in ("fence", "code_block") and token.map]
    for first, last in [(0, text.count("\n", 0, front_matter_end(text))), *spans]:
        lines[first:last] = [re.sub(r".", "`", line) for line in lines[first:last]]
    return _CODE_SPAN.sub(lambda match: "`" * len(match[0]), "".join(lines))


def html_comments(text: str) -> list[tuple[int, int]]:
    """Those outside code."""
    return [match.span() for match in _COMMENT.finditer(prose(text))] if "<!--" in text else []


def markdown_pieces(text: str, front_matter: bool = True) -> list[Piece]:
    """Headings name the segments under them, and are not scored. Code joins the paragraph that introduces it."""
    skipped = front_matter_end(text) if front_matter else 0
    above = text.count("\n", 0, skipped)  # these lines are blanked, so that an error has the right line's number
    breaks = (skipped + match.end() for match in re.finditer(r"\r\n?|\n", text[skipped:]))
    starts = [*[skipped] * (above + 1), *breaks, len(text)]
    nodes = SyntaxTreeNode(_parse("\n" * above + text[skipped:].replace("\xa0", " "))).children
    pieces: list[Piece] = []
    headings: dict[str, str] = {}
    previous = ""
    for node in nodes:
        if node.type == "heading":
            headings = {tag: title for tag, title in headings.items() if tag < node.tag}
            headings[node.tag] = node.children[0].content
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
    titles, above = (path.split(" > ") if path else [] for path in (heading, previous))
    return [f"{'#' * n} {' '.join(title.split())}" for n, title in enumerate(titles, 1) if titles[:n] != above[:n]]


@cache
def _parser() -> MarkdownIt:
    # HTML stays off: prompts use tags such as <rules> around Markdown, which would make it all one block.
    options = {"html": False, "maxNesting": 2 * _MAX_LIST_DEPTH + 1}  # a list and its item are two levels
    return MarkdownIt("commonmark", options).enable("table").disable(["reference", "inline"])


def _parse(text: str) -> list[Token]:
    """Past its limit, the parser would take all the rest of the text for one list item."""
    tokens = _parser().parse(text)
    for token in tokens:
        if token.type == "list_item_open" and token.map and token.level >= 2 * _MAX_LIST_DEPTH:
            raise InputError(f"line {token.map[0] + 1}: a list is nested deeper than the limit of {_MAX_LIST_DEPTH}")
    return tokens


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
