"""The AGMR loop: retrieve, run, reflect, edit, run again, then commit or roll back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from agmr.interp.agent.retrieval import Retriever
from agmr.interp.agent.rollout import NO_MEMORY
from agmr.interp.context.edits import apply_edits
from agmr.interp.context.trajectory import accepted_steps, from_steps, furthest_progress
from agmr.interp.protocols import Bank, Refiner, Reflector
from agmr.interp.records import Analysis, Edit, Memory, Task, Trial, digest, slug
from agmr.interp.repair.gates import Attempt, Gate, Play, Success


def diagnose(analysis: Analysis, reflector: Reflector, refiner: Refiner) -> Analysis:
    """The analysis with its finding: the reflector reads the text, and then the refiner reads C."""
    finding = refiner.diagnose(analysis, reflector.reflect(analysis.episode))
    return replace(analysis, findings=(finding,) if finding else ())


@dataclass(frozen=True)
class Outcome:
    """What the loop did with one task. `analysis` is its first episode."""

    analysis: Analysis
    trials: tuple[Trial, ...] = ()
    stored: str = ""  # the name of the memory that it added
    reruns: int = 0


@dataclass(frozen=True)
class Loop:
    """`run` plays a task with a memory; `diagnosed` is told of each episode once it has its finding."""

    run: Play
    bank: Bank
    retriever: Retriever
    reflector: Reflector
    refiner: Refiner
    retries: int = 3
    diagnosed: Callable[[Analysis], None] = field(default=lambda _: None)
    gate: Gate = field(default_factory=Success)

    def basis(self, task: Task, memories: Sequence[Memory]) -> Memory | None:
        """The one memory that a task depends on."""
        return self.retriever.retrieve(task, memories)

    def skips(self, basis: Memory | None) -> bool:
        """Whether a task that depends on this has nothing to teach, and is not played."""
        return False

    def refine(self, task: Task) -> Outcome:
        memory = self.basis(task, self.bank.memories())
        if memory is None:
            analysis = self.run(task, NO_MEMORY)
            stored = self.remember(trajectory_of(analysis), analysis) if analysis.episode.success else ""
            return Outcome(analysis, stored=stored)
        return self.learn(self.run(task, memory))

    def learn(self, first: Analysis) -> Outcome:
        """What becomes of an episode that had a memory."""
        first = self._diagnose(first)
        trials = tuple(self._trials(first)) if first.findings else ()
        if trials and not any(trial.committed for trial in trials) and (best := self.gate.fallback(trials)):
            kept = replace(best, id=digest(best.id, "gain"), committed=True)
            self.bank.commit(apply_edits(first.episode.memory, kept.edits), kept)
            trials = tuple(kept if trial is best else trial for trial in trials)
        return Outcome(first, trials, reruns=sum(1 + trial.checks for trial in trials))

    def prepared(self, seed: Memory) -> Memory:
        """A trajectory as this method keeps it."""
        return seed

    def remember(self, trajectory: Memory, analysis: Analysis) -> str:
        return self.bank.add(self.prepared(trajectory), f"episode {analysis.id} succeeded")

    def _trials(self, first: Analysis) -> Iterator[Trial]:
        """A failure earns several re-runs; an edit after a success is dropped at its first regression.

        Edits that fail, but carry the agent further, are kept under the next ones: a memory can have two faults.
        """
        latest, kept, attempt = first, list[Edit](), 0
        for _ in range(min(1, self.retries) if first.episode.success else self.retries):
            if (screened := self.gate.screen(latest)) is None:
                return
            edits = self.refiner.propose(screened, screened.findings[0], attempt)
            verified = self._verify(first, [*kept, *edits]) if edits else None
            if verified is None:
                return
            trial, after = verified
            yield trial
            if first.episode.success or after.episode.success:
                return
            after, attempt = self._diagnose(after), attempt + 1
            no_worse = trial.reward_after >= trial.reward_before or _progress(after) > _progress(first)
            if no_worse and (_critical_step(after) > _critical_step(latest) or _progress(after) > _progress(latest)):
                latest, kept, attempt = after, list(trial.edits), 0

    def _diagnose(self, analysis: Analysis) -> Analysis:
        analysis = diagnose(analysis, self.reflector, self.refiner)
        self.diagnosed(analysis)
        return analysis

    def _verify(self, before: Analysis, edits: Sequence[Edit]) -> tuple[Trial, Analysis] | None:
        """The trial of these edits and its re-run, or None if they have nothing left to change."""
        memory, task = before.episode.memory, before.episode.task
        edited = apply_edits(memory, edits)
        if edited.version == memory.version:
            return None
        after = self.run(task, edited)
        old, new = before.episode.reward or 0.0, after.episode.reward or 0.0
        ruling = self.gate.judge(Attempt(task, memory, edited, old, new, bank=self.bank.memories()))
        trial = Trial(
            id=digest(memory.name, before.id, after.id),
            memory=memory.name,
            finding=before.findings[0],
            edits=tuple(edits),
            before=before.id,
            after=after.id,
            parent=memory.version,
            version=edited.version,
            reward_before=old,
            reward_after=new,
            tokens_before=before.utilization.memory_tokens,
            tokens_after=after.utilization.memory_tokens,
            committed=ruling.kept,
            checks=ruling.reruns,
            regressed=ruling.regressed,
        )
        if trial.committed:
            self.bank.commit(edited, trial)
        return trial, after


def trajectory_of(analysis: Analysis) -> Memory:
    """An episode's accepted steps, as a new memory."""
    episode = analysis.episode
    name = f"{slug(episode.task.id, 'task')}-{analysis.id[:6]}"
    return from_steps(name, episode.task.description, accepted_steps(episode), f"episode {analysis.id}")


def _progress(analysis: Analysis) -> float:
    return furthest_progress(analysis.episode)


def _critical_step(analysis: Analysis) -> int:
    return max((finding.step for finding in analysis.findings if finding.step is not None), default=-1)
