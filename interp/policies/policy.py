"""The one protocol of all policies, and a system that is made of several."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from agmr.interp.agent.scene import Scene, Watcher
from agmr.interp.policies.entries import Entry
from agmr.interp.policies.library import Library
from agmr.interp.records import RETRIEVED, Memory, Segment, Task, digest


@dataclass(frozen=True)
class Request:
    """`filters` are exact matches on an entry's tags."""

    text: str
    filters: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, task: Task) -> Request:
        return cls(task.description, {"family": task.family} if task.family else {})


class Policy:
    """Override any of the four. A policy's code and fields key its results in the store."""

    needs_training: ClassVar[bool] = True  # a system whose policies all say no skips the training tasks

    def write(self, entry: Entry, library: Library) -> Entry | None:
        """The entry as it should be kept, or None to drop it."""
        return entry

    def manage(self, library: Library) -> Sequence[Entry]:
        """The entries after this policy's upkeep."""
        return library.entries

    def read(self, request: Request, library: Library, found: Sequence[Entry]) -> Sequence[Entry]:
        """What goes into the prompt, given what the policies before this one `found`."""
        return found

    def watch(self, task: Task, library: Library) -> Watcher | None:
        """Called as an episode starts. What it returns is shown the scene before every step, and may change it."""
        return None

    def does(self, job: str) -> bool:
        return getattr(type(self), job) is not getattr(Policy, job)


@dataclass(frozen=True)
class System:
    """Policies, each with its name, applied in order. `fingerprints` has those of the user's, by name."""

    policies: Mapping[str, Policy]
    fingerprints: Mapping[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"System(policies={{{', '.join(f'{name!r}: {self._key(name)}' for name in self.policies)}}})"

    def having(self, name: str, policy: Policy) -> System:
        return replace(self, policies={**self.policies, name: policy})

    def does(self, *jobs: str) -> bool:
        return any(policy.does(job) for policy in self.policies.values() for job in jobs)

    def written(self, entry: Entry, library: Library) -> Library:
        """With no policy for writing, only a success is kept."""
        kept = entry if self.does("write") or entry.importance >= 1 else None
        for policy in self.policies.values():
            kept = kept and policy.write(kept, library)
        if kept is None or kept.id in library.by_id:
            return library
        return library.having([*library.entries, replace(kept, used=library.clock)])

    def managers(self) -> Iterator[tuple[str, Policy]]:
        return ((name, policy) for name, policy in self.policies.items() if policy.does("manage"))

    def read(self, request: Request, library: Library) -> list[Entry]:
        """Procedural entries are always read, as an AGENTS.md is."""
        found: Sequence[Entry] = ()
        for policy in self.policies.values():
            found = policy.read(request, library, found)
        standing = [library.active[row] for row in library.matching({"kind": "procedural"}).nonzero()[0]]
        return list({entry.id: entry for entry in (*standing, *found)}.values())

    def companion(self, library: Library) -> Companions | None:
        watching = {name: policy for name, policy in self.policies.items() if policy.does("watch")}
        return Companions(tuple(watching.values()), library, tuple(map(self._key, watching))) if watching else None

    def _key(self, name: str) -> str:
        """A plain object's `repr` is only its address. A learned policy's has the weights that it has come to."""
        policy = self.policies[name]
        return ("" if type(policy).__repr__ is object.__repr__ else repr(policy)) + self.fingerprints.get(name, "")


@dataclass(frozen=True)
class Companions:
    """The policies that act during an episode, as a rollout sees them."""

    policies: tuple[Policy, ...]
    library: Library
    keys: tuple[str, ...]  # one for each policy

    @property
    def key(self) -> str:
        entries = [(e.id, e.text, e.kind, e.sources, e.archived) for e in self.library.entries]
        return digest(self.keys, entries)

    def start(self, task: Task) -> Watcher:
        watchers = [watcher for policy in self.policies if (watcher := policy.watch(task, self.library))]

        def watch(scene: Scene) -> Scene:
            for watcher in watchers:
                scene = watcher(scene)
            return scene

        return watch


def as_segment(entry: Entry) -> Segment:
    return Segment(entry.id, entry.text, "", entry.kind if entry.kind == "procedural" else RETRIEVED, entry.heading)


def as_prompt(entries: Sequence[Entry]) -> Memory:
    """It has no details, so two systems that read the same entries share their episodes."""
    return Memory("recalled", "", tuple(map(as_segment, entries)))
