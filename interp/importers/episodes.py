"""A log and its memory as an Episode: which text is the memory, where it stands, and what each step did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from agmr.interp.context.prompt import action_text
from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.failures import reports_failure
from agmr.interp.importers.locate import find_files, find_whole
from agmr.interp.importers.markdown import Piece, front_matter_end
from agmr.interp.importers.memories import cut, to_segments
from agmr.interp.importers.reworded import find_reworded
from agmr.interp.importers.rule_files import MemoryFile
from agmr.interp.importers.values import at
from agmr.interp.records import Episode, Memory, Message, Placement, Role, Segment, Step, Task


@dataclass(frozen=True)
class MemoryChoice:
    """The memory is some files, some messages by number, or the results of some tools.

    With none of them it is the rule files that the log marks as such, or else the system prompt.
    """

    files: Sequence[MemoryFile] = ()
    insert: bool = False
    messages: Sequence[int] = ()
    tools: Sequence[str] = ()


@dataclass
class _Rules:
    """A file as this log's agent saw it."""

    name: str
    text: str
    pieces: list[Piece]
    segments: list[Segment]
    placements: list[Placement] = field(default_factory=list)


def to_episode(log: Log, origin: str, choice: MemoryChoice) -> Episode:
    asked = next((message.content for message in log.messages if message.role == "user"), "")
    chosen, before, ids = list(_memory_blocks(log, choice)), len(log.messages), set[str]()
    log, files = _place_files(log, choice, ids)
    segments = [segment for file in files for segment in file.segments]
    placements = [placement for file in files for placement in file.placements]
    for number, start, end in chosen:
        index = number + len(log.messages) - before  # rules may have been put before the first message
        content, source = log.messages[index].content, f"message {number}"
        with at(f"{log.name}, {source}"):
            pieces = [piece.shifted(start) for piece in cut(content[start:end])]
        is_system_prompt = not index and log.messages[index].role == "system"
        found = to_segments(content, pieces, "system" if is_system_prompt else source, ids)
        placements += _placed(found, pieces, index)
        segments += found
    return Episode(
        task=Task(log.name, asked if log.task is None else log.task),
        memory=Memory(choice.files[0].name if choice.files else "prompt", "", tuple(segments)),
        messages=log.messages,
        placements=tuple(placements),
        steps=tuple(_steps(log)),
        reward=log.reward,
        origin=origin,
        agent=log.agent,
        tools=log.tools,
        notes=log.notes,
        memory_file=choice.files[0].name if choice.files else "",
        folder=log.folder,
        started=log.started,
    )


def _memory_blocks(log: Log, choice: MemoryChoice) -> Iterator[tuple[int, int, int]]:
    """The message, start and end of each part of the log that is memory."""
    for index in choice.messages:
        if not 0 <= index < len(log.messages):
            raise InputError(f"{log.name} has no message {index}: its messages are 0 to {len(log.messages) - 1}")
    default, numbers = not (choice.files or choice.messages or choice.tools), set(choice.messages)
    if default and log.rule_blocks:
        yield from log.rule_blocks
        return
    for index, m in enumerate(log.messages):
        by_role = (m.role == "tool" and m.name in choice.tools) or (default and m.role == "system")
        if index in numbers or (by_role and index not in log.repeated):
            yield index, 0, len(m.content)


def _place_files(log: Log, choice: MemoryChoice, ids: set[str]) -> tuple[Log, list[_Rules]]:
    if not choice.files:
        return log, []
    # An agent that loads its rules unrecorded has them from the start, even if a tool reads the file again later.
    prompt = [Message("assistant", "") if log.rules_role and m.role == "tool" else m for m in log.messages]
    files = [rules for file in choice.files if (rules := _as_seen(file, log, prompt, ids)).segments]
    if not files:
        raise InputError(f"{choice.files[0].name} has no text to measure")
    notes, missing = list[str](note for file in choice.files for note in file.notes), []
    for file, placements in zip(files, find_files(prompt, [file.segments for file in files]), strict=True):
        if len(placements) < len(file.segments) and (whole := list(find_whole(prompt, file.text, file.pieces))):
            placements = [Placement(s.id, *place) for s, place in zip(file.segments, whole, strict=True)]
        file.placements = placements
    for file in files:
        if len(file.placements) < len(file.segments) and (file.placements or not choice.insert):
            recorded = not log.rules_role or log.rule_blocks or 2 * len(file.placements) > len(file.segments)
            taken, rows = (
                [p for other in files for p in other.placements],
                {s.id: n for n, s in enumerate(file.segments)},
            )
            found = find_reworded(prompt, file.segments, file.placements, taken) if recorded else []
            file.placements = sorted([*file.placements, *found], key=lambda p: rows[p.segment])
        placements, absent = file.placements, len(file.segments) - len(file.placements)
        if log.rules_role and absent * 2 >= len(file.segments):  # the few that were found are quotations
            notes.append(
                f"this log does not record the agent's rule files, so {file.name} was put where the agent gets them: "
                + ("in the system prompt" if _inserted_role(log) == "system" else "in a user message before the task")
            )
            missing.append(file)
        elif not placements and choice.insert:
            notes.append(f"{file.name} was not in the prompt, and was inserted into the system prompt")
            missing.append(file)
        elif not placements:
            notes.append(f"{file.name} is absent from the prompt; --insert-memory puts it there")
        elif absent:
            notes.append(f"{absent} of the {len(file.segments)} segments of {file.name} are absent from the prompt")
        if file not in missing and (reworded := ", ".join(p.segment for p in placements if p.reworded)):
            notes.append(f"{file.name} has been reworded since this log; C is for the log's wording of {reworded}")
    return (_inserted(log, missing, files) if missing else log).noted(*notes), files


def _as_seen(file: MemoryFile, log: Log, prompt: Sequence[Message], ids: set[str]) -> _Rules:
    """An HTML comment counts if the prompt has it. Where that is not recorded, one that starts its line does not."""
    shown = (message.content for message in prompt if message.role != "assistant" and file.comments)
    held = [" ".join(content.split()) for content in shown if "<!--" in content]

    def hidden(start: int, end: int) -> bool:
        if log.rules_role and file.text[file.text.rfind("\n", 0, start) + 1 : start].strip():
            return False
        opening = " ".join(file.text[start:end].strip().split("\n")[0].split())  # a tool may have numbered the others
        words = max(file.text[start:end].split("\n"), key=len).split()
        return not any(opening in text and " ".join(words) in text for text in held)

    text = file.without_comments(hidden)
    pieces = file.pieces(text)
    return _Rules(file.name, text, pieces, to_segments(text, pieces, file.name, ids))


def _inserted(log: Log, missing: Sequence[_Rules], files: Sequence[_Rules]) -> Log:
    """The missing files go at the end of the system prompt, or into a new first message."""
    has_system = bool(log.messages) and log.messages[0].role == "system"
    parts, moved = ([log.messages[0].content], 0) if has_system else ([], 1)
    for file in files:
        file.placements = [replace(p, message=p.message + moved) for p in file.placements]
    offset = sum(len(part) + 2 for part in parts)
    for file in missing:
        skipped = front_matter_end(file.text) if log.rules_role else 0  # it tells the program when to load the file
        file.placements = _placed(file.segments, [piece.shifted(offset - skipped) for piece in file.pieces], 0)
        parts.append(file.text[skipped:])
        offset += len(parts[-1]) + 2
    return replace(
        log,
        messages=(Message(_inserted_role(log), "\n\n".join(parts)), *log.messages[1 - moved :]),
        errors=frozenset(n + moved for n in log.errors),
        repeated=frozenset(n + moved for n in log.repeated),
        compactions={n + moved: tuple(index + moved for index in lost) for n, lost in log.compactions.items()},
    )


def _inserted_role(log: Log) -> Role:
    return "system" if log.messages and log.messages[0].role == "system" else log.rules_role or "system"


def _placed(segments: Sequence[Segment], pieces: Sequence[Piece], message: int) -> list[Placement]:
    return [Placement(s.id, message, p.start, p.end, p.tail) for s, p in zip(segments, pieces, strict=True)]


def _steps(log: Log) -> Iterator[Step]:
    dropped: tuple[int, ...] = ()  # one tuple for all the steps between two compactions
    for index, turn in enumerate(log.messages):
        if index in log.compactions:
            dropped = tuple(sorted(dropped + log.compactions[index]))
        if turn.role != "assistant" or index in log.repeated:
            continue
        stop = index + 1
        while stop < len(log.messages) and log.messages[stop].role != "assistant" and stop not in log.compactions:
            stop += 1
        replies = log.messages[index + 1 : stop]
        failed = any(n in log.errors for n in range(index, stop))
        failed = failed or any(reports_failure(m.content) for m in replies if m.role in log.errors_in_text)
        yield Step(index, action_text(turn), "\n".join(m.content for m in replies), failed, dropped=dropped)
