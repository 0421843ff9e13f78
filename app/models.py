"""Load a model, and find its retrieval heads once."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from platformdirs import user_cache_dir

from agmr.app.files import read_text
from agmr.app.settings import DEFAULT_MODEL, OnProgress, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError, StoreError
from agmr.interp.heads import Example, check_heads, head_scores, parse_heads
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Head, HeadScores, Query, digest
from agmr.interp.sources.pairs import read_pairs
from agmr.interp.supervision import generate_examples

if TYPE_CHECKING:
    from agmr.interp.models.hooked import HookedModel

PathLike = str | os.PathLike[str]


def load_model(name: PathLike = DEFAULT_MODEL, *, device: str | None = None, dtype: str | None = None) -> HookedModel:
    """A causal Hugging Face model, by id or folder. The device and dtype follow the hardware unless given."""
    from agmr.interp.models.loading import load_hooked

    return load_hooked(os.fspath(name), device=device, dtype=dtype)


def as_model(model: PathLike | Model) -> Model:
    return load_model(model) if isinstance(model, str | os.PathLike) else model


def model_of(analysis: Analysis, model: PathLike | Model | None) -> Model:
    """The model that measured an episode: another's causes would say nothing about this attention."""
    loaded = load_model(analysis.model.name, dtype=analysis.model.dtype) if model is None else as_model(model)
    if (loaded.info.name, loaded.info.revision) != (analysis.model.name, analysis.model.revision):
        raise InputError(
            f"episode {analysis.id} was measured on {analysis.model.name} at revision {analysis.model.revision[:12]}, "
            f"not on {loaded.info.name} at {loaded.info.revision[:12]}. Analyze it again with this model."
        )
    return loaded


def find_heads(
    model: PathLike | Model = DEFAULT_MODEL,
    *,
    query: Query = "action",
    supervision: PathLike | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> HeadScores:
    """Score every head on a JSONL supervision set, by default on a generated one.

    Scores are kept in the store, and in the user's cache folder ($AGMR_CACHE) so that other stores share them.
    """
    check_query(query)
    if supervision is None:
        examples = generate_examples()
    else:
        examples = read_pairs(read_text(Path(supervision)), str(supervision), need_action=query == "action")
    model = as_model(model)
    key = digest(asdict(model.info), query, [asdict(example) for example in examples])
    shared = Store(os.environ.get("AGMR_CACHE") or user_cache_dir("agmr"))
    places = [shared] if store is None else [as_store(store), shared]
    found = [_kept(place, key) for place in places]
    scores = next(filter(None, found), None) or head_scores(model, _reported(examples, progress), query)
    for place, kept in zip(places, found, strict=True):
        if kept is None:
            with suppress(StoreError):  # they can be computed again
                place.put_heads(key, scores)
    return scores


def pick_heads(
    model: Model, heads: str | Sequence[Head] | None, query: Query, store: Store | None, progress: OnProgress
) -> tuple[Head, ...]:
    """The heads that were named, or else the model's top five."""
    check_query(query)
    if heads is None:
        return find_heads(model, query=query, store=store, progress=progress).top()
    return check_heads(parse_heads(heads) if isinstance(heads, str) else heads, model.info)


def check_query(query: str) -> None:
    if query not in get_args(Query):
        raise InputError(f"unknown query {query!r}: use action or last")


def _kept(store: Store, key: str) -> HeadScores | None:
    with suppress(StoreError):
        return store.heads(key)
    return None


def _reported(examples: Sequence[Example], progress: OnProgress) -> Iterator[Example]:
    for done, example in enumerate(examples):
        progress(done, len(examples), "Finding this model's retrieval heads, once")
        yield example
