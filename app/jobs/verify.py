"""Verify edits to an episode's memory: by a re-run, a resampling, a replay, or with the user's own evaluator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from agmr.app.jobs.replay import StoredReplay
from agmr.app.jobs.rerun import StoredRerun
from agmr.app.jobs.resample import Resample, resampler_for
from agmr.app.jobs.user_score import Evaluator, UserScore
from agmr.app.memory.decisions import decide, stored_memory
from agmr.app.memory.entries import DecidedVerdict
from agmr.app.memory.suggestions import suggestion
from agmr.app.results.episode import as_result, store_for
from agmr.app.results.origins import Origin, origin_of
from agmr.app.setup.judges import Judges
from agmr.app.setup.models import model_of
from agmr.app.setup.plugins import make_gate, resolve
from agmr.app.setup.settings import OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.audit.resample import SAMPLES
from agmr.interp.context.edits import as_read
from agmr.interp.context.splice import with_memory
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import MATTERS
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Analysis, Edit
from agmr.interp.repair.gates import Attempt, Gate, Unchecked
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
    gate: str | Gate | None = None,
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
) -> DecidedVerdict:
    """Judge `edits`, by default those suggested for the episode's finding. No memory and no file is changed.

    The verdict is `re-run` with an `evaluator`, which scores a memory's text, and for a stored episode of a built-in
    environment or of `env`. Otherwise, or if a `wanted` action is named, it is `replayed`, on this log and on `others`.
    A replay that cannot tell is `unproven`, and not accepted. Without `check` the verdict is `unverified`.
    `current` starts from the stored memory's current version, not the episode's. `gate` is a judge of your own.

    With an `endpoint` it is `resampled`, and no local model loads. The step is sampled there `samples` times with and
    without the edits, as are `fine_steps` others of each log. A sample is at fault if it breaks the rule `segment`, by
    default the one that the judges found broken, or else if it is not the `wanted` action.
    With `gate="replay"`, the endpoint only says which action the edits ask for, so any language model will do.
    """
    opened = store_for(episode, store)
    result = as_result(episode, opened)
    origin = origin_of(result.id, opened) if opened else Origin()
    if origin.held_out:
        raise InputError(f"episode {result.id} is a test task's, and no edit may come from one")
    edits = as_read(result.episode.memory, edits) if edits else suggestion(result)
    if not edits:
        raise InputError(f"there is no suggested edit for episode {result.id}: write one with --set, --add or --prune")
    if wanted is not None and not wanted.strip():
        raise InputError("the wanted action is empty")
    memory = (stored_memory(result.episode.memory, opened) if opened and current else None) or result.episode.memory
    moved = memory.version != result.episode.memory.version
    attempt = Attempt(
        with_memory(result.episode, memory) if moved else result.episode, edits, result.id, step, wanted or ""
    )
    if attempt.edited.version == memory.version:
        raise InputError("these edits change nothing")
    logs = [as_result(other, opened) for other in others]

    named: list[Gate] = [] if check else [Unchecked()]
    judges = Judges.named(checks, endpoint, endpoint_model, endpoint_options, opened)
    replay = StoredReplay(result, logs, min_gain, model, opened, progress, judges.endpoint)
    if gate is not None:
        named.append(replay if gate == "replay" else make_gate(gate))
    if evaluator is not None:
        scorer = resolve("evaluator", evaluator, {}) if isinstance(evaluator, str) else evaluator
        named.append(UserScore(scorer, result, opened))
    if gate != "replay" and (resampler := resampler_for(result, judges, samples, progress)):
        named.append(Resample(resampler, result, segment, logs, fine_steps, opened))
    elif segment is not None:
        raise InputError("--segment names the rule that samples are judged by, so it needs --endpoint")
    if named[1:]:
        raise InputError("each of --endpoint, --evaluator, --command, --gate and --no-check is a check of its own")
    if named and moved and gate != "replay":
        raise InputError("only a re-run or a replay can start from the memory's current version")

    progress(0, 0, "Verifying" if named else "Loading the model")
    if named:
        chosen = named[0]
    elif opened and origin.recipe and (world := origin.built_in or env) and wanted is None:
        chosen = StoredRerun(result, world, origin.recipe, model_of(result, model), opened, progress)
    else:
        chosen = replay
    verdict = chosen.judge(attempt)
    if opened:
        opened.put_verdict(verdict)
    if accept and opened:
        return decide(verdict, "kept", opened)
    return DecidedVerdict.of(verdict, "kept" if accept else None)
