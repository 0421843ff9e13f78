"""The AGMR loop: retrieve, run, reflect, edit, run again, then commit or roll back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from agmr.interp.agent.retrieval import Retriever
from agmr.interp.agent.rollout import NO_MEMORY
from agmr.interp.context.edits import apply_edits
from agmr.interp.context.trajectory import from_episode, furthest_progress
from agmr.interp.protocols import Bank, Refiner, Reflector
from agmr.interp.records import Analysis, Edit, Memory, Task, Verdict, digest, slug
from agmr.interp.repair.gates import Attempt
from agmr.interp.repair.rerun import Play, Rerun


def diagnose(analysis: Analysis, reflector: Reflector, refiner: Refiner) -> Analysis:
    """The analysis with its finding: the reflector reads the text, and then the refiner reads C."""
    finding = refiner.diagnose(analysis, reflection := reflector.reflect(analysis.episode))
    return replace(analysis, findings=(finding,) if finding else (), reflection=reflection)


@dataclass(frozen=True)
class Lesson:
    """What the loop did with one task. `analysis` is its first episode."""

    analysis: Analysis
    trials: tuple[Verdict, ...] = ()
    stored: str = ""  # the name of the memory that it added
    reruns: int = 0


@dataclass(frozen=True)
class Loop:
    """`run` plays a task with a memory; `diagnosed` is told of each episode once it has its finding.

    `screen` gives the episode to write edits for, or None if its finding deserves no re-run.
    """

    run: Play
    bank: Bank
    retriever: Retriever
    reflector: Reflector
    refiner: Refiner
    gate: Rerun
    retries: int = 3
    diagnosed: Callable[[Analysis], object] = field(default=lambda _: None)
    screen: Callable[[Analysis], Analysis | None] = field(default=lambda analysis: analysis)

    def basis(self, task: Task, memories: Sequence[Memory]) -> Memory | None:
        """The one memory that a task depends on."""
        return self.retriever.retrieve(task, memories)

    def skips(self, basis: Memory | None) -> bool:
        """Whether a task that depends on this has nothing to teach, and is not played."""
        return False

    def refine(self, task: Task) -> Lesson:
        memory = self.basis(task, self.bank.memories())
        if memory is None:
            analysis = self.run(task, NO_MEMORY)
            stored = self.remember(trajectory_of(analysis), analysis) if analysis.episode.success else ""
            return Lesson(analysis, stored=stored)
        return self.learn(self.run(task, memory))

    def learn(self, first: Analysis) -> Lesson:
        """What becomes of an episode that had a memory."""
        first = self._diagnose(first)
        trials = tuple(self._trials(first)) if first.findings else ()
        if trials and not any(trial.accepted for trial in trials) and (best := self.gate.fallback(trials)):
            trials = tuple(replace(trial, accepted=trial is best) for trial in trials)
        for trial in trials:
            if trial.accepted:
                self.bank.commit(apply_edits(first.episode.memory, trial.edits), trial)
        return Lesson(first, trials, reruns=sum(1 + trial.other_reruns for trial in trials))

    def prepared(self, seed: Memory) -> Memory:
        """A trajectory as this method keeps it."""
        return seed

    def remember(self, trajectory: Memory, analysis: Analysis) -> str:
        return self.bank.add(self.prepared(trajectory), f"episode {analysis.id} succeeded")

    def _trials(self, first: Analysis) -> Iterator[Verdict]:
        """A failure earns several re-runs; an edit after a success is dropped at its first regression.

        Edits that fail, but carry the agent further, are kept under the next ones: a memory can have two faults.
        """
        latest, carried = first, list[Edit]()
        for left in reversed(range(min(1, self.retries) if first.episode.success else self.retries)):
            if (screened := self.screen(latest)) is None:
                return
            edits = self.refiner.propose(screened, screened.findings[0], len(latest.attempts))
            tried = Attempt(
                first.episode, (*carried, *edits), first.id, finding=first.findings[0], bank=self.bank.memories()
            )
            if not edits or tried.edited.version == first.episode.memory.version:
                return
            yield (trial := self.gate.judge(tried))
            after = self.run(first.episode.task, tried.edited)
            if after.episode.success or not left:
                return
            no_worse = (trial.after or 0) >= (trial.before or 0) or _progress(after) > _progress(first)
            after = self._diagnose(after) if no_worse else after
            if no_worse and (_critical_step(after) > _critical_step(latest) or _progress(after) > _progress(latest)):
                latest, carried = after, list(trial.edits)
            else:
                latest = replace(latest, attempts=(*latest.attempts, (tuple(edits), after.episode)))

    def _diagnose(self, analysis: Analysis) -> Analysis:
        analysis = diagnose(analysis, self.reflector, self.refiner)
        self.diagnosed(analysis)
        return analysis


def trial_id(verdict: Verdict) -> str:
    """The name of one of the loop's verdicts in its run. Two methods may try the same edits, each on its own bank."""
    return digest(verdict.memory_name, verdict.episode, verdict.rerun)


def trajectory_of(analysis: Analysis) -> Memory:
    """An episode's accepted steps, as a new memory."""
    episode = analysis.episode
    name = f"{slug(episode.task.id, 'task')}-{analysis.id[:6]}"
    return from_episode(name, episode, f"episode {analysis.id}")


def _progress(analysis: Analysis) -> float:
    return furthest_progress(analysis.episode)


def _critical_step(analysis: Analysis) -> int:
    return max((finding.step for finding in analysis.findings if finding.step is not None), default=-1)
