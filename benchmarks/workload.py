"""What the speed benchmarks share: a warm model with its heads, and a synthetic transcript of any size."""

from collections.abc import Sequence

import numpy as np

from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.models import as_model, require_hooked
from agmr.app.setup.settings import OnProgress, PathLike
from agmr.cache.store import Store, as_store
from agmr.interp.context.prompt import Prompt, episode_prompts, last_prompt, passes
from agmr.interp.context.trajectory import from_steps, replayed
from agmr.interp.errors import InputError
from agmr.interp.evidence.utilization import measure, utilization_matrix
from agmr.interp.models.hooked import HookedModel
from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Floats, Head, Task
from benchmarks.reference import RowReader
from benchmarks.shapes import RANDOM, stand_in_heads


def warm_model(model: PathLike | Model, heads: str | Sequence[Head] | None = None) -> HookedModel:
    hooked = require_hooked(as_model(model))
    hooked.generate([1, 2], max_tokens=2)  # page the weights in before anything is timed
    return hooked


def bench_heads(
    model: Model, heads: str | Sequence[Head] | None, store: PathLike | Store | None, progress: OnProgress
) -> tuple[Head, ...]:
    if heads is None and model.info.name.startswith(RANDOM):
        return stand_in_heads(model.info)
    return pick_heads(model, heads, "action", None if store is None else as_store(store), progress)


def transcript(model: Model, tokens: int, steps: int, segments: int) -> Episode:
    """An episode whose memory is padded until it is `tokens` long. Its template must let one pass cover it."""

    def build(padding: int) -> Episode:
        seen = [f"You see{' dust' * ((padding + n) // segments)}." for n in range(segments)]  # `padding` words in all
        memory = from_steps("bench", "Search the desk.", ((f"open drawer {n}", text) for n, text in enumerate(seen)))
        taken = [(f"open drawer {n}", "It is empty.") for n in range(steps)]
        return replayed("You search a room.", memory, Task("bench", "Search the cabinet."), taken)

    def length(episode: Episode) -> int:
        return len(last_prompt(model, episode).ids)

    if len(list(passes(episode_prompts(model, build(0))))) > 1:
        raise InputError(f"{model.info.name}'s template rewrites earlier turns, so no single pass covers a transcript")
    if (least := length(build(0))) > tokens:
        raise InputError(f"{steps} steps and {segments} segments need at least {least} tokens")
    return build((tokens - least) // (length(build(1)) - least))


def our_matrix(model: Model, episode: Episode, heads: Sequence[Head]) -> Floats:
    """C, with the templating and tokenizing that it takes."""
    return utilization_matrix(measure(model, episode.memory, episode_prompts(model, episode), heads))


def their_matrix(read: RowReader, prompts: Sequence[Prompt]) -> Floats:
    """C from another tool's rows. That tool is handed the ids."""
    rows = read(prompts[-1].ids, [prompt.queries("action") for prompt in prompts])
    cells = [[p.length * row[span].sum() for span in p.segments.values()] for p, row in zip(prompts, rows, strict=True)]
    return np.array(cells, np.float32).T


def relative_error(found: Floats, expected: Floats) -> float:
    return float(np.nanmax(np.abs(found / expected - 1)))
