"""Run the causal check on an episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from agmr.app.results.episode import Result, as_result, store_for
from agmr.app.runtime.ablations import fill_ablation
from agmr.app.setup.models import model_of
from agmr.app.setup.settings import OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.context.actions import wanted_case
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import ablations
from agmr.interp.protocols import Model
from agmr.interp.records import AblationMethod, Analysis, Floats


@dataclass(frozen=True, eq=False)
class Contrast:
    """At one step: `margin` is log p(wanted) - log p(taken), and `pulls` its rise without each segment.

    A segment with a positive pull favours the action taken, and one with a negative pull the action wanted.
    """

    step: int
    taken: str
    wanted: str
    margin: float
    pulls: Floats


def ablate(
    episode: str | Analysis,
    *,
    model: PathLike | Model | None = None,
    method: AblationMethod = "mask",
    segments: Sequence[str] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Result:
    """The result with its `.ablation` filled for these segments, by default all, and its findings checked.

    It costs a pass for each segment. With a store, each row is kept as it finishes, and the same call resumes.
    """
    opened = store_for(episode, store)
    result = as_result(episode, opened)
    ids = _chosen(result, method, segments)
    return Result.of(fill_ablation(model_of(result, model), result, method, ids, opened, progress), result.prompts)


def contrast(
    episode: str | Analysis,
    wanted: str,
    *,
    step: int | None = None,
    model: PathLike | Model | None = None,
    method: AblationMethod = "mask",
    segments: Sequence[str] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Contrast:
    """Which segments pulled the agent towards the action that it took, and which towards the one wanted."""
    result = as_result(episode, store_for(episode, store))
    ids, step = _chosen(result, method, segments), critical_step(result, step)
    case, loaded = wanted_case(result.episode, step, wanted), model_of(result, model)
    progress(0, len(ids), "Ablating")
    for done, ablation in enumerate(ablations(loaded, result.episode, method, ids, case), 1):
        progress(done, len(ids), "Ablating")
        margin, pulls = float(ablation.log_probs[0]), -ablation.drops[:, 0]
    return Contrast(step, case.taken, wanted, margin, pulls)


def critical_step(analysis: Analysis, step: int | None) -> int:
    found = (
        next((finding.step for finding in analysis.findings if finding.step is not None), None)
        if step is None
        else step
    )
    if found is None:
        raise InputError(f"no finding of episode {analysis.id} names a step: say which with --step")
    return found


def _chosen(result: Result, method: AblationMethod, segments: Sequence[str] | None) -> list[str]:
    if method not in get_args(AblationMethod):
        raise InputError(f"unknown ablation {method!r}: use mask or remove")
    ids = [segment.id for segment in result.segments]
    if not result.episode.placements:
        raise InputError(f"episode {result.id} had no memory in its prompt, so there is nothing to ablate")
    if unknown := [id_ for id_ in segments or () if id_ not in ids]:
        raise InputError(f"episode {result.id} has no segment {unknown[0]!r}")
    return list(dict.fromkeys(segments or ids))
