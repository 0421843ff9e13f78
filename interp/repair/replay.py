"""Judge an edit without an environment, by replaying logs under it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agmr.interp.context.actions import at_step
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.context.splice import edit_episode
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import MATTERS, action_log_probs
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Edit, Episode, Floats, Regression, Verdict

# Any edit moves a long turn's log-probability by more than MATTERS, so a regression must also be this share of it.
_REGRESSION_SHARE = 0.05


def replay(
    model: Model,
    analysis: Analysis,
    edits: Sequence[Edit],
    step: int | None,
    wanted: str,
    others: Sequence[Analysis] = (),
    min_gain: float = MATTERS,
) -> Verdict:
    """Accept edits that raise the wanted action by `min_gain` nats and more than the one taken, with no regression.

    With no wanted action, as for a prune, they must shorten the prompt instead.
    """
    episodes = (analysis.episode, edit_episode(analysis.episode, edits))
    scores, aims, lengths = [], [], []
    for episode in episodes:  # each memory's calls stay together, so that they share its keys
        prompts = episode_prompts(model, episode)
        scores.append(action_log_probs(model, prompts))
        lengths.append(len(prompts[-1].ids))
        if wanted and step is not None:
            aims.append(float(action_log_probs(model, episode_prompts(model, at_step(episode, step, wanted)))[0]))
    regressions = list(_regressions(analysis, scores[0], scores[1], skip=step))
    for other in others:
        pair = (other.episode, edit_episode(other.episode, _carried_over(edits, analysis.episode, other.episode)))
        before, after = (action_log_probs(model, episode_prompts(model, episode)) for episode in pair)
        regressions += _regressions(other, before, after, skip=None)
    change = lengths[1] - lengths[0]
    if aims and step is not None:
        taken = [float(own[step]) for own in scores]
        # An edit that only teaches the action's form raises both, and changes no choice.
        rival = taken[1] - taken[0] if wanted != analysis.episode.steps[step].action else -math.inf
        helps = min_gain <= aims[1] - aims[0] > rival
        said = (
            f"The wanted action's log-probability went from {aims[0]:.2f} to {aims[1]:.2f}, and that of the action "
            f"taken from {taken[0]:.2f} to {taken[1]:.2f}. It must gain {min_gain:g}, and more than the other."
        )
    else:
        helps, said = change < 0, "No wanted action was named, so only a shorter memory counts as a gain."
    return Verdict(
        episode=analysis.id,
        edits=tuple(edits),
        evidence="replayed",
        accepted=helps and not regressions,
        explanation=f"{said} Regressions: {len(regressions)}. Tokens: {change:+d}.",
        before=aims[0] if aims else None,
        after=aims[1] if aims else None,
        token_change=change,
        regressions=tuple(regressions),
    )


def _regressions(analysis: Analysis, before: Floats, after: Floats, skip: int | None) -> Iterator[Regression]:
    for t, step in enumerate(analysis.episode.steps):
        drop = float(before[t] - after[t])
        if t != skip and not step.rejected and drop > max(MATTERS, -_REGRESSION_SHARE * before[t]):
            yield Regression(analysis.id, t, drop)


def _carried_over(edits: Sequence[Edit], source: Episode, target: Episode) -> list[Edit]:
    """The same edits for another log, whose segments are matched by their text."""
    texts = {segment.id: segment.text.split() for segment in source.memory.segments}
    carried = []
    for edit in edits:
        twins = [s.id for s in target.memory.segments if s.text.split() == texts.get(edit.segment)]
        if edit.segment and not twins:
            raise InputError(f"{target.task.id} cannot check this edit: its memory lacks the text of {edit.segment}")
        carried.append(replace(edit, segment=edit.segment if edit.segment in twins or not twins else twins[0]))
    return carried
