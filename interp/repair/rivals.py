"""What AGMR is compared with. Each takes the loop's place, with the same tasks, retrieval and budget of re-runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from agmr.interp.context.trajectory import action_of
from agmr.interp.protocols import Writer
from agmr.interp.records import Analysis, Memory, Segment, Task, digest
from agmr.interp.repair.loop import Lesson, Loop, trajectory_of

_NOTE = "a note"
_NOTES_KEPT = 3


class Trajectories(Loop):
    """It only collects: the successes of tasks that have no memory yet."""

    def skips(self, basis: Memory | None) -> bool:
        return basis is not None


@dataclass(frozen=True, kw_only=True)
class Retry(Loop):
    """Re-runs with no edit. Greedy decoding would repeat itself, so they sample; a success joins the memories."""

    resample: Callable[[Task, Memory, int], Analysis]

    def learn(self, first: Analysis) -> Lesson:
        for sample in range(1, 1 + (0 if first.episode.success else self.retries)):
            again = self.resample(first.episode.task, first.episode.memory, sample)
            if again.episode.success:
                return Lesson(first, stored=self.remember(trajectory_of(again), again), reruns=sample)
        return Lesson(first, reruns=0 if first.episode.success else self.retries)


@dataclass(frozen=True, kw_only=True)
class Reflexion(Loop):
    """After each failure, a note on it and another try. The last three notes stay, whether or not they helped."""

    writer: Writer

    def learn(self, first: Analysis) -> Lesson:
        latest, reruns = first, 0
        while not latest.episode.success and reruns < self.retries:
            memory = latest.episode.memory
            noted = with_note(memory, self.writer.note(latest.episode))
            if noted.version == memory.version:
                break
            self.bank.update(noted, f"a note on episode {latest.id}")
            latest, reruns = self.run(first.episode.task, noted), reruns + 1
        return Lesson(first, reruns=reruns)


@dataclass(frozen=True, kw_only=True)
class Cheatsheet(Loop):
    """Dynamic Cheatsheet, with retrieval: after every task a curator rewrites the entry that was used, unverified."""

    writer: Writer

    def learn(self, first: Analysis) -> Lesson:
        curated = self.writer.curate(first.episode)
        if curated.version != first.episode.memory.version:
            self.bank.update(curated, f"curated after episode {first.id}")
        return Lesson(first)


@dataclass(frozen=True, kw_only=True)
class Workflows(Loop):
    """Agent Workflow Memory: a workflow from each seed, and from each success that went a new way."""

    writer: Writer

    def prepared(self, seed: Memory) -> Memory:
        return self.writer.induce(seed)

    def learn(self, first: Analysis) -> Lesson:
        def verbs(memory: Memory) -> list[list[str]]:
            return [action_of(segment).split()[:1] for segment in memory.segments]

        done = trajectory_of(first)
        if not first.episode.success or verbs(done) == verbs(first.episode.memory):
            return Lesson(first)
        return Lesson(first, stored=self.remember(done, first))


def with_note(memory: Memory, note: str) -> Memory:
    """The memory with this note last. The oldest notes make room."""
    if not note or any(segment.text == note for segment in memory.segments):
        return memory
    notes = [*(s for s in memory.segments if s.source == _NOTE), Segment(f"n{digest(note)[:5]}", note, source=_NOTE)]
    return replace(memory, segments=(*(s for s in memory.segments if s.source != _NOTE), *notes[-_NOTES_KEPT:]))
