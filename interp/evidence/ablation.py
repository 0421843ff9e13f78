"""The causal check: how much less likely each action becomes without a segment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from agmr.interp.context.prompt import episode_prompts, is_measured
from agmr.interp.evidence.interventions import Intervention, Removal, masking
from agmr.interp.evidence.margins import margins
from agmr.interp.protocols import Model
from agmr.interp.records import (
    RETRIEVED,
    Ablation,
    AblationMethod,
    Analysis,
    Case,
    Episode,
    Finding,
    Memory,
)

MATTERS = 0.5  # nats: a segment whose loss costs an action more than this was used for it
_REGRESSION_SHARE = 0.05
_WITHOUT: dict[str, Callable[[Sequence[str]], Intervention]] = {"mask": masking, "remove": Removal}


def ablations(
    model: Model,
    episode: Episode,
    method: AblationMethod = "mask",
    segments: Sequence[str] | None = None,
    only: Case | None = None,
) -> Iterator[Ablation]:
    """The fall in each step's margin without each segment, or in that of `only` one case, filled a row at a time.

    Rows go from last to first, so each pass reuses the KV cache of everything before its segment.
    """
    cases = [only] if only else [Case(episode, t) for t in range(len(episode.steps))]
    prompts, whole = episode_prompts(model, episode), margins(model, cases)
    drops = np.full((len(episode.memory.segments), len(cases)), np.nan, np.float32)
    for row, segment in reversed(list(enumerate(episode.memory.segments))):
        if segments is None or segment.id in segments:
            if any(held := [segment.id in prompts[case.step].segments for case in cases]):
                drops[row, held] = (whole - margins(model, cases, _WITHOUT[method]([segment.id])))[held]
            yield Ablation(method, drops.copy(), whole)


def regressed(before: float, after: float) -> bool:
    """Any edit moves a long action's log-probability by more than MATTERS, so a regression is also a share of it."""
    return before - after > max(MATTERS, -_REGRESSION_SHARE * before)


def with_ablation(analysis: Analysis, ablation: Ablation | None) -> Analysis:
    """The analysis, with each finding saying whether the ablation bears it out."""
    if ablation is None:
        return analysis
    memory, findings = analysis.episode.memory, [f for f in analysis.findings if f.pattern != "similar-but-useless"]
    if idle := idle_segments(memory, ablation, [s.id for s in memory.segments if s.source == RETRIEVED]):
        said = f"{', '.join(idle)} came into the prompt by similarity, and no action depended on it."
        useless = _checked(Finding("similar-but-useless", None, tuple(idle), said), memory, ablation)
        findings.append(replace(useless, evidence="experiment"))
    return replace(analysis, findings=tuple(_checked(f, memory, ablation) for f in findings), ablation=ablation)


def is_current(ablation: Ablation, episode: Episode) -> bool:
    """Whether the episode has gained no step since. One that was not measured then has no log-probability."""
    lacking = np.isnan(ablation.drops).all(axis=0) & (ablation.log_probs == 0)
    return not any(lacks and is_measured(step) for lacks, step in zip(lacking, episode.steps, strict=True))


def idle_segments(memory: Memory, ablation: Ablation | None, ids: Sequence[str]) -> list[str]:
    """Those of `ids` that ablation shows no action to have needed."""
    rows = {id_: ablation.drops[memory.row(id_)] for id_ in ids} if ablation else {}
    return [id_ for id_, row in rows.items() if not np.isnan(row).all() and np.nanmax(row) <= MATTERS]


def _checked(finding: Finding, memory: Memory, ablation: Ablation) -> Finding:
    if finding.tested:
        return finding
    rows = ablation.drops[[memory.row(id_) for id_ in finding.segments]]
    without = "Masking" if ablation.method == "mask" else "Removing"
    if finding.step is None and finding.segments:
        needed = [id_ for id_, row in zip(finding.segments, rows, strict=True) if (row > MATTERS).any()]
        if not needed and np.isnan(rows).all(axis=1).any():
            return finding
        holds, named = not needed, ", ".join(needed) or "any of them"
        said = f"{without} {named} costs an action up to {np.nanmax(rows):.2f} nats."
        if holds and finding.pattern == "inconclusive":
            said = f"No action needed {', '.join(finding.segments)}. {said}"
            return replace(finding, pattern="redundant", explanation=said, ablation="confirmed", evidence="experiment")
    elif (
        finding.pattern == "summary-drift"
        or finding.step is None
        or not finding.segments
        or np.isnan(drop := float(rows[0, finding.step]))
    ):  # what a segment lacks cannot be masked
        return finding
    else:
        # A segment that misled or distracted must have raised the action; one that was missed must not have moved it.
        holds = drop > MATTERS if finding.pattern in ("attended-but-wrong", "distracted") else abs(drop) <= MATTERS
        said = f"{without} {finding.segments[0]} changes that action's log-probability by {-drop:+.2f} nats."
    if finding.pattern == "inconclusive":  # there is no pattern to bear out
        return replace(finding, ablation_explanation=said)
    return replace(finding, ablation="confirmed" if holds else "contradicted", ablation_explanation=said)
