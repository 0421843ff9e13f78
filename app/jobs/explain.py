"""Which segments worked for or against an action, and whether the experiment bears that out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from agmr.app.jobs.ablate import critical_step
from agmr.app.jobs.resample import resampler_for
from agmr.app.results.breaches import breach_at
from agmr.app.results.episode import Result, as_result, store_for
from agmr.app.setup.judges import Judges
from agmr.app.setup.models import as_embedder, model_of
from agmr.app.setup.settings import DEFAULT_EMBEDDER, OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.audit.resample import SAMPLES
from agmr.interp.context.actions import measured_cases, wanted_case
from agmr.interp.context.prompt import is_measured
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError, StoreError
from agmr.interp.evidence.experiments import Explanation, effects_of, redundancy, run_experiments, step_influences
from agmr.interp.evidence.fidelity import proxy_note_until
from agmr.interp.evidence.interventions import steerable
from agmr.interp.findings import is_known_wrong
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Analysis, Case, Finding, Floats, Influence, Reach
from agmr.interp.repair.resampled import resampled_causes
from agmr.interp.repair.shortlist import joint_evidence, text_evidence, top


def explain(
    episode: str | Analysis,
    step: int | None = None,
    *,
    wanted: str | None = None,
    segment: str | None = None,
    reach: Reach | None = None,
    endpoint: str | Endpoint | None = None,
    endpoint_model: str | None = None,
    endpoint_options: Mapping[str, Any] | None = None,
    checks: PathLike | None = None,
    samples: int = SAMPLES,
    model: PathLike | Model | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Explanation | Result:
    """Find the segment that decides a step: every one is masked, and those whose masks do most are removed.

    `wanted` is the right action there, and `segment` the rule that called for it, where you know them. With none of
    the three, it returns the result with `.influence` filled for every step; with a store, that resumes.
    Influence has the `reach` "all" there and with an endpoint, and otherwise "action", which is quicker.

    With an `endpoint`, the local model and the text only give the shortlist. The step is sampled there `samples` times
    with each of those rules cut, and the judges that `audit` describes say which samples break the rule.
    """
    opened = store_for(episode, store)
    result = as_result(episode, opened)
    if reach not in (None, *get_args(Reach)):
        raise InputError(f"unknown reach {reach!r}: use all or action")
    judges = Judges.named(checks, endpoint, endpoint_model, endpoint_options, opened)
    resampler = resampler_for(result, judges, samples, progress)
    if step is None and wanted is None and segment is None and not resampler:
        if not result.episode.placements:
            raise InputError(f"episode {result.id} had no memory in its prompt, so there is nothing to explain")
        progress(0, 0, "Loading the model")
        return _every_step(steerable(model_of(result, model)), result, reach or "all", opened, progress)
    reach = reach or ("all" if resampler else "action")
    result.episode.step(step := critical_step(result, step))
    case = Case(result.episode, step) if wanted is None else wanted_case(result.episode, step, wanted)
    if wanted is None and (breach := breach_at(result, step, segment, opened)):
        segment = breach.rule
        with suppress(InputError):  # a judge may want what is no action
            case = wanted_case(result.episode, step, breach.wanted)
    share = result.scaled("share")[:, step]
    held = [s.id for s, value in zip(result.segments, share, strict=True) if not np.isnan(value)]
    if not is_measured(result.steps[step]) or not (held or segment):
        raise InputError(f"step {step} of episode {result.id} had no memory yet, or was not measured (analyze --steps)")
    if segment is not None and segment not in [s.id for s in result.segments]:
        raise InputError(f"the prompt of step {step} holds no segment {segment!r}")
    if segment is not None and segment not in held:
        said = f"At step {step}, {segment} was not in the prompt, so the agent could not have used it."
        absent = Finding("absent", step, (), said, case.wanted, evidence="experiment", rule=segment)
        return Explanation(result.id, step, case.wanted, reach, 0.0, effects_of(case, share), (absent,))
    progress(0, 0, "Loading the model")
    loaded = steerable(model_of(result, model))
    progress(0, 0, "Taking the gradient")
    note, filled = "" if resampler else proxy_note_until(loaded, result, step), _known(result, reach, opened)
    if np.isnan(filled.margins[step]) or filled.wanted[step] != case.wanted:
        filled = _with_column(filled, case, *next(step_influences(loaded, [case], reach)))
    if opened:
        opened.put_influence(result.id, filled)
    values = filled.values[:, step]
    explanation = Explanation(result.id, step, case.wanted, reach, float(filled.margins[step]), (), ())
    if resampler:
        text = text_evidence(as_embedder(DEFAULT_EMBEDDER), case)
        rows = top(joint_evidence(text, share, -values if case.wanted else values))
        resampled, findings = resampled_causes(resampler, case, [result.segments[row].id for row in rows], segment)
        explanation = replace(explanation, segments=effects_of(case, share, values), resampled=resampled)
    else:
        failed = wanted or segment or is_known_wrong(result, step)
        progress(0, 0, "Masking and removing rules")
        effects, findings, decides = run_experiments(loaded, case, values, share, bool(failed), segment)
        explanation = replace(explanation, segments=effects, proxy=note, decides=decides)
    explanation = replace(explanation, findings=tuple(replace(f, rule=segment or "") for f in findings))
    if opened:
        opened.put_explanation(explanation)
        if findings:
            opened.put_findings(replace(result, findings=explanation.findings))
    return explanation


def _every_step(model: Steerable, result: Result, reach: Reach, store: Store | None, progress: OnProgress) -> Result:
    filled = _known(result, reach, store)
    cases = [case for case in measured_cases(result.episode) if np.isnan(filled.margins[case.step])]
    progress(0, len(cases), "Taking gradients")
    for done, (case, column) in enumerate(zip(cases, step_influences(model, cases, reach), strict=True), 1):
        filled = _with_column(filled, case, *column)
        if store:
            store.put_influence(result.id, filled)
        progress(done, len(cases), "Taking gradients")

    def tested(finding: Finding) -> Finding:
        untested = finding.pattern in ("redundant", "inconclusive") and finding.step is None and not finding.tested
        return redundancy(model, result.episode, finding.segments) if untested and finding.segments else finding

    result = replace(result, influence=filled, findings=tuple(map(tested, result.findings)))
    if store:
        store.put_influence(result.id, filled)
        store.put_findings(result)
    return result


def _known(result: Result, reach: Reach, store: Store | None) -> Influence:
    with suppress(StoreError):  # a damaged one is made again
        if found := (store.influence(result.id, reach) if store else None):
            return found
    if result.influence and result.influence.reach == reach:
        return result.influence
    empty = np.full(result.matrix.shape, np.nan, np.float32)
    return Influence(reach, empty, empty[0].copy(), ("",) * len(result.steps))


def _with_column(known: Influence, case: Case, margin: float, column: Floats) -> Influence:
    values, margins, wanted = known.values.copy(), known.margins.copy(), list(known.wanted)
    values[:, case.step], margins[case.step], wanted[case.step] = column, margin, case.wanted
    return Influence(known.reach, values, margins, tuple(wanted))
