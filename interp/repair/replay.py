"""Judge an edit without an environment, by replaying logs under it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from agmr.interp.context.actions import sides_of, wanted_case
from agmr.interp.context.edits import net_edits
from agmr.interp.context.prompt import episode_prompts, last_prompt
from agmr.interp.context.splice import edit_episode
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import MATTERS, action_log_probs, regressed, token_log_probs, totals
from agmr.interp.evidence.fidelity import proxy_note
from agmr.interp.evidence.margins import has_options
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Analysis, Case, Edit, Episode, Floats, Regression, Verdict
from agmr.interp.repair.gates import Attempt, MoreRight, Ruling
from agmr.interp.repair.placebos import direction, placebos
from agmr.interp.repair.preference import Preference, preference

Outcome = Literal["accepted", "rejected", "unproven"]

_LEAST_LEAD = 0.25  # nats, over every control; chosen on the tuning half of `agmr bench replay`


@dataclass(frozen=True)
class StepReplay:
    """What edits did to one step, and why that is the `outcome`. A control that was not needed has no figure.

    `leads` has, for each placebo, how much higher the margin is under the edits than under that placebo.
    """

    outcome: Outcome
    reason: str
    before: Preference
    after: Preference
    leads: dict[str, float] = field(default_factory=dict)
    direction: float | None = None

    @property
    def explanation(self) -> str:
        said = (
            f"{self.reason} The wanted action's log-probability went from {self.before.log_prob:.2f} to "
            f"{self.after.log_prob:.2f}, and its margin over the action taken from {self.before.margin:+.2f} to "
            f"{self.after.margin:+.2f}."
        )
        said += "".join(f" Lead over the {name} placebo: {lead:+.2f}." for name, lead in self.leads.items())
        return said if self.direction is None else f"{said} Direction: {self.direction:+.2f}."


def choice_at(model: Model, episode: Episode, step: int, wanted: str) -> Preference:
    """How the model chooses between `wanted` and the action taken at the step."""
    wanted_case(episode, step, wanted)
    return preference(model, *(last_prompt(model, side) for side in sides_of(episode, step, wanted)))


def replay_step(
    model: Model,
    episode: Episode,
    edits: Sequence[Edit],
    step: int,
    wanted: str,
    *,
    min_gain: float = MATTERS,
    before: Preference | None = None,
) -> StepReplay:
    """Accept edits that turn the model's choice to `wanted`, and not merely by mentioning it. No other step is read.

    To judge many edits to one step, pass its `choice_at` as `before`, which saves a pass each time.
    """
    before = before or choice_at(model, episode, step, wanted)
    found = _by_choice(before, choice_at(model, edit_episode(episode, edits), step, wanted), min_gain)
    return _controlled(model, Case(episode, step, wanted), edits, found)


@dataclass(frozen=True)
class Replayed(MoreRight):
    """The search's gate for logs: each step that an edit fixes must also pass the placebos.

    A step with options is exempt. The model itself chose there, so its choice is the outcome itself.
    """

    model: Steerable

    def judge(self, attempt: Attempt) -> Ruling:
        ruling, start = super().judge(attempt), self.model.tokens_read
        for case in attempt.fixed:
            if ruling.kept and not has_options(case):
                edits = net_edits(case.episode.memory, attempt.edited)
                # A prune mentions nothing, so it need only turn the choice at no cost to the wanted action.
                gain = 0 if all(edit.kind == "prune" for edit in edits) else MATTERS
                found = replay_step(self.model, case.episode, edits, case.step, case.wanted, min_gain=gain)
                ruling = Ruling(found.outcome == "accepted", reason=found.explanation)
        return replace(ruling, tokens=self.model.tokens_read - start)


def replay(
    model: Model,
    analysis: Analysis,
    edits: Sequence[Edit],
    step: int | None,
    wanted: str,
    others: Sequence[Analysis] = (),
    min_gain: float = MATTERS,
) -> Verdict:
    """Accept edits that `replay_step` would, if no other step regresses, here or in `others`.

    With no wanted action, as for a prune, they must shorten the prompt instead.
    """
    case = Case(analysis.episode, step, wanted) if wanted and step is not None else None
    scores, choices, lengths = [], [], []
    for episode in (analysis.episode, edit_episode(analysis.episode, edits)):
        # Each memory's calls stay together, so that they share its KV cache.
        prompts = episode_prompts(model, episode)
        scores.append(token_log_probs(model, prompts))
        lengths.append(len(prompts[-1].ids))
        choices += [choice_at(model, episode, case.step, wanted)] if case else []
    regressions = list(_regressions(analysis, totals(scores[0]), totals(scores[1]), skip=step))
    for other in others:
        pair = (other.episode, edit_episode(other.episode, carried_over(edits, analysis.episode, other.episode)))
        before, after = (action_log_probs(model, episode_prompts(model, episode)) for episode in pair)
        regressions += _regressions(other, before, after, skip=None)
    change = lengths[1] - lengths[0]
    if case:
        found = _by_choice(choices[0], choices[1], min_gain)
        if regressions:
            found = replace(found, outcome="rejected", reason="Another step's action became less likely.")
        found = _controlled(model, case, edits, found)
        outcome, said = found.outcome, found.explanation
    else:
        outcome = "accepted" if change < 0 and not regressions else "rejected"
        said = "No wanted action was named, so only a shorter memory counts as a gain."
    return Verdict(
        episode=analysis.id,
        edits=tuple(edits),
        evidence="replayed",
        accepted=outcome == "accepted",
        explanation=f"{said} Regressions: {len(regressions)}. Tokens: {change:+d}.",
        before=choices[0].log_prob if case else None,
        after=choices[1].log_prob if case else None,
        token_change=change,
        regressions=tuple(regressions),
        unproven=outcome == "unproven",
        proxy=proxy_note(analysis, scores[0]),
    )


def _by_choice(before: Preference, after: Preference, min_gain: float) -> StepReplay:
    outcome: Outcome
    if before.margin > 0 and after.margin > 0:
        outcome, reason = "unproven", "This model chose the wanted action even without the edit, so it cannot tell."
    elif after.log_prob - before.log_prob < min_gain:
        outcome, reason = "rejected", f"The wanted action gained less than {min_gain:g} nats."
    elif after.margin <= before.margin:
        outcome, reason = "rejected", "The wanted action gained nothing on the action taken."
    elif after.margin <= 0:
        outcome, reason = "unproven", "The model moved toward the wanted action, but still does not choose it."
    else:
        outcome, reason = "accepted", "The model's choice changed to the wanted action."
    return StepReplay(outcome, reason, before, after)


def _controlled(model: Model, case: Case, edits: Sequence[Edit], found: StepReplay) -> StepReplay:
    """Put a change of choice to each control in turn, until one fails. Prunes mention nothing, so they need none."""
    if found.outcome != "accepted" or all(edit.kind == "prune" for edit in edits):
        return found
    fork = found.before.margins.index(found.before.margin)  # where the model was most wrong
    for name, placebo in placebos(edits, case.wanted):
        control = choice_at(model, edit_episode(case.episode, placebo), case.step, case.wanted)
        found = replace(found, leads=found.leads | {name: found.after.margins[fork] - control.margins[fork]})
        if found.leads[name] < _LEAST_LEAD:
            reason = "The choice changed, but a placebo that asks for nothing does about as well in the edit's place."
            return replace(found, outcome="unproven", reason=reason)
    found = replace(found, direction=(toward := direction(model, case, edits)))
    if toward < _LEAST_LEAD:
        reason = "The choice changed, but the model does not read the edit as asking for the wanted action."
        return replace(found, outcome="unproven", reason=reason)
    return found


def _regressions(analysis: Analysis, before: Floats, after: Floats, skip: int | None) -> Iterator[Regression]:
    for t, step in enumerate(analysis.episode.steps):
        if t != skip and not step.rejected and regressed(before[t], after[t]):
            yield Regression(analysis.id, t, float(before[t] - after[t]))


def carried_over(edits: Sequence[Edit], source: Episode, target: Episode) -> list[Edit]:
    """The same edits for another log, whose segments are matched by their text."""
    texts = {segment.id: segment.text.split() for segment in source.memory.segments}
    carried = []
    for edit in edits:
        twins = [s.id for s in target.memory.segments if s.text.split() == texts.get(edit.segment)]
        if edit.segment and not twins:
            raise InputError(f"{target.task.id} cannot check this edit: its memory lacks the text of {edit.segment}")
        carried.append(replace(edit, segment=edit.segment if edit.segment in twins or not twins else twins[0]))
    return carried
