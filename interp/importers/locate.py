"""Find the segments of a file in messages. A file comes from outside the log, so this is a search.

A segment is found as a whole block, however its whitespace and accents were saved, and never inside a longer rule, a
heading or front matter. A tool that read the file may have numbered its lines, or returned it inside JSON.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from unicodedata import normalize

from agmr.interp.importers.markdown import Piece, front_matter_end
from agmr.interp.importers.memories import cut
from agmr.interp.records import Message, Placement, Segment

# A tag is a word of its own, since a prompt may have one right beside a rule: <rules>Be brief.</rules>
_TAG = r"</?[A-Za-z][\w-]*+(?: [\w-]+=\"[^\"\n]*+\")*+>"
_WORD = re.compile(rf"{_TAG}|[^\s<]+|<")
_BLOCK_START = re.compile(rf"^[ \t]*+(?=\S)|(?:^[ \t]*+|(?<=>))(?!</){_TAG}[ \t]*+", re.MULTILINE)
_BLOCK_END = re.compile(r"[^\S\n]*(?:\n|\Z|</)")
_NEXT_LINE = re.compile(r"[^\S\n]*\n([ \t]*)(\S+)")
_LIST_ITEM = re.compile(r"(?:[-*+]|\d+[.)])\s")
# `cat -n`, `grep -n`, and the file viewers of Claude Code, Codex, OpenHands, SWE-agent, Cursor and Cline.
_LINE_NUMBER = re.compile(r"^(?:[ \t]*+L?\d++(?:[→\t]|(?::| ?\|) ?|$)|[\w./-]+\.\w+:\d+:)", re.MULTILINE)
_JSON_SYNTAX = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+|"')


def find_files(messages: Sequence[Message], files: Sequence[Sequence[Segment]]) -> list[list[Placement]]:
    """Each file is taken from the message that holds most of it, so that a short rule quoted elsewhere is not taken.

    The rest may come from further tool results, where the agent read the file in parts.
    """
    words = _Trie()
    ends = [[words.add(segment.text) for segment in segments] for segments in files]
    owners = defaultdict(list)
    for number, segments in enumerate(files):
        for segment, end in zip(segments, ends[number], strict=True):
            owners[end].append((number, len(segment.text)))
    held: list[dict[int, int]] = [defaultdict(int) for _ in files]
    texts = {}
    for index, message in enumerate(messages):
        if message.role != "assistant":
            texts[index] = max((_Text(view, words) for view in _views(message.content)), key=lambda t: len(t.found))
            for number, size in (owner for end in texts[index].found for owner in owners[end]):
                held[number][index] += size
    shares = [max(held[n].values(), default=0) / max(1, sum(len(s.text) for s in files[n])) for n in range(len(files))]
    placed: list[list[Placement]] = [[] for _ in files]
    for number in sorted(range(len(files)), key=lambda n: -shares[n]):  # two files may have a rule in common
        wanted: dict[_Trie, list[int]] = defaultdict(list)
        for row, end in enumerate(ends[number]):
            wanted[end].append(row)
        found: dict[int, Placement] = {}
        for index in sorted(held[number], key=lambda index: -held[number][index]):
            text, at = texts[index], 0
            candidates = wanted.keys() & text.found.keys()
            rows = sorted(row for end in candidates for row in wanted[end] if row not in found)
            if found and (messages[index].role != "tool" or len(rows) < 2):
                continue
            for row in rows:
                segment = files[number][row]
                if span := text.take(ends[number][row], segment.observation, at):
                    found[row], at = Placement(segment.id, index, *text.view.original(*span)), span[2]
        placed[number] = [found[row] for row in sorted(found)]
    return placed


def find_whole(messages: Sequence[Message], text: str, pieces: Sequence[Piece]) -> Iterator[tuple[int, int, int, int]]:
    """Each piece's message, start, end and tail, if a prompt has all of a file but has put it on other lines."""
    if len(pieces) < 2:
        return
    start, stop = pieces[0].start, pieces[-1].tail
    wanted = "".join(text[start:stop].split())
    for index, message in enumerate(messages):
        if message.role != "assistant" and (at := "".join(message.content.split()).find(wanted)) >= 0:
            theirs = [match.start() for match in re.finditer(r"\S", message.content)][at : at + len(wanted)]
            if re.compile(r"[^\S\n]*\w").match(message.content, theirs[-1] + 1) and text[stop - 1].isalnum():
                continue  # the last rule goes on
            ours = [start + match.start() for match in re.finditer(r"\S", text[start:stop])]
            for p in pieces:
                end, tail = (theirs[bisect_left(ours, place) - 1] + 1 for place in (p.end, p.tail))
                yield index, theirs[bisect_left(ours, p.start)], end, tail
            return


@dataclass(eq=False, slots=True)
class _Trie:
    """Segments by their words, so that one pass over a message looks for all of them."""

    after: dict[str, _Trie] = field(default_factory=dict)
    is_end: bool = False

    def add(self, text: str) -> _Trie:
        node = self
        for word in _WORD.findall(normalize("NFC", text)):
            node = node.after.get(word) or node.after.setdefault(word, _Trie())
        node.is_end = True
        return node

    def matches(self, text: str, start: int) -> Iterator[tuple[_Trie, int]]:
        node = self
        for word in _WORD.finditer(text, start):
            if (following := node.after.get(normalize("NFC", word[0]))) is None:
                return
            node = following
            if node.is_end:
                yield node, word.end()


@dataclass(frozen=True)
class _View:
    """A text with its decoration replaced. From each of `ours` on, it runs as its source does from one of `theirs`."""

    text: str
    source: _View | None = None
    ours: Sequence[int] = ()
    theirs: Sequence[int] = ()

    def sub(self, pattern: re.Pattern[str], plain: Callable[[str], str]) -> _View:
        parts, ours, theirs = [], [0], [0]
        for match in pattern.finditer(self.text):
            parts.append(self.text[theirs[-1] : match.start()] + plain(match[0]))
            ours.append(ours[-1] + len(parts[-1]))
            theirs.append(match.end())
        return _View("".join(parts) + self.text[theirs[-1] :], self, ours, theirs)

    def original(self, *places: int) -> tuple[int, ...]:
        if self.source is None:
            return places
        runs = [bisect_right(self.ours, place) - 1 for place in places]
        return self.source.original(*(self.theirs[n] + at - self.ours[n] for n, at in zip(runs, places, strict=True)))


def _views(content: str) -> Iterator[_View]:
    yield (view := _View(content))
    if content.startswith(("{", "[")) and "\\n" in content:
        yield (view := view.sub(_JSON_SYNTAX, lambda found: "\n" if found == '"' else json.loads(f'"{found}"')))
    if _LINE_NUMBER.search(view.text):
        yield view.sub(_LINE_NUMBER, lambda _: "")


class _Text:
    """The places in a view where a segment's words fill whole lines, by the segment's end in the trie."""

    def __init__(self, view: _View, words: _Trie) -> None:
        self.view, self.found = view, defaultdict[_Trie, list[tuple[int, int]]](list)
        text, reach = view.text, front_matter_end(view.text)
        starts = {at for match in _BLOCK_START.finditer(text) for at in (match.end(), _first_word(match))}
        for start in sorted(starts):
            ends = [(node, end) for node, end in words.matches(text, start) if _BLOCK_END.match(text, end)]
            if ends and start >= reach:  # what lies inside a longer segment belongs to that one
                node, reach = ends[-1]
                self.found[node].append((start, reach))
        self._free: dict[_Trie, list[tuple[int, int]]] = {}

    def take(self, node: _Trie, observation: str, after: int) -> tuple[int, int, int] | None:
        """The first free place from `after` on, or else the first of all, with the end of the observation."""
        if node not in self._free:
            self._free[node] = [span for span in self.found[node] if observation or self._is_whole(*span)]
        if not (free := self._free[node]):
            return None
        start, end = free.pop(bisect_left(free, (after, 0)) % len(free))
        (seen := _Trie()).add(observation)
        return start, end, next((tail for _, tail in seen.matches(self.view.text, end)), end)

    @cached_property
    def _blocks(self) -> list[Piece]:
        return cut(self.view.text)

    def _is_whole(self, start: int, end: int) -> bool:
        """A prompt's own lines may touch a rule. Only indentation or a small letter shows that a line continues one."""
        text, n = self.view.text, bisect_right(self._blocks, start, key=lambda block: block.start) - 1
        following = _NEXT_LINE.match(text, end)
        if n < 0 or self._blocks[n].tail <= start:  # in no block, so in a heading; but a line of dashes only separates
            return following is not None and following[2].startswith("---")
        block = self._blocks[n]
        if block.start < start and _LIST_ITEM.match(text, block.start):
            return self._indent(start) <= self._indent(block.start) and not self._goes_on(following, start)
        return block.tail <= end or not self._goes_on(following, start)

    def _goes_on(self, line: re.Match[str] | None, start: int) -> bool:
        return line is not None and (len(line[1]) > self._indent(start) or line[2][0].islower())

    def _indent(self, at: int) -> int:
        return at - self.view.text.rfind("\n", 0, at) - 1


def _first_word(match: re.Match[str]) -> int:
    return match.end() - len(match[0].lstrip())
