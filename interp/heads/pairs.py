"""A user's supervision set for the head score: (prompt, key context) pairs, as lines of JSONL or as Python objects."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.heads.supervision import Example
from agmr.interp.importers.messages import read_messages
from agmr.interp.importers.text import json_values
from agmr.interp.importers.values import lowered
from agmr.interp.records import Episode, Memory, Message, Placement, Segment, Step, Task

Pair = Mapping[str, Any] | Sequence[Any]


def read_pairs(text: str, name: str, need_action: bool = True, whole: bool = False) -> list[Example]:
    """Each pair has `prompt` (text) or `messages`, the `key` that stands once in it, and the right `action`.

    A key that stands more often needs `at`: the numbers of its message and of its first character, both from 0.
    With `whole`, the other lines of the key's message are segments too.
    """
    examples = [
        _example(pair, f"{name}, line {line}", need_action, whole)
        for line, value in json_values(text, name)
        for pair in (value if isinstance(value, list) else [value])
    ]
    if not examples:
        raise InputError(f"{name} holds no pairs")
    return examples


def given_pairs(pairs: Iterable[Pair], need_action: bool = True, whole: bool = False) -> list[Example]:
    """Each is a dict like a line of the file, or a tuple of its prompt, key and action."""
    examples = []
    for number, pair in enumerate(pairs):
        named = dict(zip(("prompt", "key", "action"), pair, strict=False)) if isinstance(pair, tuple | list) else pair
        examples.append(_example(named, f"pair {number}", need_action, whole))
    if not examples:
        raise InputError("the supervision holds no pairs")
    return examples


def write_pair(episode: Episode, step: int, segment: str) -> str:
    """A line for one step of a rollout, whose key is that segment."""
    turn, place = episode.step(step).message, next(p for p in episode.placements if p.segment == segment)
    pair = {
        "messages": [{"role": message.role, "content": message.content} for message in episode.messages[:turn]],
        "key": episode.messages[place.message].content[place.start : place.end],
        "at": [place.message, place.start],
        "action": episode.messages[turn].content,
    }
    return json.dumps(pair, ensure_ascii=False) + "\n"


def _example(value: Any, where: str, need_action: bool, whole: bool) -> Example:
    pair = lowered(value) if isinstance(value, dict) else {}
    prompt, key, action = pair.get("messages", pair.get("prompt")), pair.get("key"), pair.get("action") or ""
    if not isinstance(prompt, str | list) or not isinstance(key, str) or not key.strip() or not isinstance(action, str):
        raise InputError(f'{where}: expected {{"prompt": text, "key": text in the prompt, "action": text}}')
    if need_action and not action.strip():
        raise InputError(f'{where}: this score needs an "action"; add one, or use --method paper --query last')
    messages = (Message("user", prompt),) if isinstance(prompt, str) else read_messages(prompt, "", where).messages
    key = key.strip()
    places = [[n, found.start()] for n, m in enumerate(messages) for found in re.finditer(re.escape(key), m.content)]
    if len(places) > 1 and "at" in pair:
        if pair["at"] not in places:
            raise InputError(f'{where}: the key does not stand "at" {pair["at"]}, but at {places}')
        places = [places[places.index(pair["at"])]]
    if len(places) != 1:
        raise InputError(f"{where}: the key stands {len(places)} times in the prompt, and must stand exactly once")
    ((index, start),) = places
    text, end = messages[index].content, start + len(key)
    spans = {"key": (start, end)}
    if whole:
        lines = (match.span() for match in re.finditer(r"\S(.*\S)?", text))
        spans |= {f"line{n}": span for n, span in enumerate(lines) if span[1] <= start or end <= span[0]}
    memory = Memory("pair", "", tuple(Segment(id_, text[a:b]) for id_, (a, b) in spans.items()))
    placements = tuple(Placement(id_, index, a, b, b) for id_, (a, b) in spans.items())
    turns, step = (*messages, Message("assistant", action)), Step(len(messages), action)
    return Example(Episode(Task(where, ""), memory, turns, placements, (step,)), ("key",))
