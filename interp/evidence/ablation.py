"""The causal check: how much less likely each action becomes without a segment."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from agmr.interp.context.prompt import Prompt, episode_prompts, passes
from agmr.interp.context.splice import edit_episode
from agmr.interp.protocols import Model
from agmr.interp.records import RETRIEVED, Ablation, AblationMethod, Analysis, Edit, Episode, Finding, Floats, Memory

MATTERS = 0.5  # nats: a segment whose loss costs an action more than this was used for it
_REGRESSION_SHARE = 0.05


def action_log_probs(model: Model, prompts: Sequence[Prompt], masked: str = "") -> Floats:
    """Each step's log p(action | prompt), with one segment's scored tokens hidden. One pass scores every step."""
    return totals(token_log_probs(model, prompts, masked))


def token_log_probs(model: Model, prompts: Sequence[Prompt], masked: str = "") -> list[Floats]:
    """The same for each token of each action. A step that is not measured has none."""
    found = [np.zeros(0, np.float32)] * len(prompts)
    for steps in passes(prompts):
        last = prompts[steps[-1]]
        values = model.log_probs(last.ids, [p for t in steps for p in prompts[t].action], last.segments.get(masked, ()))
        found[steps.start : steps.stop] = np.split(values, np.cumsum([len(prompts[t].action) for t in steps[:-1]]))
    return found


def totals(log_probs: Sequence[Floats]) -> Floats:
    return np.array([values.sum() for values in log_probs], np.float32)


def ablations(
    model: Model, episode: Episode, method: AblationMethod = "mask", segments: Sequence[str] | None = None
) -> Iterator[Ablation]:
    """The ablation matrix, filled one row at a time. `mask` hides a segment from attention; `remove` cuts its text.

    Rows go from last to first, so each pass reuses the keys of everything before its segment.
    """
    prompts = episode_prompts(model, episode)
    whole = action_log_probs(model, prompts)
    drops = np.full((len(episode.memory.segments), len(prompts)), np.nan, np.float32)
    for row, segment in reversed(list(enumerate(episode.memory.segments))):
        if segments is not None and segment.id not in segments:
            continue
        if any(held := [segment.id in prompt.segments for prompt in prompts]):
            if method == "mask":
                without = action_log_probs(model, prompts, segment.id)
            else:
                without = action_log_probs(
                    model, episode_prompts(model, edit_episode(episode, [Edit("prune", segment.id)]))
                )
            drops[row, held] = (whole - without)[held]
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
        findings.append(Finding("similar-but-useless", None, tuple(idle), said))
    return replace(analysis, findings=tuple(_checked(f, memory, ablation) for f in findings), ablation=ablation)


def idle_segments(memory: Memory, ablation: Ablation | None, ids: Sequence[str]) -> list[str]:
    """Those of `ids` that ablation shows no action to have needed."""
    rows = {id_: ablation.drops[memory.row(id_)] for id_ in ids} if ablation else {}
    return [id_ for id_, row in rows.items() if not np.isnan(row).all() and np.nanmax(row) <= MATTERS]


def _checked(finding: Finding, memory: Memory, ablation: Ablation) -> Finding:
    if finding.tested:
        return finding
    rows = ablation.drops[[memory.row(id_) for id_ in finding.segments]]
    without = "Masking" if ablation.method == "mask" else "Removing"
    if finding.pattern in ("redundant", "similar-but-useless"):
        needed = [id_ for id_, row in zip(finding.segments, rows, strict=True) if (row > MATTERS).any()]
        if not needed and np.isnan(rows).all(axis=1).any():
            return finding
        holds, named = not needed, ", ".join(needed) or "any of them"
        said = f"{without} {named} costs an action up to {np.nanmax(rows):.2f} nats."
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
    return replace(finding, ablation="confirmed" if holds else "contradicted", ablation_explanation=said)
