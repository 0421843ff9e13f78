"""Take training tasks through a method, several at once, with the result that one at a time would give.

Tasks that retrieve different memories are drafted side by side, each against a copy of the bank. Drafts are applied in
the tasks' order, and one whose memory has changed in the meantime is made again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agmr.app.runtime.runner import Runner
from agmr.cache.bank import StoredBank
from agmr.cache.runs import Draft, Finished, Run
from agmr.interp.errors import AwaitingRepliesError, StoreError, map_past_waits
from agmr.interp.records import Memory, Task, digest
from agmr.interp.repair.loop import Lesson, Loop, trial_id

_REDRAFTS = 5


@dataclass(frozen=True)
class Training:
    runner: Runner
    run: Run
    bank: StoredBank
    loop: Loop
    method: str = "agmr"

    def on(self, tasks: Sequence[Task]) -> list[Finished]:
        """Each task's result. Those that the run has finished are not done again."""
        drafts: dict[Task, tuple[str, Draft]] = {}
        results = []
        self.runner.tally["tasks"] += sum(self.run.finished(self._key(task)) is not None for task in tasks)
        for done, task in enumerate(tasks):
            for _ in range(_REDRAFTS):
                if finished := self._finish(task):
                    results.append(finished)
                    break
                memories = self.bank.memories()
                if self.loop.skips(basis := self.loop.basis(task, memories)):
                    break
                if task not in drafts or drafts[task][0] != self._stamp(basis, memories):
                    drafts |= self._draft(tasks, done, memories, drafts)
                self.run.put_draft(self._key(task), drafts.pop(task)[1])
            else:
                raise StoreError(f"another writer keeps changing the memory that {task.id} uses; try again after it")
        self.runner.report(self.run, len(tasks), len(tasks), "Training tasks finished")
        return results

    def _finish(self, task: Task) -> Finished | None:
        """A draft is stored before it is applied, so a run that was killed in between completes it."""
        key = self._key(task)
        if self.run.finished(key) is None and (draft := self.run.draft(key)):
            if self.bank.apply(draft.changes):
                for id_, trial in zip(draft.finished.trials, draft.trials, strict=True):
                    self.run.add_trial(id_, trial)
                self.run.finish(key, draft.finished)
            self.run.drop_draft(key)
        return self.run.finished(key)

    def _draft(
        self, tasks: Sequence[Task], done: int, memories: Sequence[Memory], drafted: dict[Task, tuple[str, Draft]]
    ) -> dict[Task, tuple[str, Draft]]:
        """Drafts for the next task, and for as many others as are first in line for their memory."""
        first_for: dict[str, tuple[Task, str]] = {}
        for task in tasks[done:]:
            basis = self.loop.basis(task, memories)
            if not self.loop.skips(basis) and self.run.finished(self._key(task)) is None:
                first_for.setdefault(basis.name if basis else "", (task, self._stamp(basis, memories)))
        stamps = dict(first_for.values())
        wave = [task for task, stamp in stamps.items() if task not in drafted or drafted[task][0] != stamp]
        wave, later = (wave[:1], wave[1:]) if self.runner.pool.width == 1 else (wave, [])

        def draft(task: Task) -> tuple[str, Draft]:
            bank = self.bank.draft(memories)
            lesson = replace(self.loop, bank=bank).refine(task)
            return stamps[task], Draft(self._summary(lesson), tuple(bank.changes), lesson.trials)

        def report(ready: int) -> None:
            doing = "Refining" if self.method == "agmr" else f"Training {self.method}"
            more = f" and {len(wave) - 1} more" if wave[1:] else ""
            self.runner.report(self.run, done + ready, len(tasks), f"{doing} on {wave[0].id}{more}")

        report(0)
        try:
            drafts = self.runner.pool.each(draft, wave, lambda ready: report(ready) if ready < len(wave) else None)
        except AwaitingRepliesError:
            map_past_waits(draft, later)  # so that their requests go into the same batch
            raise
        return dict(zip(wave, drafts, strict=True))

    def _stamp(self, basis: Memory | None, memories: Sequence[Memory]) -> str:
        """All that a task's draft depends on: its memory and, under the strict gate, who else retrieves that."""
        index = [(m.name, m.task) for m in memories] if self.loop.gate.reads_bank else []
        return digest(basis and (basis.name, basis.version), index)

    def _key(self, task: Task) -> str:
        return digest(self.bank.prefix, task.id)

    def _summary(self, lesson: Lesson) -> Finished:
        analysis, episode = lesson.analysis, lesson.analysis.episode
        return Finished(
            task=episode.task.id,
            episode=analysis.id,
            reward=episode.reward or 0.0,
            steps=len(episode.steps),
            memory=episode.memory.name,
            memory_tokens=analysis.utilization.memory_tokens,
            patterns=tuple(finding.pattern for finding in analysis.findings),
            trials=tuple(map(trial_id, lesson.trials)),
            stored=lesson.stored,
            reruns=lesson.reruns,
            method=self.method,
        )
