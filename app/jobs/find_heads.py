"""Find a model's retrieval heads once, import a published list, and test that the heads matter."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_args

import numpy as np
from platformdirs import user_cache_dir

from agmr.app.results.head_ranking import Heads
from agmr.app.setup.models import as_model, require_hooked, same_model
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError, StoreError
from agmr.interp.heads.names import all_heads, check_heads, parse_heads
from agmr.interp.heads.pairs import read_pairs
from agmr.interp.heads.published import read_head_list
from agmr.interp.heads.scores import head_scores, retrieval_accuracy
from agmr.interp.heads.supervision import KINDS, Example, generate_examples
from agmr.interp.importers.files import read_text
from agmr.interp.protocols import Model
from agmr.interp.records import Control, Head, HeadMethod, HeadScores, Query, digest

# The published scores were defined on needle questions. A fit needs segments that compete.
_SUPERVISION = {"paper": "chores", "copy": "needles", "qr": "needles", "fitted": "searches"}
_CONTROL_SEED = 1  # no score is computed on these examples


def find_heads(
    model: PathLike | Model = DEFAULT_MODEL,
    *,
    method: HeadMethod = "paper",
    query: Query = "action",
    supervision: PathLike | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Heads:
    """Score every head. `supervision` is a JSONL file, or a generated set: chores, searches, policies or needles.

    Scores are kept in the store, and in the user's cache folder ($AGMR_CACHE) so that other stores share them.
    """
    check_query(query)
    if method not in get_args(HeadMethod):
        raise InputError(f"unknown method {method!r}: choose among {', '.join(get_args(HeadMethod))}")
    name = os.fspath(supervision or _SUPERVISION[method])
    if name in KINDS:
        examples = generate_examples(name)
    else:
        needs_action = method in ("copy", "fitted") or (method == "paper" and query == "action")
        examples = read_pairs(read_text(Path(name)), name, needs_action, whole=method == "fitted")
    model = as_model(model)
    key = digest(asdict(model.info), method, query, [asdict(example) for example in examples])
    found = next(filter(None, (_kept(place, key) for place in _places(store))), None)
    scores = found or head_scores(model, _reported(examples, progress), query, method, Path(name).name)
    return _keep(Heads.of(scores, key), store)


def import_heads(
    file: PathLike, model: PathLike | Model = DEFAULT_MODEL, *, store: PathLike | Store | None = None
) -> Heads:
    """A list in Retrieval_Head's or QRHead's format, as this model's scores. A head that it lacks ranks last."""
    listed, _ = read_head_list(read_text(Path(file)), str(file))
    info = as_model(model).info
    scores = np.full((info.layers, info.heads), min(0, 2 * min(listed.values())), np.float32)
    for head in check_heads(list(listed), info):
        scores[head] = listed[head]
    imported = HeadScores(scores, scores[None][:0], info, "imported", "action", Path(file).name, 0)
    return _keep(Heads.of(imported, digest(asdict(info), scores.tolist())), store)


def control_heads(
    heads: Heads,
    *,
    model: PathLike | Model | None = None,
    ks: Sequence[int] = (5, 20),
    draws: int = 3,
    examples: int = 6,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Heads:
    """The heads with their controls: retrieval accuracy with the top k zeroed, beside `draws` sets of k random others.

    The questions are `examples` new conversations, chores and needles in turn.
    """
    if min(*ks, draws, examples) < 1 or 2 * max(ks) > heads.scores.size:
        raise InputError(f"controls need from 1 to {heads.scores.size // 2} heads, a draw and an example")
    hooked = require_hooked(same_model(heads.model, model, "this list of heads"))
    sets = zip(*(generate_examples(kind, examples, _CONTROL_SEED) for kind in ("chores", "needles")), strict=True)
    questions, rng = [example for pair in sets for example in pair][:examples], np.random.default_rng(0)
    total, (intact, count), controls = len(ks) * (draws + 1), retrieval_accuracy(hooked, questions), list[Control]()
    for k in ks:
        top, accuracies = heads.top(k), list[float]()
        others = [head for head in all_heads(hooked.info) if head not in top]
        for zeroed in (top, *([others[i] for i in rng.choice(len(others), k, replace=False)] for _ in range(draws))):
            progress(len(controls) * (draws + 1) + len(accuracies), total, f"Zeroing {k} heads")
            with hooked.without_heads(zeroed):
                accuracies.append(retrieval_accuracy(hooked, questions)[0])
        controls.append(Control(k, count, intact, accuracies[0], tuple(accuracies[1:])))
    return _keep(replace(heads, controls=tuple(controls)), store, overwrite=True)


def named_heads(heads: str | Sequence[Head] | None) -> str | Sequence[Head] | None:
    """Read whatever needs no model, so that a bad list is refused before one loads. A method's name stays a name."""
    if not isinstance(heads, str) or heads in get_args(HeadMethod):
        return heads
    if not re.search(r"\.(json|ya?ml)$", heads, re.IGNORECASE):
        return parse_heads(heads)
    listed, chosen = read_head_list(read_text(Path(heads)), heads)
    return sorted(listed, key=lambda head: -listed[head])[: None if chosen else 5]


def pick_heads(
    model: Model, heads: str | Sequence[Head] | None, query: Query, store: Store | None, progress: OnProgress
) -> tuple[Head, ...]:
    """The heads that were named, or else the top five by a method."""
    check_query(query)
    heads = named_heads(heads)
    if heads is not None and not isinstance(heads, str):
        return check_heads(heads, model.info)
    method: HeadMethod = next((name for name in get_args(HeadMethod) if name == heads), "paper")
    return find_heads(model, method=method, query=query, store=store, progress=progress).top()


def check_query(query: str) -> None:
    if query not in get_args(Query):
        raise InputError(f"unknown query {query!r}: use action or last")


def _places(store: PathLike | Store | None) -> list[Store]:
    shared = Store(os.environ.get("AGMR_CACHE") or user_cache_dir("agmr"))
    return [shared] if store is None else [as_store(store), shared]


def _kept(store: Store, key: str) -> HeadScores | None:
    with suppress(StoreError):
        return store.heads(key)
    return None


def _keep(heads: Heads, store: PathLike | Store | None, overwrite: bool = False) -> Heads:
    for place in _places(store):
        if overwrite or _kept(place, heads.key) is None:
            with suppress(StoreError):  # they can be computed again
                place.put_heads(heads.key, heads)
    return heads


def _reported(examples: Sequence[Example], progress: OnProgress) -> Iterator[Example]:
    for done, example in enumerate(examples):
        progress(done, len(examples), "Finding this model's retrieval heads, once")
        yield example
