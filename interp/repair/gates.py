"""Gates decide whether an edit is kept. The loop, the search, `verify` and users' evaluators all ask one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from agmr.interp.agent.retrieval import Retriever
from agmr.interp.records import Analysis, Case, Memory, Task, Trial

Play = Callable[[Task, Memory], Analysis]
_NEIGHBOURS = 2


@dataclass(frozen=True)
class Attempt:
    """A task's score with a memory and with its edited version, and how much longer the edit makes the memory.

    A search on many cases also tells which of them the edit `fixed`, and how many are `broken` by it.
    """

    task: Task
    memory: Memory
    edited: Memory
    before: float
    after: float
    growth: int = 0
    bank: Sequence[Memory] = ()
    fixed: Sequence[Case] = ()
    broken: int = 0


@dataclass(frozen=True)
class Ruling:
    """`reruns` are the episodes that the gate itself played, and `regressed` the tasks that the edit made worse."""

    kept: bool
    reruns: int = 0
    regressed: tuple[str, ...] = ()
    reason: str = ""
    tokens: int = 0  # that the gate had the model read


class Gate(Protocol):
    """A gate that inherits from this needs only `judge`."""

    @property
    def reads_bank(self) -> bool:
        """Whether a ruling depends on the other memories."""
        return False

    def screen(self, analysis: Analysis) -> Analysis | None:
        """The episode to write edits for, or None if its finding deserves no re-run."""
        return analysis

    def judge(self, attempt: Attempt) -> Ruling: ...

    def fallback(self, rejected: Sequence[Trial]) -> Trial | None:
        """The trial to keep after all, when `judge` kept none."""
        return None


class Success(Gate):
    """The paper's gate: the task succeeds with the edit."""

    def judge(self, attempt: Attempt) -> Ruling:
        return Ruling(attempt.after >= 1)


class Improvement(Gate):
    """The score rises. A shorter memory may tie, but not at zero: two failures show nothing."""

    def judge(self, attempt: Attempt) -> Ruling:
        return Ruling(attempt.after > attempt.before or (attempt.after == attempt.before != 0 and attempt.growth < 0))


class MoreRight(Gate):
    """The edit fixes more cases than it breaks, and the score rises. A rise alone changes no decision."""

    def judge(self, attempt: Attempt) -> Ruling:
        return Ruling(len(attempt.fixed) > attempt.broken and attempt.after > attempt.before)


class BestGain(Success):
    """If no re-run succeeds, the best is kept if it earned more than the first episode."""

    def fallback(self, rejected: Sequence[Trial]) -> Trial | None:
        best = max(rejected, key=lambda trial: trial.reward_after)
        return best if best.reward_after > best.reward_before else None


@dataclass(frozen=True)
class NoHarm(Success):
    """The edit must also harm neither of the first two other `tasks` that retrieve the same memory."""

    tasks: Sequence[Task]
    play: Play
    retriever: Retriever
    reads_bank = True

    def judge(self, attempt: Attempt) -> Ruling:
        if not super().judge(attempt).kept:
            return Ruling(False)
        others, reruns = (task for task in self.tasks if task != attempt.task), 0
        near = (task for task in others if self.retriever.retrieve(task, attempt.bank) == attempt.memory)
        for task in islice(near, _NEIGHBOURS):
            reward, reruns = self.play(task, attempt.edited).episode.reward or 0.0, reruns + 1
            if reward < 1:  # a success cannot be worse, so it needs no run to compare with
                reruns += 1
                if reward < (self.play(task, attempt.memory).episode.reward or 0.0):
                    return Ruling(False, reruns, (task.id,))
        return Ruling(True, reruns)


@dataclass(frozen=True)
class Confirmed(Gate):
    """Another gate, behind a causal check: a finding that `ablate` contradicts gets no re-run."""

    gate: Gate
    ablate: Callable[[Analysis], Analysis]

    @property
    def reads_bank(self) -> bool:
        return self.gate.reads_bank

    def screen(self, analysis: Analysis) -> Analysis | None:
        checked = self.ablate(analysis)
        return None if checked.findings[0].ablation == "contradicted" else checked

    def judge(self, attempt: Attempt) -> Ruling:
        return self.gate.judge(attempt)

    def fallback(self, rejected: Sequence[Trial]) -> Trial | None:
        return self.gate.fallback(rejected)
