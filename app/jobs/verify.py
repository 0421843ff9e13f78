"""Verify edits to an episode's memory: by a re-run, a resampling, a replay, or with the user's own evaluator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agmr.app.jobs.ablate import critical_step
from agmr.app.jobs.analyze import read_episode
from agmr.app.jobs.rerun import player, rerun
from agmr.app.jobs.resample import resampler_for, verify_by_resampling
from agmr.app.jobs.user_score import Evaluator, evaluated
from agmr.app.memory.decisions import as_kept
from agmr.app.memory.verdicts import stored_memory, suggestion
from agmr.app.results.breaches import with_breaches_failed
from agmr.app.results.episode import as_result, store_for
from agmr.app.results.origins import Origin, origin_of, share_origin
from agmr.app.setup.judges import Judges
from agmr.app.setup.models import model_of
from agmr.app.setup.plugins import resolve
from agmr.app.setup.settings import OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.audit.resample import SAMPLES
from agmr.interp.context.actions import is_taken, wanted_case
from agmr.interp.context.edits import apply_edits, as_read
from agmr.interp.context.splice import edit_episode, with_memory
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import MATTERS
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import REPLAY, Analysis, Edit, Episode, Verdict
from agmr.interp.repair.replay import replay
from agmr.interp.repair.resampled import FINE_STEPS


def verify(
    episode: str | Analysis,
    edits: Sequence[Edit] | None = None,
    *,
    wanted: str | None = None,
    step: int | None = None,
    others: Sequence[str | Analysis] = (),
    min_gain: float = MATTERS,
    evaluator: str | Evaluator | None = None,
    env: str | Environment | None = None,
    current: bool = False,
    check: bool = True,
    accept: bool = False,
    segment: str | None = None,
    endpoint: str | Endpoint | None = None,
    endpoint_model: str | None = None,
    endpoint_options: Mapping[str, Any] | None = None,
    checks: PathLike | None = None,
    samples: int = SAMPLES,
    fine_steps: int = FINE_STEPS,
    model: PathLike | Model | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Verdict:
    """Judge `edits`, by default those suggested for the episode's finding. No memory and no file is changed.

    The verdict is `re-run` with an `evaluator`, which scores a memory's text, and for a stored episode of a built-in
    environment or of `env`. Otherwise, or if a `wanted` action is named, it is `replayed`, on this log and on `others`.
    A replay that cannot tell is `unproven`, and not accepted. Without `check` the verdict is `unverified`.
    `current` starts from the stored memory's current version, not the episode's.

    With an `endpoint` it is `resampled`, and no local model loads. The step is sampled there `samples` times with and
    without the edits, as are `fine_steps` others of each log. A sample is at fault if it breaks the rule `segment`, by
    default the one that the judges found broken, or else if it is not the `wanted` action.
    """
    kept = store_for(episode, store)
    result = as_result(episode, kept)
    origin = origin_of(result.id, kept) if kept else Origin()
    if origin.held_out:
        raise InputError(f"episode {result.id} is a test task's, and no edit may come from one")
    edits = as_read(result.episode.memory, edits) if edits else suggestion(result)
    if not edits:
        raise InputError(f"there is no suggested edit for episode {result.id}: write one with --set, --add or --prune")
    memory = (stored_memory(result.episode.memory, kept) if kept and current else None) or result.episode.memory
    moved, world = memory.version != result.episode.memory.version, origin.built_in or env
    if apply_edits(memory, edits).version == memory.version:
        raise InputError("these edits change nothing")
    judges = Judges.named(checks, endpoint, endpoint_model, endpoint_options, kept)
    resampler = resampler_for(result, judges, samples, progress)
    if resampler and (evaluator is not None or not check):
        raise InputError("--endpoint is a check of its own: give no --evaluator, --command or --no-check with it")
    if segment is not None and not resampler:
        raise InputError("--segment names the rule that samples are judged by, so it needs --endpoint")
    if moved and (evaluator is not None or not check or resampler):
        raise InputError("only a re-run or a replay can start from the memory's current version")
    progress(0, 0, "Loading the model" if check and evaluator is None and not resampler else "Verifying")
    if not check:
        verdict = Verdict(result.id, edits, "unverified", False, "No check was run.")
    elif resampler:
        logs = [as_result(other, kept) for other in others]
        verdict = verify_by_resampling(resampler, result, edits, (step, segment, wanted), logs, fine_steps, kept)
    elif evaluator is not None:
        scorer = resolve("evaluator", evaluator, {}) if isinstance(evaluator, str) else evaluator
        verdict = evaluated(result, edits, scorer, kept)
    elif kept and origin.recipe and world and wanted is None:
        with player(result, world, origin.recipe, model_of(result, model), kept, progress) as again:
            verdict = rerun(again, again(memory if moved else result.episode.memory), edits)
        for id_ in (verdict.episode, verdict.rerun):
            share_origin(result.id, id_, kept)
    else:
        base = with_memory(result.episode, memory) if moved else result.episode
        edited, (step, wanted) = edit_episode(base, edits), _aim(result, edits, step, wanted)
        logs, loaded = [as_result(other, kept) for other in others], model_of(result, model)
        before = _replayed(loaded, base, result, kept) if moved else result
        progress(0, 2, "Replaying the log with the edit and without it")
        before, logs = with_breaches_failed(before, kept), [with_breaches_failed(own, kept) for own in logs]
        verdict = replay(loaded, before, edits, step, wanted, logs, min_gain)
        if kept:
            progress(1, 2, "Reading the heads under the edit")
            verdict = replace(verdict, rerun=_replayed(loaded, edited, result, kept).id)
    if accept:
        verdict = as_kept(verdict)
    if kept:
        kept.put_verdict(verdict)
    return verdict


def _aim(analysis: Analysis, edits: Sequence[Edit], step: int | None, wanted: str | None) -> tuple[int | None, str]:
    """The critical step and the action wanted there. A bad one is refused before the model loads."""
    found = next((finding.wanted for finding in analysis.findings if step in (None, finding.step)), "")
    if not wanted and found and not is_taken(analysis.episode, critical_step(analysis, step), found):
        wanted = found
    if wanted:
        step = critical_step(analysis, step)
        wanted_case(analysis.episode, step, wanted)
    elif any(edit.kind not in ("prune", "compress") for edit in edits):
        raise InputError("a replay needs the action that the agent should have taken: give it with --wanted")
    return step, wanted or ""


def _replayed(model: Model, episode: Episode, source: Analysis, store: Store | None) -> Analysis:
    """The log's own actions under another memory. It has no reward, since nobody acted with that memory."""
    note = f"these are the actions of episode {source.id}, read again under an edited memory"
    episode = replace(episode, origin=REPLAY, reward=None, notes=(*episode.notes, note))
    return read_episode(model, episode, source.utilization.heads, source.utilization.query, store)
