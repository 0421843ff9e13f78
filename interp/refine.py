"""The AGMR loop: retrieve, run, reflect, edit, run again, then commit or roll back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from agmr.interp.edits import apply_edits
from agmr.interp.errors import InputError, ParentMovedError
from agmr.interp.protocols import Bank, Refiner, Reflector
from agmr.interp.records import Analysis, Edit, Memory, Task, Trial, digest
from agmr.interp.retrieval import Retriever
from agmr.interp.rollout import NO_MEMORY
from agmr.interp.trajectory import from_steps

Runner = Callable[[Task, Memory], Analysis]


def diagnose(analysis: Analysis, reflector: Reflector, refiner: Refiner) -> Analysis:
    """The analysis with its finding: the reflector reads the text, and then the refiner reads C."""
    finding = refiner.diagnose(analysis, reflector.reflect(analysis.episode))
    return replace(analysis, findings=(finding,) if finding else ())


@dataclass(frozen=True)
class Outcome:
    """What the loop did with one task. `analysis` is its first episode."""

    analysis: Analysis
    trials: tuple[Trial, ...] = ()
    stored: str = ""  # the name of the memory that a cold start added


@dataclass(frozen=True)
class Loop:
    """`run` plays a task with a memory; `diagnosed` is told of each episode once it has its finding."""

    run: Runner
    bank: Bank
    retriever: Retriever
    reflector: Reflector
    refiner: Refiner
    retries: int = 3
    diagnosed: Callable[[Analysis], None] = field(default=lambda _: None)

    def refine(self, task: Task) -> Outcome:
        memory = self.retriever.retrieve(task, self.bank.memories())
        if memory is None:
            analysis = self.run(task, NO_MEMORY)
            return Outcome(analysis, stored=self._remember(analysis) if analysis.episode.success else "")
        analysis = self._diagnose(self.run(task, memory))
        if not analysis.findings:
            return Outcome(analysis)
        return Outcome(analysis, tuple(self._trials(analysis)))

    def _trials(self, first: Analysis) -> Iterator[Trial]:
        """A failure earns several re-runs; an edit after a success is dropped at its first regression.

        Edits that fail, but carry the agent further, are kept under the next ones: a memory can have two faults.
        """
        latest, kept, attempt = first, list[Edit](), 0
        for _ in range(min(1, self.retries) if first.episode.success else self.retries):
            edits = self.refiner.propose(latest, latest.findings[0], attempt)
            verified = self._verify(first, [*kept, *edits]) if edits else None
            if verified is None:
                return
            trial, after = verified
            yield trial
            if trial.committed or first.episode.success:
                return
            after, attempt = self._diagnose(after), attempt + 1
            if _critical_step(after) > _critical_step(latest) and trial.reward_after >= trial.reward_before:
                latest, kept, attempt = after, list(trial.edits), 0

    def _diagnose(self, analysis: Analysis) -> Analysis:
        analysis = diagnose(analysis, self.reflector, self.refiner)
        self.diagnosed(analysis)
        return analysis

    def _verify(self, before: Analysis, edits: Sequence[Edit]) -> tuple[Trial, Analysis] | None:
        """The trial of these edits and its re-run, or None if they have nothing left to change."""
        memory, finding = before.episode.memory, before.findings[0]
        while True:
            edited = apply_edits(memory, edits)
            if edited.version == memory.version:
                return None
            after = self.run(before.episode.task, edited)
            trial = Trial(
                id=digest(memory.name, before.id, after.id),
                memory=memory.name,
                finding=finding,
                edits=tuple(edits),
                before=before.id,
                after=after.id,
                parent=memory.version,
                version=edited.version,
                reward_before=before.episode.reward or 0.0,
                reward_after=after.episode.reward or 0.0,
                tokens_before=before.utilization.memory_tokens,
                tokens_after=after.utilization.memory_tokens,
                committed=bool(after.episode.success),
            )
            try:
                self.bank.settle(trial, edited)
            except ParentMovedError:
                memory = next(m for m in self.bank.memories() if m.name == memory.name)
                try:
                    apply_edits(memory, edits)
                except InputError:
                    return None  # the other writer removed a segment that these edits change
            else:
                return trial, after

    def _remember(self, analysis: Analysis) -> str:
        episode = analysis.episode
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", episode.task.id).strip("-")[:60] or "task"
        steps = [(step.action, step.observation) for step in episode.steps if not step.rejected]
        memory = from_steps(f"{name}-{analysis.id[:6]}", episode.task.description, steps, f"episode {analysis.id}")
        return self.bank.add(memory, f"cold start: episode {analysis.id} succeeded")


def _critical_step(analysis: Analysis) -> int:
    return max((finding.step for finding in analysis.findings if finding.step is not None), default=-1)
