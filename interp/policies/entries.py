"""A library's entries. It is stored as a Memory, so every change to it is a version."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from agmr.interp.context.trajectory import from_episode, furthest_progress, with_observation
from agmr.interp.errors import InputError
from agmr.interp.importers.validation import validated
from agmr.interp.records import Episode, Memory, Segment, digest

Kind = Literal["episodic", "semantic", "procedural"]


@dataclass(frozen=True)
class Entry:
    """`about` is what retrieval compares, if not the text. `used` is the library's clock at the last write or read.

    `utilization` is a running mean of the heads' peak attention to it. `best` is that peak in its last success, with
    the tokens of memory that it then stood among. An `archived` entry is reached only through the summary that has it
    among its `sources`.
    """

    id: str
    text: str
    kind: Kind = "semantic"
    about: str = ""
    heading: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    importance: float = 0.5
    utilization: float | None = None
    best: tuple[float, int] | None = None
    used: int = 0
    sources: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    archived: bool = False

    @property
    def key(self) -> str:
        return self.about or f"{self.heading} {self.text}".strip()

    @property
    def actions(self) -> list[str]:
        return re.findall(r"^Action: *(.+)", self.text, re.MULTILINE)

    def details(self) -> dict[str, Any]:
        """Whatever differs from the defaults, but for the id and the text."""
        plain = asdict(Entry(self.id, self.text))
        return {name: value for name, value in asdict(self).items() if value != plain[name]}


def entry_id(text: str) -> str:
    return f"e{digest(text)[:6]}"


def to_memory(name: str, entries: Iterable[Entry]) -> Memory:
    def segment(e: Entry) -> Segment:
        details = json.dumps(e.details(), sort_keys=True)  # with the heading, so that a new one is a new version
        return Segment(e.id, e.text, source=e.kind, heading=e.heading, details=details)

    return Memory(name, "", tuple(map(segment, entries)))


def from_memory(memory: Memory) -> list[Entry]:
    """Any memory reads as a library: a segment with no details is a semantic entry."""
    entries = []
    for s in memory.segments:
        try:
            details = dict(json.loads(s.details or "{}"))
        except (ValueError, TypeError):
            raise InputError(f"{memory.name}, at {s.id}: its details are not a JSON object") from None
        values = details | {"id": s.id, "text": with_observation(s), "heading": s.heading}
        entries.append(validated(Entry, values, f"{memory.name}, {s.id}"))
    return entries


def episodic(trajectory: Memory, family: str = "", importance: float = 1.0) -> Entry:
    text = "\n".join([f"Task: {trajectory.task}", *map(with_observation, trajectory.segments)])
    tags = {"family": family} if family else {}
    return Entry(entry_id(text), text, "episodic", trajectory.task, tags=tags, importance=importance)


def experience(episode: Episode) -> Entry:
    """An episode's accepted steps. A success has importance 1, and a failure half of its progress."""
    trajectory = from_episode("", episode)
    return episodic(trajectory, episode.task.family, 1.0 if episode.success else furthest_progress(episode) / 2)


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", text.lower().replace("\u2019", "'"))


def overlap(a: Iterable[str], b: Iterable[str]) -> float:
    """Jaccard's index."""
    one, other = set(a), set(b)
    return len(one & other) / max(len(one | other), 1)
