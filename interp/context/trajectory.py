"""Trajectories as memories: how one is cut into segments, shown to the agent, and compared with another task."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from agmr.interp.records import Episode, Memory, Message, Placement, Segment, Step, Task

ACTION, THOUGHT = "Action:", "Thought:"
_THOUGHT = re.compile(rf"{THOUGHT}(.*)\n")
_WORD = re.compile(r"\w+|[^\w\s]")


@dataclass(frozen=True)
class Route:
    """Steps that only lead somewhere. `shortcut` has the object of the last, in the words of the memory's task."""

    segments: tuple[str, ...]
    shortcut: str


RouteFinder = Callable[[Episode], Sequence[Route]]


def from_steps(name: str, task: str, steps: Iterable[tuple[str, str]], source: str = "") -> Memory:
    """A memory with one segment for each (action, observation)."""
    segments = (
        Segment(f"s{n}", f"{ACTION} {action}", observation.strip(), f"{source or name}, step {n}")
        for n, (action, observation) in enumerate(steps)
    )
    return Memory(name, task, tuple(segments))


def seed_name(family: str, which: object) -> str:
    """For one of a family's several seed memories. A lone one has the family's name."""
    return f"{family}__{which}"


def seed_family(name: str) -> str:
    return name.partition("__")[0]


def accepted_steps(episode: Episode) -> list[tuple[str, str]]:
    return [(step.action, step.observation) for step in episode.steps if not step.rejected]


def from_episode(name: str, episode: Episode, source: str = "") -> Memory:
    """A memory of the steps that were not refused, each with the thought that led to it."""
    memory = from_steps(name, episode.task.description, accepted_steps(episode), source)
    turns = (episode.messages[step.message].content for step in episode.steps if not step.rejected)
    return with_thoughts(memory, (found[1] if (found := _THOUGHT.match(turn)) else "" for turn in turns))


def with_thoughts(memory: Memory, thoughts: Iterable[str]) -> Memory:
    """The memory with a thought, or none, before each step's action."""
    pairs = zip(memory.segments, thoughts, strict=True)
    segments = (replace(s, text=f"{THOUGHT} {said.strip()}\n{s.text}") if said.strip() else s for s, said in pairs)
    return replace(memory, segments=tuple(segments))


def furthest_progress(episode: Episode) -> float:
    return max((step.progress for step in episode.steps), default=0.0)


def with_observation(segment: Segment) -> str:
    label = "" if segment.observation.startswith("Observation:") else "Observation: "  # a file's segments have it
    return f"{segment.text}\n{label}{segment.observation}" if segment.observation else segment.text


def action_of(segment: Segment) -> str:
    """The action that a segment records, or nothing if it is not a step."""
    line = segment.text[found.end() if (found := _THOUGHT.match(segment.text)) else 0 :].partition("\n")[0]
    return line.removeprefix(ACTION).strip() if line.startswith(ACTION) else ""


def system_message(
    instructions: str, memory: Memory, headings: Callable[[str, str], Sequence[str]] | None = None
) -> tuple[Message, tuple[Placement, ...]]:
    """The instructions, then the memory, with the place of each segment.

    `headings` gives the lines that lead to a segment's heading from the one before. Without it, none are shown.
    """
    text, placements, above = instructions, [], ""
    if memory.segments:
        episodic = memory.task or all(segment.text.startswith("Task:") for segment in memory.segments)
        text += "\n\nHere is how a similar task was done." if episodic else "\n\nHere is what you remember."
        text += f"\nTask: {memory.task}" if memory.task else ""
    for segment in memory.segments:
        if headings and segment.heading:
            text, above = "\n".join([text, *headings(segment.heading, above)]), segment.heading
        start = len(text) + 1
        text += f"\n{segment.text.strip()}"
        end = len(text)
        if segment.observation.strip():
            text += f"\nObservation: {segment.observation.strip()}"
        placements.append(Placement(segment.id, 0, start, end, len(text)))
    return Message("system", text), tuple(placements)


def task_message(task: Task, seen: str = "") -> Message:
    """The task comes last, as it does in the memory: a small model then starts from the memory's first step."""
    return Message("user", f"{seen}\nTask: {task.description}".strip())


def replayed(
    instructions: str, memory: Memory, task: Task, steps: Iterable[tuple[str, str]], seen: str = ""
) -> Episode:
    """The episode in which an agent with this memory takes each (action, observation)."""
    system, placements = system_message(instructions, memory)
    messages, turns = [system, task_message(task, seen)], []
    for action, observation in steps:
        turns.append(Step(len(messages), action, observation))
        messages += [Message("assistant", f"{ACTION} {action}"), Message("user", f"Observation: {observation}")]
    return Episode(task, memory, tuple(messages), placements, tuple(turns))


def transfer(text: str, source_task: str, target_task: str) -> str:
    """Restate `text` for another task, by swapping the words in which the two descriptions differ."""
    old, new = list(_WORD.finditer(source_task)), list(_WORD.finditer(target_task))
    blocks = SequenceMatcher(None, [m[0] for m in old], [m[0] for m in new], autojunk=False).get_opcodes()
    swaps = {
        source_task[old[i].start() : old[j - 1].end()]: target_task[new[k].start() : new[n - 1].end()]
        for tag, i, j, k, n in blocks
        if tag == "replace"
    }
    if not swaps:
        return text
    phrases = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{phrases})(?!\w)", lambda match: swaps[match[0]], text)
