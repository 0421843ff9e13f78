"""Read one episode on a second model, or a second checkpoint."""

from collections.abc import Sequence

from agmr.app.jobs.analyze import read_episode
from agmr.app.results.comparison import Comparison
from agmr.app.results.episode import as_result, store_for
from agmr.app.runtime.head_choice import named_heads, pick_heads
from agmr.app.setup.models import as_model, require_unsteered
from agmr.app.setup.settings import OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.heads.names import all_heads
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Head


def compare(
    episode: str | Analysis,
    model: PathLike | Model | Analysis,
    *,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Comparison:
    """A measured episode beside the same episode on `model`, or beside a second result that you have already.

    Another checkpoint of the same model is read at the same heads, and another model at its own, unless `heads` says.
    """
    opened = store_for(episode, store)
    first, heads = as_result(episode, opened), named_heads(heads)
    if isinstance(model, Analysis):
        second = as_result(model, None)
        if (first.segments, first.episode.messages) != (second.segments, second.episode.messages):
            raise InputError(f"{first.id} and {second.id} are not the same episode: their memories or messages differ")
        return Comparison(first, second)
    require_unsteered(first)
    progress(0, 0, "Loading the model")
    loaded, u = as_model(model), first.utilization
    if heads is None and (loaded.info.name, all_heads(loaded.info)) == (first.model.name, all_heads(first.model)):
        heads = u.heads
    chosen = pick_heads(loaded, heads, u.query, opened, progress)
    progress(0, 0, f"Reading {first.episode.task.id}")
    return Comparison(first, read_episode(loaded, first.episode, chosen, u.query, opened))
