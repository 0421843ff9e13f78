"""Training with a system of policies: read, play, diagnose, write and manage. The bank has one memory, the library."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from agmr.interp.evidence.usage import peak_attention
from agmr.interp.policies.diagnoses import diagnose_system
from agmr.interp.policies.entries import Entry, experience, from_memory, to_memory
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Companions, Request, System, as_prompt
from agmr.interp.protocols import Embedder
from agmr.interp.records import Analysis, Memory, Task
from agmr.interp.repair.loop import Lesson, Loop

_NAME = "library"
_NEWEST_WEIGHT = 0.5  # in the running mean of utilization


def upkeep(
    system: System, library: Library, harm: Callable[[Library, Library], str] = lambda before, after: ""
) -> Iterator[tuple[str, Library]]:
    """Each change that a managing policy makes, with its reason. One that does `harm` is followed by its rollback."""
    for name, policy in system.managers():
        managed = library.having(policy.manage(library))
        if managed.entries != library.entries:
            yield describe_change(name, library, managed), managed
            if done := harm(library, managed):
                yield f"rollback: {name} {done}", library
            else:
                library = managed


def describe_change(cause: str, before: Library, after: Library) -> str:
    old, new = before.by_id, after.by_id
    groups = {
        "added": [id_ for id_ in new if id_ not in old],
        "removed": [id_ for id_ in old if id_ not in new],
        "changed": [id_ for id_ in new if id_ in old and new[id_] != old[id_]],
    }
    return f"{cause}: " + "; ".join(f"{what} {', '.join(ids)}" for what, ids in groups.items() if ids)


@dataclass(frozen=True, kw_only=True)
class PolicyLoop(Loop):
    """With `verify`, a manager's change is followed by a re-run of the task, and rolled back if that does worse."""

    system: System
    embedder: Embedder
    accompanied: Callable[[Task, Memory, Companions | None], Analysis]
    verify: bool = False

    def basis(self, task: Task, memories: Sequence[Memory]) -> Memory:
        return _stored(memories)

    def library(self, memories: Sequence[Memory]) -> Library:
        return Library(from_memory(_stored(memories)), self.embedder)

    def recall(self, task: Task, library: Library) -> Memory:
        return as_prompt(self.system.read(Request.of(task), library))

    def examined(self, analysis: Analysis, library: Library) -> Analysis:
        analysis = diagnose_system(analysis, self.reflector.reflect(analysis.episode), library)
        self.diagnosed(analysis)
        return analysis

    def start(self, entries: Sequence[Entry]) -> None:
        """The first entries pass no gate, and are then managed."""
        library = Library((replace(entry, used=n) for n, entry in enumerate(entries)), self.embedder)
        name = self.bank.add(to_memory(_NAME, library.entries), "seeded")
        for reason, managed in upkeep(self.system, library):
            self.bank.update(to_memory(name, managed.entries), reason)

    def refine(self, task: Task) -> Lesson:
        stored = self.basis(task, self.bank.memories())
        library, reruns = self.library([stored]), 0

        def keep(reason: str, changed: Library) -> None:
            nonlocal library
            if changed.entries != library.entries:
                self.bank.update(to_memory(stored.name, changed.entries), reason)
            library = changed

        def harm(before: Library, after: Library) -> str:
            nonlocal reruns
            if not self.verify or self.recall(task, after) == self.recall(task, before):
                return ""
            now, then = (self._play(task, memory).episode.reward or 0.0 for memory in (after, before))
            reruns += 2
            return f"took {task.id} from {then:.0%} to {now:.0%}" if now < then else ""

        first = self.examined(self._play(task, library), library)
        keep(f"read by episode {first.id}", _touched(library, first))
        written = self.system.written(experience(first.episode), library)
        keep(describe_change(f"episode {first.id}", library, written), written)
        for change in upkeep(self.system, library, harm):
            keep(*change)
        return Lesson(first, reruns=reruns)

    def _play(self, task: Task, library: Library) -> Analysis:
        return self.accompanied(task, self.recall(task, library), self.system.companion(library))


def _stored(memories: Sequence[Memory]) -> Memory:
    return next(memory for memory in memories if memory.name.endswith(f".{_NAME}"))


def _touched(library: Library, analysis: Analysis) -> Library:
    """The entries that the episode read are now the most recent, and have its measurement."""
    peaks, tokens = peak_attention(analysis), analysis.utilization.memory_tokens

    def touched(entry: Entry) -> Entry:
        peak = round(peaks[entry.id], 4)
        mean = peak if entry.utilization is None else _NEWEST_WEIGHT * peak + (1 - _NEWEST_WEIGHT) * entry.utilization
        best = (peak, tokens) if analysis.episode.success else entry.best
        return replace(entry, used=library.clock, utilization=round(mean, 4), best=best)

    return library.having(touched(entry) if entry.id in peaks else entry for entry in library.entries)
