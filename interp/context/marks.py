"""Where the places in a message land in the chat template's text, and in its tokens.

They are found by construction: numbered marks go through the template with the text, and are then taken out. Where
the template edits text, a mark can change what it does, and a diff then carries the marks over to the unmarked text.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate, groupby, pairwise
from operator import itemgetter

import numpy as np
from rapidfuzz.distance import Indel, Postfix, Prefix

from agmr.interp.errors import InputError
from agmr.interp.protocols import Tokenizer
from agmr.interp.records import Message

Point = tuple[int, int]  # a message, and a character in it
Encoded = tuple[Sequence[int], Sequence[tuple[int, int]]]  # ids, and the characters of each
TASK_END = (-1, -1)
# A Unicode noncharacter. A tokenizer's `render` puts it inside each control token that a message holds, which then
# stays text.
ESCAPE = "\ufdd0"
_WORD = re.compile(r"\w+|\W")
_PRIVATE_USE = range(0xF0000, 0xFFFFE)


class Tokens:
    """A text's token ids, and the tokens that cover any of its characters."""

    def __init__(self, tokenizer: Tokenizer, text: str, encoded: Encoded | None = None) -> None:
        ids, offsets = encoded or tokenizer.encode_with_offsets(text)
        starts, ends = (np.fromiter(map(itemgetter(side), offsets), np.int64) for side in (0, 1))
        self.text, self.ids = text, tuple(ids)
        self._starts = np.maximum.accumulate(starts).tolist()
        # Some tokenizers give whitespace a zero-width offset; it then counts with the character after it.
        self._ends = np.maximum.accumulate(np.maximum(ends, starts + 1)).tolist()

    def covering(self, start: int, end: int, floor: int = 0) -> range:
        first = max(floor, bisect_right(self._ends, start))
        return range(first, max(first, bisect_left(self._starts, end)) if start < end else first)


def render_marked(
    tokenizer: Tokenizer, messages: Sequence[Message], points: Collection[Point], tools: str, open_turn: bool = False
) -> tuple[str, dict[Point, int]]:
    """The template's text, and where in it each point lands. `TASK_END` is the end of the last opening message."""
    text = tokenizer.render(messages, tools=tools, open_turn=open_turn)
    task = next((i for i, m in enumerate(messages) if m.role == "assistant"), len(messages)) - 1
    task_end = (task, len(messages[task].content.rstrip())) if task >= 0 and messages[task].content.strip() else None
    ordered = sorted({*points, task_end} if task_end else points)
    mark, marked = _unused_character(text), list(messages)
    for index, in_message in groupby(enumerate(ordered), key=lambda numbered: numbered[1][0]):
        numbers, places = zip(*((number, at) for number, (_, at) in in_message), strict=True)
        first, *rest = (messages[index].content[a:b] for a, b in pairwise([0, *places, None]))
        content = first + "".join(f"{mark}{number}{mark}{part}" for number, part in zip(numbers, rest, strict=True))
        marked[index] = replace(messages[index], content=content)
    pieces = re.split(rf"{mark}(\d+){mark}", tokenizer.render(marked, tools=tools, open_turn=open_turn))
    offsets = accumulate(map(len, pieces[::2]))
    marks = {ordered[int(number)]: offset for number, offset in zip(pieces[1::2], offsets, strict=False)}
    if any(point not in marks for point in points):
        raise InputError("this model's chat template rewrites or drops the memory or an action, so it cannot be traced")
    if (unmarked := "".join(pieces[::2])) != text:
        marks = carried(marks, unmarked, text)
    marks[TASK_END] = marks.get(task_end, 0) if task_end else 0
    return text, marks


def call_span(tokenizer: Tokenizer, messages: Sequence[Message], tools: str, text: str) -> tuple[int, int]:
    """Templates write tool calls in their own ways, so the span is what differs from the last turn without them."""
    turn = messages[-1]
    bare = replace(turn, content=turn.content + _unused_character(text), tool_calls=())
    without = tokenizer.render([*messages[:-1], bare], tools=tools)
    start = Prefix.similarity(text, without)
    end = len(text) - Postfix.similarity(text[start:], without)
    return end - len(text[start:end].lstrip()), end


def thought_closed(text: str) -> str:
    """An open turn, with an end put to the `<think>` block that the template began, if it began one."""
    return f"{text.rstrip()}\n\n</think>\n\n" if text.rstrip().endswith("<think>") else text


def carried(marks: Mapping[Point, int], old: str, new: str) -> dict[Point, int]:
    """Offsets in `old` as offsets in `new`. One inside text that was removed goes to the place of the removal."""
    blocks, moved = _shared_blocks(old, new), {}
    for point, offset in marks.items():
        start, target, size = blocks[bisect_right(blocks, offset, key=itemgetter(0)) - 1]
        moved[point] = target + min(offset - start, size)
    return moved


def _shared_blocks(a: str, b: str) -> list[tuple[int, int, int]]:
    """Each stretch that two texts share: its start in each, and its length. Words go first, and then what is left."""
    words = [_WORD.findall(text) for text in (a, b)]
    in_a, in_b = ([0, *accumulate(map(len, side))] for side in words)
    blocks = [(0, 0, 0)]
    for same in Indel.opcodes(words[0], words[1]).as_matching_blocks():
        i, j = (start + blocks[-1][2] for start in blocks[-1][:2])
        between = SequenceMatcher(None, a[i : in_a[same.a]], b[j : in_b[same.b]]).get_matching_blocks()
        blocks += [(i + x, j + y, size) for x, y, size in between if size]
        blocks.append((in_a[same.a], in_b[same.b], in_a[same.a + same.size] - in_a[same.a]))
    return blocks


def _unused_character(text: str) -> str:
    return next(chr(code) for code in _PRIVATE_USE if chr(code) not in text)
