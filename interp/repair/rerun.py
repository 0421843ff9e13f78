"""The gates that play a task again with the edited memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from agmr.interp.agent.retrieval import Retriever
from agmr.interp.records import Analysis, Memory, Task, Verdict
from agmr.interp.repair.gates import Attempt

Play = Callable[[Task, Memory], Analysis]
"""Plays a task with a memory. An episode that has been played before comes from the store."""
_NEIGHBOURS = 2


@dataclass(frozen=True)
class Rerun:
    """The paper's gate: the task succeeds with the edits."""

    play: Play

    reads_bank = False  # whether a verdict depends on the other memories

    def judge(self, attempt: Attempt) -> Verdict:
        task = attempt.episode.task
        before, after = self.play(task, attempt.episode.memory), self.play(task, attempt.edited)
        old, new = before.episode.reward or 0.0, after.episode.reward or 0.0
        had, has = before.utilization.memory_tokens, after.utilization.memory_tokens
        return replace(attempt, episode_id=before.id).verdict(
            "re-run",
            "accepted" if new >= 1 else "rejected",
            f"The reward went from {old:.0%} to {new:.0%}, and the memory from {had} to {has} tokens.",
            before=old,
            after=new,
            tokens_before=had,
            token_change=has - had,
            rerun=after.id,
        )

    def fallback(self, rejected: Sequence[Verdict]) -> Verdict | None:
        """The edits to commit after all, when none was accepted."""
        return None


class BestGain(Rerun):
    """If no re-run succeeds, the best is committed if it earned more than the first episode."""

    def fallback(self, rejected: Sequence[Verdict]) -> Verdict | None:
        best = max(rejected, key=lambda verdict: verdict.after or 0)
        return best if (best.after or 0) > (best.before or 0) else None


@dataclass(frozen=True)
class NoHarm(Rerun):
    """The edits must also harm neither of the first two other `tasks` that retrieve the same memory."""

    tasks: Sequence[Task]
    retriever: Retriever

    reads_bank = True

    def judge(self, attempt: Attempt) -> Verdict:
        verdict, memory, reruns = super().judge(attempt), attempt.episode.memory, 0
        others = (task for task in self.tasks if verdict.accepted and task != attempt.episode.task)
        for task in islice((t for t in others if self.retriever.retrieve(t, attempt.bank) == memory), _NEIGHBOURS):
            reward, reruns = self.play(task, attempt.edited).episode.reward or 0.0, reruns + 1
            if reward < 1:  # a success cannot be worse, so it needs no run to compare with
                reruns += 1
                if reward < (self.play(task, memory).episode.reward or 0.0):
                    said = f"{verdict.explanation} It made {task.id} worse."
                    return replace(verdict, accepted=False, explanation=said, other_reruns=reruns, broken=(task.id,))
        return replace(verdict, other_reruns=reruns)
