"""What `explain` and `verify` need to resample a step on the user's endpoint."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest

from agmr.app.jobs.ablate import critical_step
from agmr.app.results.breaches import breach_at, breaches_of
from agmr.app.setup.judges import Judges
from agmr.app.setup.settings import OnProgress
from agmr.cache.store import Store
from agmr.interp.audit.resample import Resampler
from agmr.interp.context.actions import wanted_case
from agmr.interp.context.steps import ranked_steps
from agmr.interp.errors import InputError
from agmr.interp.records import Analysis, Case, Edit, Verdict
from agmr.interp.repair.resampled import resampled_verdict, with_prompt


def resampler_for(analysis: Analysis, judges: Judges, samples: int, progress: OnProgress) -> Resampler | None:
    if not judges.endpoint:
        return None
    if analysis.episode.external:
        raise InputError(f"episode {analysis.id} attended to stored keys and values, and an endpoint takes only text")
    return Resampler(judges.endpoint, judges.panel(analysis.episode.memory.segments), samples, progress)


def verify_by_resampling(
    resampler: Resampler,
    analysis: Analysis,
    edits: Sequence[Edit],
    place: tuple[int | None, str | None, str | None],
    others: Sequence[Analysis],
    fine_steps: int,
    store: Store | None,
) -> Verdict:
    """`place` is the user's word on the step, the broken rule and the wanted action."""
    (step, rule, wanted), episode, aim = place, analysis.episode, None
    if rule is not None and rule not in {segment.id for segment in episode.memory.segments}:
        raise InputError(f"episode {analysis.id} has no segment {rule!r}")
    if any(named is not None for named in place) or any(edit.kind not in ("prune", "compress") for edit in edits):
        step = critical_step(analysis, step)
    else:
        with suppress(InputError):  # a prune needs no fault to mend, but has one where a rule was broken
            step = critical_step(analysis, None)
        step = step if step is not None and breach_at(analysis, step, None, store) else None
    if step is not None:
        case = with_prompt(episode, step)
        case = case if wanted is None else wanted_case(case.episode, step, wanted)
        breach = None if wanted else breach_at(analysis, step, rule, store)
        aim = case, resampler.fault(case, rule or (breach.rule if breach else None)) or resampler.breach()
    candidates = [_fine(analysis, step, store), *(_fine(other, None, store) for other in others)]
    fine = list(islice(filter(None, chain.from_iterable(zip_longest(*candidates))), fine_steps * len(candidates)))
    return resampled_verdict(resampler, analysis, edits, aim, fine)


def _fine(analysis: Analysis, skip: int | None, store: Store | None) -> Iterator[tuple[str, Case]]:
    """Steps with no error, breach or finding, spread over the log."""
    episode, breaches = analysis.episode, breaches_of(analysis, store)
    doubted = {skip, *(breach.step for breach in breaches), *(finding.step for finding in analysis.findings)}
    arrived = min((placement.message for placement in episode.placements), default=0)
    for t in dict.fromkeys(ranked_steps(episode)):
        if t not in doubted and not episode.steps[t].rejected and episode.steps[t].message > arrived:
            yield analysis.id, with_prompt(episode, t)
