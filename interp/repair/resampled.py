"""Let the user's own model decide: which rule is behind a step, and whether an edit mends it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from agmr.interp.audit.resample import Fault, Question, Resampler, repetition
from agmr.interp.context.fit import BUDGET
from agmr.interp.context.prompt import is_measured, shown_at
from agmr.interp.context.rough import message_size
from agmr.interp.context.shorten import Shortener
from agmr.interp.context.splice import edit_episode
from agmr.interp.context.steps import as_logged
from agmr.interp.evidence.rates import Rate, RateChange, Resampling, Variant, falling
from agmr.interp.records import Case, Edit, Episode, Finding, Pattern, Regression, Verdict
from agmr.interp.repair.gates import Attempt, Outcome
from agmr.interp.repair.replay import carried_over

FINE_STEPS = 3
_HARMLESS = 0.25  # the most that the interval of a rise in faults may reach, if an edit is to pass on that alone


def resampled_causes(
    resampler: Resampler, case: Case, shortlist: Sequence[str], rule: str | None
) -> tuple[Resampling, tuple[Finding, ...]]:
    """Cut each rule of the shortlist, and the broken `rule`. No API can boost a rule, so that one is repeated instead.

    With neither a rule nor a wanted action, there are no findings: the rates tell what the logged action rests on.
    """
    episode, known = case.episode, resampler.fault(case, rule)
    fault, cut = known or repetition(case), list(dict.fromkeys([*shortlist, *filter(None, [rule])]))
    tried: list[tuple[str, Literal["cut", "repeated"]]] = [(id_, "cut") for id_ in cut]
    tried = [*((id_, "repeated") for id_ in ([rule] if rule else shortlist) if known), *tried]
    questions = [
        Question(case, fault, edit_episode(episode, [Edit("prune", id_)]))
        if kind == "cut"
        else Question(case, fault, episode, episode.memory.segments[episode.memory.row(id_)].text)
        for id_, kind in tried
    ]
    logged, *rates = resampler.rates([Question(case, fault, episode), *questions])
    variants = tuple(Variant(*variant, rate) for variant, rate in zip(tried, rates, strict=True))
    found = Resampling(resampler.endpoint.model, fault.phrase, logged, variants)
    return found, tuple(_findings(found, case, rule)) if known else ()


def _findings(found: Resampling, case: Case, rule: str | None) -> Iterator[Finding]:
    def finding(pattern: Pattern, segments: tuple[str, ...], said: str) -> Finding:
        sentence = f"At step {case.step} on {found.model}, {said}."
        made = Finding(pattern, case.step, segments, sentence, case.wanted, evidence="resampled", rule=rule or "")
        return replace(made, ablation="confirmed") if segments else made

    changes = [RateChange(found.logged, v.rate) for v in found.variants]
    held = [(changes[n], found.variants[n]) for n in falling(changes)]
    for change, v in held:
        said = f"with {v.segment} {v.kind}, the samples that {found.counted} go {change}"
        if v.kind == "repeated":
            yield finding("missed", (v.segment,), said)
        elif rule in (None, v.segment):
            yield finding("attended-but-wrong", (v.segment,), said)
        else:
            yield finding("distracted", (v.segment, rule or ""), said)
    if not held:
        unlowered = f"none of {len(changes)} experiments lowers that beyond the chance of so many; --samples draws more"
        why = unlowered if found.logged.hits else "this prompt does not bring the fault"
        yield finding("inconclusive", (), f"{found.logged} samples {found.counted}, and {why}")


def resampled_verdict(
    resampler: Resampler,
    attempt: Attempt,
    aim: tuple[Case, Fault] | None,
    fine: Sequence[tuple[str, Case]],
    tries: int = 1,
) -> Verdict:
    """Accept edits that lower the rate of the `aim`'s fault beyond chance, and raise none at a `fine` step.

    Each fine step comes with its episode's id. With no aim, as for a prune, those steps must be shown to be unharmed.
    `tries` counts the edits that have been sampled for this episode, with these: one of many passes by chance.
    """
    watched = [*filter(None, [aim]), *((case, resampler.lapse(case)) for _, case in fine)]
    edited = [edit_episode(c.episode, carried_over(attempt.edits, attempt.episode, c.episode)) for c, _ in watched]
    questions = [Question(case, fault, case.episode) for case, fault in watched]
    rates = resampler.rates(
        [*questions, *(replace(q, shown=shown_episode) for q, shown_episode in zip(questions, edited, strict=True))]
    )
    changes = [RateChange(*pair) for pair in zip(rates[: len(watched)], rates[len(watched) :], strict=True)]
    main, others = changes[0] if aim else None, changes[bool(aim) :]
    pooled = RateChange(*(sum((getattr(c, side) for c in others), Rate(0, 0)) for side in ("before", "after")))
    regressions = [
        Regression(id_, case.step, change.size)
        for (id_, case), change in zip(fine, others, strict=True)
        if change.rises or (pooled.rises and change.size > 0)
    ]
    tokens = _size(edit_episode(attempt.episode, attempt.edits)) - _size(attempt.episode)
    outcome, reason = _outcome(main, pooled, bool(regressions), tokens, tries)
    said = [reason]
    if aim and main:
        said += [f"At step {aim[0].step} on {resampler.endpoint.model}, the samples that {aim[1].phrase} go {main}."]
    if fine:
        steps = f"{len(fine)} steps that were" if fine[1:] else "a step that was"
        said += [f"At {steps} fine, those that {watched[-1][1].phrase} go {pooled}."]
    said += [f"Regressions: {len(regressions) if fine else 'no other step was sampled'}. Tokens: about {tokens:+d}."]
    before, after = (main.before.share, main.after.share) if main else (None, None)
    return attempt.verdict(
        "resampled",
        outcome,
        " ".join(said),
        before=before,
        after=after,
        token_change=tokens,
        regressions=tuple(regressions),
    )


def _outcome(
    main: RateChange | None, fine: RateChange, regressed: bool, tokens: int, tries: int
) -> tuple[Outcome, str]:
    if regressed:
        return "rejected", "A step that was fine got worse."
    if main is None and tokens >= 0:
        return "rejected", "No fault was named, so only a shorter memory counts as a gain."
    if main is None and fine.interval[1] > _HARMLESS:
        return "unproven", "There are too few samples to rule out harm; --samples draws more."
    if main is None or main.falls(tries):
        return "accepted", "The fault became rarer." if main else "The memory is shorter, and no step got worse."
    if not main.before.hits and not main.rises:
        return "unproven", "This model did not make the mistake even without the edit, so it cannot tell."
    if main.size < 0:
        among = f", for one of the {tries} edits that were tried" * (tries > 1)
        return "unproven", f"The fault became rarer, but not beyond chance{among}; --samples draws more."
    return "rejected", "The fault became no rarer."


def with_prompt(episode: Episode, step: int) -> Case:
    """A step that was not measured gets a prompt of its own, which is shortened unless the log is short that far."""
    if is_measured(episode.step(step)):
        return Case(episode, step)
    own = as_logged(episode).steps[step]
    if sum(map(message_size, shown_at(episode, own)[0])) > BUDGET:
        own = Shortener(episode).shortened(own)
    return Case(replace(episode, steps=(*episode.steps[:step], own, *episode.steps[step + 1 :])), step)


def _size(episode: Episode) -> int:
    return sum(message_size(episode.messages[n]) for n in {placement.message for placement in episode.placements})
