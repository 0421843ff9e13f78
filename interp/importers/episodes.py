"""A log and its memory as an Episode: which text is the memory, where it stands, and what each step did."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

from agmr.interp.context.prompt import action_text
from agmr.interp.errors import InputError
from agmr.interp.importers.markdown import Piece
from agmr.interp.importers.memories import cut, to_segments
from agmr.interp.importers.messages import Log
from agmr.interp.records import Episode, Memory, Message, Placement, Segment, Step, Task

_ERROR = re.compile(
    r"\s*(Observation(?: \d+)?:\s*)?(error\b|traceback \(most|exit code:? [1-9]|<returncode>-?[1-9]"
    r'|<tool_use_error>|\{\s*"error"\s*:\s*["{t]|nothing happens)',
    re.IGNORECASE,
)


@dataclass(frozen=True)
class MemoryFile:
    name: str
    text: str


@dataclass(frozen=True)
class MemoryChoice:
    """The memory is a file, some messages by number, the results of some tools, or else the system prompt."""

    file: MemoryFile | None = None
    insert: bool = False
    messages: Sequence[int] = ()
    tools: Sequence[str] = ()


def to_episode(log: Log, origin: str, choice: MemoryChoice) -> Episode:
    segments: list[Segment] = []
    placements: list[Placement] = []
    notes = list(log.notes)
    if choice.file is not None:
        pieces = cut(choice.file.text)
        segments = to_segments(choice.file.text, pieces, choice.file.name)
        if not segments:
            raise InputError(f"{choice.file.name} has no text to measure")
        placements = list(find_segments(log.messages, segments))
        if not placements and choice.insert:
            log, placements = _inserted(log, choice.file.text, segments, pieces)
            notes.append(f"{choice.file.name} was not in the prompt, and was inserted into the system prompt")
        elif not placements:
            notes.append(f"{choice.file.name} is absent from the prompt; --insert-memory puts it there")
        elif missing := len(segments) - len(placements):
            notes.append(f"{missing} of the {len(segments)} segments of {choice.file.name} are absent from the prompt")
    for index in _memory_messages(log, choice):
        message = log.messages[index]
        pieces = cut(message.content)
        own = to_segments(
            message.content,
            pieces,
            "system" if message.role == "system" and not index else f"message {index}",
            segments,
        )
        placements += [Placement(s.id, index, p.start, p.end, p.tail) for s, p in zip(own, pieces, strict=True)]
        segments += own
    asked = next((message.content for message in log.messages if message.role == "user"), "")
    return Episode(
        task=Task(log.name, asked),
        memory=Memory(choice.file.name if choice.file else "prompt", "", tuple(segments)),
        messages=log.messages,
        placements=tuple(placements),
        steps=tuple(_steps(log)),
        reward=log.reward,
        origin=origin,
        agent=log.agent,
        tools=log.tools,
        notes=tuple(notes),
        memory_file=choice.file.name if choice.file else "",
    )


def _memory_messages(log: Log, choice: MemoryChoice) -> list[int]:
    for index in choice.messages:
        if not 0 <= index < len(log.messages):
            raise InputError(f"{log.name} has no message {index}: its messages are 0 to {len(log.messages) - 1}")
    default = choice.file is None and not choice.messages and not choice.tools
    return [
        index
        for index, m in enumerate(log.messages)
        if index in choice.messages or (m.role == "tool" and m.name in choice.tools) or (default and m.role == "system")
    ]


def find_segments(messages: Sequence[Message], segments: Sequence[Segment]) -> Iterator[Placement]:
    """A file comes from outside the log, so this is a search: in order, and blind to how whitespace was saved.

    It starts from the message that holds most of the file, so that a short rule quoted elsewhere is not taken.
    """
    patterns = [(_loose(s.text), _loose(f"{s.text} {s.observation}")) for s in segments]
    candidates = [index for index, message in enumerate(messages) if message.role != "assistant"]
    held = {
        i: sum(len(s.text) for s, (p, _) in zip(segments, patterns, strict=True) if p.search(messages[i].content))
        for i in candidates
    }
    if not any(held.values()):
        return
    index = max(held, key=held.__getitem__)
    content, at, taken = messages[index].content, 0, list[range]()
    for segment, (scored, whole) in zip(segments, patterns, strict=True):
        matches = (m for start in (at, 0) for m in scored.finditer(content, start))
        match = next((m for m in matches if not any(m.start() < r.stop and r.start < m.end() for r in taken)), None)
        if match:
            at = (whole.match(content, match.start()) or match).end()
            taken.append(range(match.start(), at))
            yield Placement(segment.id, index, match.start(), match.end(), at)


def _loose(text: str) -> re.Pattern[str]:
    """Accents may be saved composed or apart."""
    forms = ({word, normalize("NFC", word), normalize("NFD", word)} for word in text.split())
    return re.compile(r"\s+".join(f"(?:{'|'.join(map(re.escape, sorted(own)))})" for own in forms))


def _inserted(log: Log, text: str, segments: Sequence[Segment], pieces: Sequence[Piece]) -> tuple[Log, list[Placement]]:
    if log.messages and log.messages[0].role == "system":
        before, rest, errors = f"{log.messages[0].content}\n\n", log.messages[1:], log.errors
    else:
        before, rest, errors = "", log.messages, frozenset(index + 1 for index in log.errors)
    shift = len(before)
    placements = [
        Placement(s.id, 0, shift + p.start, shift + p.end, shift + p.tail)
        for s, p in zip(segments, pieces, strict=True)
    ]
    return replace(log, messages=(Message("system", before + text), *rest), errors=errors), placements


def _steps(log: Log) -> Iterator[Step]:
    turns = [index for index, message in enumerate(log.messages) if message.role == "assistant"]
    for index, following in zip(turns, [*turns[1:], len(log.messages)], strict=False):
        replies = range(index + 1, following)
        failed = any(n in log.errors or _ERROR.match(log.messages[n].content) for n in replies)
        yield Step(index, action_text(log.messages[index]), "\n".join(log.messages[n].content for n in replies), failed)
