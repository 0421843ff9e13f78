"""Judge an edit without an environment, by replaying logs under it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from agmr.interp.context.actions import sides_of, wanted_case
from agmr.interp.context.prompt import last_prompt
from agmr.interp.context.splice import edit_episode
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import MATTERS, regressed
from agmr.interp.evidence.fidelity import proxy_note
from agmr.interp.evidence.margins import action_log_probs, token_log_probs, totals
from agmr.interp.evidence.probes import OptionChoice
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Case, Edit, Episode, Floats, Regression, Verdict
from agmr.interp.repair.asked import calls_for
from agmr.interp.repair.gates import Attempt, Outcome
from agmr.interp.repair.placebos import direction, placebos

_LEAST_ADVANTAGE = 0.25  # nats, over every control; chosen on the tuning half of `python -m benchmarks replay`


@dataclass(frozen=True)
class Preference:
    """`log_prob` is the whole wanted action's, and so mostly measures its length. Decoding decides at the forks, the
    tokens where two actions part: `forks` has log p(wanted token) - log p(taken token) at each.
    """

    log_prob: float
    forks: tuple[float, ...]

    @property
    def lead(self) -> float:
        """Above 0, greedy decoding between the two actions writes the wanted one."""
        return min(self.forks)


@dataclass(frozen=True)
class StepReplay:
    """What edits did to one step, and why that is the `outcome`. A control that was not needed has no figure.

    `advantages` has, for each placebo, how much higher the lead is under the edits than under that placebo.
    """

    outcome: Outcome
    reason: str
    before: Preference
    after: Preference
    advantages: dict[str, float] = field(default_factory=dict)
    direction: float | None = None

    @property
    def explanation(self) -> str:
        said = (
            f"{self.reason} The wanted action's log-probability went from {self.before.log_prob:.2f} to "
            f"{self.after.log_prob:.2f}, and its lead at the deciding token from {self.before.lead:+.2f} to "
            f"{self.after.lead:+.2f}."
        )
        said += "".join(f" Over the {name} placebo: {more:+.2f}." for name, more in self.advantages.items())
        return said if self.direction is None else f"{said} Direction: {self.direction:+.2f}."


def choice_at(model: Model, episode: Episode, step: int, wanted: str) -> Preference:
    """How the model chooses between `wanted` and the action taken at the step. It costs about one pass."""
    choice = OptionChoice.between(model, wanted_case(episode, step, wanted))
    if not choice.forks:
        raise InputError(f"{model.info.name} reads the wanted action and the action taken as the same tokens")
    (reading,), turn = choice.readings, last_prompt(model, sides_of(episode, step, wanted)[0]).length
    ids, start = reading.ids, min(turn, reading.picks[0][0])
    wanted_tokens = model.log_probs(ids, range(start, len(ids)))
    # From the last fork to the first, each rival token finds its whole prefix in the KV cache.
    picks = [
        wanted_tokens[at - start] if token == ids[at] else model.log_probs((*ids[:at], token), [at])[0]
        for at, token in reversed(reading.picks)
    ]
    return Preference(float(wanted_tokens[turn - start : -1].sum()), choice.at_forks(np.array(picks[::-1])))


def replay_step(
    model: Model,
    episode: Episode,
    edits: Sequence[Edit],
    step: int,
    wanted: str,
    *,
    min_gain: float = MATTERS,
    before: Preference | None = None,
    endpoint: Endpoint | None = None,
) -> StepReplay:
    """Accept edits that turn the model's choice to `wanted`, and not merely by mentioning it. No other step is read.

    To judge many edits to one step, pass its `choice_at` as `before`, which saves a pass each time.
    """
    before = before or choice_at(model, episode, step, wanted)
    found = _by_choice(before, choice_at(model, edit_episode(episode, edits), step, wanted), min_gain)
    return _controlled(model, Case(episode, step, wanted), edits, found, endpoint)


@dataclass(frozen=True)
class StepOnlyReplay:
    """The search's gate for a step of a log that an edit fixes. The search itself has read the other steps."""

    model: Model

    def judge(self, attempt: Attempt) -> Verdict:
        # A prune mentions nothing, so it need only turn the choice at no cost to the wanted action.
        gain = 0 if all(edit.kind == "prune" for edit in attempt.edits) else MATTERS
        found = replay_step(
            self.model, attempt.episode, attempt.edits, attempt.step or 0, attempt.wanted, min_gain=gain
        )
        return attempt.verdict("replayed", found.outcome, found.explanation)


@dataclass(frozen=True)
class Replay:
    """Accepts edits that `replay_step` would, if no other step regresses, here or in `others`.

    With no wanted action, as for a prune, they must shorten the prompt instead. A language model on the `endpoint`
    takes the place of the controls, and the local model need then only move toward the wanted action.
    """

    model: Model
    others: Sequence[Analysis] = ()
    min_gain: float = MATTERS
    endpoint: Endpoint | None = None

    def judge(self, attempt: Attempt) -> Verdict:
        model, log, step = self.model, attempt.episode, attempt.step
        case = Case(log, step, attempt.wanted) if attempt.wanted and step is not None else None
        scores, choices, lengths = [], [], []
        for episode in (log, edit_episode(log, attempt.edits)):
            # Each memory's calls stay together, so that they share its KV cache.
            scores.append(token_log_probs(model, episode))
            lengths.append(len(last_prompt(model, episode).ids))
            choices += [choice_at(model, episode, case.step, case.wanted)] if case else []
        regressions = list(_regressions(attempt.episode_id, log, totals(scores[0]), totals(scores[1]), skip=step))
        for other in self.others:
            pair = (other.episode, edit_episode(other.episode, carried_over(attempt.edits, log, other.episode)))
            before, after = (action_log_probs(model, episode) for episode in pair)
            regressions += _regressions(other.id, other.episode, before, after, skip=None)
        change = lengths[1] - lengths[0]
        if case:
            found = _by_choice(choices[0], choices[1], self.min_gain)
            if regressions:
                found = replace(found, outcome="rejected", reason="Another step's action became less likely.")
            found = _controlled(model, case, attempt.edits, found, self.endpoint)
            outcome, said = found.outcome, found.explanation
        else:
            outcome = "accepted" if change < 0 and not regressions else "rejected"
            said = "No wanted action was named, so only a shorter memory counts as a gain."
        return attempt.verdict(
            "replayed",
            outcome,
            f"{said} Regressions: {len(regressions)}. Tokens: {change:+d}.",
            before=choices[0].log_prob if case else None,
            after=choices[1].log_prob if case else None,
            token_change=change,
            regressions=tuple(regressions),
            proxy=proxy_note(model.info.name, log, scores[0]),
        )


def _by_choice(before: Preference, after: Preference, min_gain: float) -> StepReplay:
    outcome: Outcome
    if before.lead > 0 and after.lead > 0:
        outcome, reason = "unproven", "This model chose the wanted action even without the edit, so it cannot tell."
    elif after.log_prob - before.log_prob < min_gain:
        outcome, reason = "rejected", f"The wanted action gained less than {min_gain:g} nats."
    elif after.lead <= before.lead:
        outcome, reason = "rejected", "The wanted action gained nothing on the action taken."
    elif after.lead <= 0:
        outcome, reason = "unproven", "The model moved toward the wanted action, but still does not choose it."
    else:
        outcome, reason = "accepted", "The model's choice changed to the wanted action."
    return StepReplay(outcome, reason, before, after)


def _controlled(
    model: Model, case: Case, edits: Sequence[Edit], found: StepReplay, endpoint: Endpoint | None
) -> StepReplay:
    """Put a change of choice to each control in turn, until one fails. Prunes mention nothing, so they need none."""
    if found.outcome == "rejected" or found.before.lead > 0 or all(edit.kind == "prune" for edit in edits):
        return found
    if endpoint:
        action, why = calls_for(endpoint, case, edits)
        named = {case.wanted: "the wanted action", case.taken: "the action taken"}.get(action, "neither action")
        reason = (
            f"The model moved toward the wanted action. {endpoint.model} reads the edit as asking for {named}: {why}"
        )
        return replace(found, outcome="accepted" if action == case.wanted else "rejected", reason=reason)
    if found.outcome != "accepted":
        return found
    fork = found.before.forks.index(found.before.lead)  # where the model was most wrong
    for name, placebo in placebos(edits, case.wanted):
        control = choice_at(model, edit_episode(case.episode, placebo), case.step, case.wanted)
        found = replace(found, advantages=found.advantages | {name: found.after.forks[fork] - control.forks[fork]})
        if found.advantages[name] < _LEAST_ADVANTAGE:
            reason = "The choice changed, but a placebo that asks for nothing does about as well in the edit's place."
            return replace(found, outcome="unproven", reason=reason)
    found = replace(found, direction=(toward := direction(model, case, edits)))
    if toward < _LEAST_ADVANTAGE:
        reason = "The choice changed, but the model does not read the edit as asking for the wanted action."
        return replace(found, outcome="unproven", reason=reason)
    return found


def _regressions(id_: str, episode: Episode, before: Floats, after: Floats, skip: int | None) -> Iterator[Regression]:
    for t, step in enumerate(episode.steps):
        if t != skip and not step.rejected and regressed(before[t], after[t]):
            yield Regression(id_, t, float(before[t] - after[t]))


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
