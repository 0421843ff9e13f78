"""Classify an episode from C and a reflection."""

import numpy as np

from agmr.interp.evidence.thresholds import Thresholds
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.records import Analysis, Finding, Floats, Memory, Pattern, Reflection


def classify(analysis: Analysis, reflection: Reflection, thresholds: Thresholds | None = None) -> Finding | None:
    """The episode's pattern, or None for an episode with no fault and nothing to remove."""
    limits, memory = thresholds or Thresholds(), analysis.episode.memory
    share = utilization_matrix(analysis.utilization, "share")
    if reflection.step is not None:
        return _at_step(memory, share[:, reflection.step], reflection, limits)
    if analysis.episode.success:
        return _redundant(memory, share, reflection, limits)
    if analysis.episode.success is None:
        return None
    return Finding("inconclusive", None, (), "The episode failed, but its text does not show at which step.")


def _redundant(memory: Memory, share: Floats, reflection: Reflection, limits: Thresholds) -> Finding | None:
    even = 1 / max(len(memory.segments), 1)
    rows = {id_: row[~np.isnan(row)] for id_ in reflection.irrelevant for row in [share[memory.row(id_)]]}
    idle = {
        id_: row
        for id_, row in rows.items()
        # No attention at all means out of reach, which says nothing about need.
        if row.any() and row.mean() < limits.redundant_mean_lift * even and row.max() < limits.redundant_max_lift * even
    }
    if not idle:
        return None
    mean, peak = max(row.mean() for row in idle.values()), max(row.max() for row in idle.values())
    explanation = (
        f"The episode succeeded while {', '.join(idle)} got at most {mean:.1%} of the attention to memory on average "
        f"and {peak:.1%} at any step; an even share is {even:.1%}."
    )
    return Finding("redundant", None, tuple(idle), explanation)


def _at_step(memory: Memory, column: Floats, reflection: Reflection, limits: Thresholds) -> Finding:
    def found(pattern: Pattern, explanation: str, *segments: str) -> Finding:
        sentence = f"At step {reflection.step}, {explanation}."
        return Finding(pattern, reflection.step, segments, sentence, reflection.wanted, reflection.before)

    share = {s.id: float(value) for s, value in zip(memory.segments, column, strict=True) if not np.isnan(value)}
    relevant = [id_ for id_ in reflection.relevant if id_ in share]
    if not relevant:
        if reflection.wanted:
            return found("absent", f'nothing in the prompt\'s memory called for "{reflection.wanted}"')
        if reflection.relevant:
            return found("absent", f"{', '.join(reflection.relevant)} had not yet arrived in the prompt")
        return found(
            "inconclusive", "the agent went wrong, but neither the right action nor a relevant segment is known"
        )
    target = max(relevant, key=share.__getitem__)
    if share[target] == 0:
        return found("unreachable", f"{target} was outside the heads' window, or cut off", target)
    rivals = [id_ for id_ in reflection.irrelevant if id_ in share and id_ not in relevant]
    rival = max(rivals, key=share.__getitem__, default=None)
    got = f"{share[target]:.0%} of the attention to memory"
    if rival is not None and share[rival] > share[target]:
        return found(
            "distracted", f"the irrelevant {rival} got {share[rival]:.0%}, and {target} only {got}", rival, target
        )
    if share[target] >= limits.attended(len(share)):
        return found("attended-but-wrong", f"{target} got {got}, and the action was still wrong", target)
    top = max(share, key=share.__getitem__)
    instead = "" if top == target else f", while {top} got {share[top]:.0%}"
    return found("missed", f"{target} was needed but got only {got}{instead}", target)
