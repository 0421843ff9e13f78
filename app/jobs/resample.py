"""What `explain` and `verify` need to resample a step on the user's endpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
from agmr.interp.records import Analysis, Case, Verdict
from agmr.interp.repair.gates import Attempt
from agmr.interp.repair.resampled import resampled_verdict, with_prompt


def resampler_for(analysis: Analysis, judges: Judges, samples: int, progress: OnProgress) -> Resampler | None:
    if not judges.endpoint:
        return None
    if analysis.episode.external:
        raise InputError(f"episode {analysis.id} attended to stored keys and values, and an endpoint takes only text")
    return Resampler(judges.endpoint, judges.panel(analysis.episode.memory.segments), samples, progress)


@dataclass(frozen=True)
class Resample:
    """The gate that samples a step with the edits and without. `rule` is the user's word on the rule that it broke."""

    resampler: Resampler
    analysis: Analysis
    rule: str | None
    others: Sequence[Analysis]
    fine_steps: int
    store: Store | None

    def judge(self, attempt: Attempt) -> Verdict:
        analysis, store, aim = self.analysis, self.store, None
        if self.rule is not None and self.rule not in {segment.id for segment in analysis.episode.memory.segments}:
            raise InputError(f"episode {analysis.id} has no segment {self.rule!r}")
        if (step := self._step(attempt)) is not None:
            case = with_prompt(analysis.episode, step)
            case = wanted_case(case.episode, step, attempt.wanted) if attempt.wanted else case
            breach = None if attempt.wanted else breach_at(analysis, step, self.rule, store)
            rule = self.rule or (breach.rule if breach else None)
            aim = case, self.resampler.fault(case, rule) or self.resampler.breach()
        candidates = [_fine(analysis, step, store), *(_fine(other, None, store) for other in self.others)]
        in_turn = filter(None, chain.from_iterable(zip_longest(*candidates)))
        fine, earlier = (
            list(islice(in_turn, self.fine_steps * len(candidates))),
            store.verdict_log(analysis.id) if store else (),
        )
        tried = {verdict.edits for *_, verdict, _ in earlier if verdict.evidence == "resampled"}
        return resampled_verdict(self.resampler, attempt, aim, fine, len(tried | {tuple(attempt.edits)}))

    def _step(self, attempt: Attempt) -> int | None:
        """A prune needs no fault to mend, but has one where a rule was broken."""
        if attempt.step is not None or attempt.wanted or self.rule or not attempt.only_shortens:
            return critical_step(self.analysis, attempt.step)
        step = next((finding.step for finding in self.analysis.findings if finding.step is not None), None)
        return step if step is not None and breach_at(self.analysis, step, None, self.store) else None


def _fine(analysis: Analysis, skip: int | None, store: Store | None) -> Iterator[tuple[str, Case]]:
    """Steps with no error, breach or finding, spread over the log."""
    episode, breaches = analysis.episode, breaches_of(analysis, store)
    doubted = {skip, *(breach.step for breach in breaches), *(finding.step for finding in analysis.findings)}
    arrived = min((placement.message for placement in episode.placements), default=0)
    for t in dict.fromkeys(ranked_steps(episode)):
        if t not in doubted and not episode.steps[t].rejected and episode.steps[t].message > arrived:
            yield analysis.id, with_prompt(episode, t)
