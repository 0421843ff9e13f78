"""Elide the middle of a long message. Sizes are estimated with no tokenizer, so every model gets the same text."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from agmr.interp.context.rough import TOKEN, size
from agmr.interp.context.turns import action_span
from agmr.interp.records import Message, Placement

ELLIPSIS = " […] "
_LEAST = 16  # tokens for a part of a message, however many parts it has


def clip(text: str, tokens: int) -> str:
    """About that many tokens: the start, and the end, where a command's error is."""
    tokens = max(tokens, _LEAST)
    slack = tokens + size(ELLIPSIS)
    ends = [found.end() for found in islice(TOKEN.finditer(text), slack + 1)]
    if len(ends) <= slack:
        return text
    tail = tokens // 3
    head = ends[tokens - tail - 1]
    last = TOKEN.findall(text, max(head, len(text) - 16 * tail))[-tail:]
    return text[:head] + ELLIPSIS + "".join(last)


def clip_message(message: Message, tokens: int) -> Message:
    """A turn's action gets the tokens, and what leads up to it a quarter as many. A tool call stays valid JSON."""
    if message.role != "assistant":
        return replace(message, content=clip(message.content, tokens))
    if message.tool_calls:
        each = tokens // len(message.tool_calls)
        calls = tuple(replace(call, arguments=_clip_arguments(call.arguments, each)) for call in message.tool_calls)
        return replace(message, content=clip(message.content, tokens // 4), tool_calls=calls)
    text, (start, end) = message.content, action_span(message.content)
    return replace(message, content=clip(text[:start], tokens // 4) + clip(text[start:end], tokens) + text[end:])


def clip_around(message: Message, placements: Sequence[Placement], tokens: int) -> tuple[Message, list[Placement]]:
    """A message that holds memory, with only the text between its segments clipped, and the segments' new places."""
    text, parts, moved, at, shift = message.content, [], [], 0, 0
    for p in sorted(placements, key=lambda p: p.start):
        gap = text[at : p.start]
        parts += [clipped := clip(gap, tokens), text[max(at, p.start) : p.tail]]
        shift, at = shift + len(clipped) - len(gap), max(at, p.tail)
        moved.append(replace(p, start=p.start + shift, end=p.end + shift, tail=p.tail + shift))
    return replace(message, content="".join([*parts, clip(text[at:], tokens)])), moved


def _clip_arguments(arguments: str, tokens: int) -> str:
    if clip(arguments, tokens) == arguments:
        return arguments
    try:
        named = json.loads(arguments)
    except ValueError:
        named = None
    if not isinstance(named, dict):
        return json.dumps(clip(arguments, tokens), ensure_ascii=False)
    texts = {name: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for name, v in named.items()}
    # From the shortest up, so that what a short value does not need goes to the long ones.
    for done, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        if (clipped := clip(texts[name], tokens // (len(texts) - done))) != texts[name]:
            named[name] = clipped
        tokens -= size(clipped)
    return json.dumps(named, ensure_ascii=False)
