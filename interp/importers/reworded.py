"""Find the rules that a prompt has in an earlier wording than their file has now."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Indel

from agmr.interp.importers.memories import cut
from agmr.interp.records import Message, Placement, Segment

# The share of words that two wordings have in common: anywhere among a file's rules, and between the same neighbours.
_ALIKE, _ALIKE_IN_PLACE = 0.6, 0.2
_WORD = re.compile(r"[^\W\u2e80-\ud7af]+|\w")  # a character, in scripts that have no spaces
_MOST_PAIRS = 1_000_000


def find_reworded(
    messages: Sequence[Message], segments: Sequence[Segment], placed: Sequence[Placement], taken: Sequence[Placement]
) -> list[Placement]:
    """The places of a file's `segments` that are not `placed`, in blocks that no rule has `taken`.

    They are in the message that holds most of the others. With no others, most of the file must be found in one.
    """
    if placed:
        holder = Counter(p.message for p in placed).most_common(1)[0][0]
        return list(_in_message(messages, holder, segments, placed, taken))
    opening = next((n for n, message in enumerate(messages) if message.role == "assistant"), len(messages))
    found = max((list(_in_message(messages, n, segments, (), taken)) for n in range(opening)), key=len, default=[])
    return found if 2 * len(found) > len(segments) else []


def _in_message(
    messages: Sequence[Message],
    n: int,
    segments: Sequence[Segment],
    placed: Sequence[Placement],
    taken: Sequence[Placement],
) -> Iterator[Placement]:
    text, known = messages[n].content, {p.segment for p in placed}
    blocks = cut(text)
    if (lost := len(segments) - len(known)) * len(blocks) > _MOST_PAIRS:
        return
    ends = [block.tail for block in blocks]
    held = {
        at for p in taken if p.message == n for at in range(bisect_right(ends, p.start), bisect_left(ends, p.tail) + 1)
    }
    at_of = {p.segment: bisect_right(ends, p.start) for p in placed if p.message == n}
    words = [_words(text[block.start : block.end]) for block in blocks]
    near = range(min(at_of.values()) - lost, max(at_of.values()) + lost + 1) if at_of else range(len(blocks))
    free, pairs, before = [at for at in range(len(blocks)) if at in near and at not in held], [], -1
    for row, segment in enumerate(segments):
        before = at_of.get(segment.id, before)
        if segment.id not in known:
            after = next((at_of[s.id] for s in segments[row:] if s.id in at_of), len(blocks))
            own = _words(segment.text)
            for at in free:
                least = _ALIKE_IN_PLACE if at_of and before < at < after else _ALIKE
                if (alike := Indel.normalized_similarity(own, words[at])) >= least:
                    pairs.append((-alike, row, at))
    for _, row, at in sorted(pairs):
        if segments[row].id not in known and at not in held:
            known.add(segments[row].id)
            held.add(at)
            yield Placement(segments[row].id, n, blocks[at].start, blocks[at].end, blocks[at].tail, reworded=True)


def _words(text: str) -> list[str]:
    return sorted(_WORD.findall(text.casefold()))
