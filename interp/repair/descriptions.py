"""Memories, episodes and C as text for a language model. Nothing here comes from a gold path."""

import numpy as np
from rapidfuzz import fuzz, process

from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.records import Analysis, Episode, Memory, Step

EXAMPLE = """Memory, for the task: Make tea in pot 1.
[s0] Action: boil water
[s1] Action: add salt to pot 1
Episode, for the task: Make tea in pot 4.
Step 0: Action: boil water -> It boils.
Step 1, refused: Action: add salt to pot 4 -> There are no leaves.
Step 2: Action: add leaves to pot 4 -> The tea brews.
Result: failure, with a reward of 50%"""
# Our refiner and the baselines' writers are all told this.
READER = """The memory will serve other tasks of its kind, which start in other places and have other objects. So \
prefer steps that work from any start, and names that every such task has, and write in the terms of the memory's own \
task. Its reader may be a small model, which imitates steps and ignores advice. Such a model copies the memory's \
actions in order, and swaps in a name only if that stands plainly in its task or its last observation. It finds its \
place by the observations, so each must begin as the environment's would, and no two steps should look alike. A short \
memory is followed best, and explanations seldom help. If it keeps swapping a wrong name into a step, let a harmless \
earlier step take that name, or reach the same end by other actions."""


def describe_memory(memory: Memory) -> str:
    lines = [f"[{s.id}] {s.text}" + (f" -> {_line(s.observation)}" if s.observation else "") for s in memory.segments]
    return "\n".join([f"Memory, for the task: {memory.task}", *lines])


def describe(episode: Episode) -> str:
    """All that the agent was told, thought, did and saw."""
    opening = episode.messages[: episode.steps[0].message] if episode.steps else episode.messages
    memory_starts = min((p.start for p in episode.placements if p.message == 0), default=None)
    offered = {option.split()[0]: option for step in episode.steps[:1] for option in step.options if option.strip()}
    lines = [
        f"The agent's instructions: {_line(opening[0].content[:memory_starts])}",
        describe_memory(episode.memory),
        f"Episode, for the task: {episode.task.description}",
        *(f"It began with: {_line(message.content)}" for message in opening[1:]),
        *([f"Some of the actions on offer then: {'; '.join(offered.values())}"] if offered else []),
    ]
    return "\n".join([*lines, describe_steps(episode)])


def describe_steps(episode: Episode) -> str:
    def marks(step: Step, progress_before: float) -> str:
        advanced = f", which brought the task to {step.progress:.0%}" if step.progress > progress_before else ""
        return ", refused" if step.rejected else advanced

    def instead(step: Step) -> str:
        unlisted = step.rejected and step.options and step.action not in step.options
        nearest = process.extract(step.action, sorted(step.options), scorer=fuzz.ratio, limit=3) if unlisted else []
        return f" (The nearest actions on offer: {'; '.join(match[0] for match in nearest)})" if nearest else ""

    progress = [0.0, *(step.progress for step in episode.steps)]
    lines = [
        f"Step {t}{marks(step, progress[t])}: "
        f"{_line(episode.messages[step.message].content or step.action)} -> {_line(step.observation)}{instead(step)}"
        for t, step in enumerate(episode.steps)
    ]
    reward = "" if episode.reward is None else f", with a reward of {episode.reward:.0%}"
    return "\n".join([*lines, f"Result: {episode.outcome}{reward}"])


def describe_attention(analysis: Analysis) -> str:
    """All of C, as each segment's share of each step's attention to memory.

    Shares are rounded to 5%, so that the last bits of a CPU's arithmetic seldom change a request and its hash.
    """
    share, segments = utilization_matrix(analysis.utilization, "share"), analysis.episode.memory.segments
    rows = (
        f"[{segment.id}] {' '.join('-' if np.isnan(value) else str(5 * round(20 * value)) for value in row)}"
        for segment, row in zip(segments, share, strict=True)
    )
    return "\n".join([f"Attention in percent, at steps 0 to {share.shape[1] - 1}:", *rows])


def _line(text: str) -> str:
    return " ".join(text.split())
