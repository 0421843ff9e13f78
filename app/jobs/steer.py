"""Read an episode, or one of its steps, again with some segments boosted or masked."""

import math
from collections.abc import Mapping
from dataclasses import replace

from agmr.app.results.episode import Result, as_result, store_for
from agmr.app.setup.models import model_of
from agmr.app.setup.settings import OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.context.actions import measured_cases, wanted_case
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.errors import InputError
from agmr.interp.evidence.interventions import SegmentBias, steerable
from agmr.interp.evidence.margins import margins
from agmr.interp.evidence.sweep import BIASES, Sweep, read_stop, sweep_key
from agmr.interp.evidence.utilization import measure
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Case, digest

_LARGEST = 50


def steer(
    episode: str | Analysis,
    bias: Mapping[str, float],
    *,
    model: PathLike | Model | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Result:
    """The same actions, read with a bias on each named segment's attention scores. Minus infinity masks one.

    The result has an id of its own, and a note of how much each action's log-probability changes.
    """
    opened = store_for(episode, store)
    result = as_result(episode, opened)
    ids = [segment.id for segment in result.segments]
    for id_, value in bias.items():
        if id_ not in ids:
            raise InputError(f"episode {result.id} has no segment {id_!r}")
        if not value <= _LARGEST:
            raise InputError(f"the bias of {id_} is {value}; give a number up to {_LARGEST}")
    steering = tuple((id_, None if math.isinf(b) else float(b)) for id_ in ids if (b := bias.get(id_)))
    if not steering:
        raise InputError("name a segment to steer, with a bias other than 0")
    key, u = digest(result.id, steering), result.utilization
    if opened and key in opened:
        return Result.of(opened.get(key))
    progress(0, 0, "Loading the model")
    loaded = steerable(model_of(result, model))
    progress(0, 0, "Reading the episode under the bias")
    cases, biased = measured_cases(result.episode), SegmentBias(steering)
    whole = margins(loaded, cases)
    changes = ", ".join(f"{c:+.2f}" for c in margins(loaded, cases, biased) - whole)
    note = f"episode {result.id} with {biased}; its actions' log-probabilities change by {changes}"
    steered = result.episode.read_again(result.id, note)
    prompts = episode_prompts(loaded, steered)
    utilization = measure(loaded, steered.memory, prompts, u.heads, u.query, steering)
    analysis = Analysis(key, steered, loaded.info, utilization, steering=steering)
    if opened:
        opened.put(analysis)
    return Result.of(analysis, prompts)


def steer_step(
    episode: str | Analysis,
    step: int,
    segment: str,
    *,
    wanted: str | None = None,
    model: PathLike | Model | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Sweep:
    """One step with the segment masked, damped, left alone and boosted: what the model writes, and the margin.

    Each of the six stops costs a pass over the step's prompt. With a store, it resumes.
    """
    opened = store_for(episode, store)
    result = as_result(episode, opened)
    result.episode.step(step)
    case = Case(result.episode, step) if wanted is None else wanted_case(result.episode, step, wanted)
    if segment not in {s.id for s, c in zip(result.segments, result.matrix[:, step], strict=True) if not math.isnan(c)}:
        raise InputError(f"step {step} was not measured, or its prompt holds no segment {segment!r}")
    key = sweep_key(result.id, step, segment)
    known = opened.checkpoint(key, Sweep) if opened else None
    sweep = known if known and known.wanted == case.wanted else Sweep(result.id, step, segment, case.wanted)
    if todo := [bias for bias in BIASES if bias not in {stop.bias for stop in sweep.stops}]:
        progress(0, 0, "Loading the model")
        loaded = steerable(model_of(result, model))
    for bias in todo:
        progress(len(sweep.stops), len(BIASES), f"Reading step {step} at each strength")
        stops = (*sweep.stops, read_stop(loaded, case, segment, bias))
        sweep = replace(sweep, stops=tuple(sorted(stops, key=lambda s: -math.inf if s.bias is None else s.bias)))
        if opened:
            opened.put_checkpoint(key, sweep)
    return sweep
