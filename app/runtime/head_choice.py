"""The heads to read: those that were named, or the best by a score that is computed once and cached."""

import inspect
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast, get_args

from agmr.app.setup.fingerprint import fingerprint
from agmr.app.setup.models import as_model
from agmr.app.setup.plugins import resolve
from agmr.app.setup.settings import OnProgress, PathLike, user_folder
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError, StoreError
from agmr.interp.heads.names import ALL, all_heads, check_heads, parse_heads
from agmr.interp.heads.pairs import Pair, given_pairs, read_pairs
from agmr.interp.heads.published import PAPER, SHIPPED, read_head_list
from agmr.interp.heads.scores import OwnScore, head_scores
from agmr.interp.heads.supervision import KINDS, Example, generate_examples
from agmr.interp.importers.files import read_text
from agmr.interp.protocols import Model
from agmr.interp.records import Head, HeadMethod, HeadScores, ModelInfo, Query, digest

# The published scores were defined on needle questions. A fit needs segments that compete.
_SUPERVISION = {"paper": "chores", "copy": "needles", "qr": "needles", "fitted": "searches"}


def scored_heads(
    model: PathLike | Model,
    method: str | OwnScore,
    query: Query,
    supervision: PathLike | Iterable[Pair] | None,
    store: PathLike | Store | None,
    progress: OnProgress,
) -> tuple[HeadScores, str]:
    """Every head's score, and the key under which stores keep it."""
    check_query(query)
    score = _score(method)
    like = score if isinstance(score, str) else "paper"  # a user's score reads the same rows as the paper's
    how = (like in ("copy", "fitted") or (like == "paper" and query == "action"), like == "fitted")
    if supervision is None or isinstance(supervision, str | os.PathLike):
        name = os.fspath(supervision or _SUPERVISION[like])
        examples = generate_examples(name) if name in KINDS else read_pairs(read_text(Path(name)), name, *how)
    elif isinstance(supervision, Iterable):
        name, examples = "your own", given_pairs(supervision, *how)
    else:
        raise InputError(f"supervision is a file, a generated set's name or a list of pairs, not {supervision!r}")
    model = as_model(model)
    key = heads_key(model.info, score if isinstance(score, str) else fingerprint(score), query, examples)
    found = next(filter(None, (_stored_heads(place, key) for place in _places(store))), None)
    scores = found or head_scores(model, _reported(examples, progress), query, score, Path(name).name)
    keep_heads(scores, key, store)
    return scores, key


def _score(method: str | OwnScore) -> HeadMethod | OwnScore:
    if method in get_args(HeadMethod):
        return cast(HeadMethod, method)
    if isinstance(method, str) and ":" not in method:
        raise InputError(f"unknown method {method!r}: choose among {', '.join(get_args(HeadMethod))}, or my_pkg:score")
    score: OwnScore = resolve("score", method, {}) if isinstance(method, str) else method
    try:
        inspect.signature(score).bind("attention", "key")
    except (TypeError, ValueError) as error:
        raise InputError(f"a score of your own is a function of (attention, key): {error}") from None
    return score


def heads_key(model: ModelInfo, method: str, query: Query, examples: Sequence[Example]) -> str:
    return digest(model.identity, method, query, [{"episode": e.episode.identity, "keys": e.keys} for e in examples])


def named_heads(heads: str | Sequence[Head] | None) -> str | Sequence[Head] | None:
    """Read whatever needs no model, so that a bad list is refused before one loads. A method's name stays a name."""
    if not isinstance(heads, str) or heads in (*get_args(HeadMethod), ALL):
        return heads
    if not re.search(r"\.(json|ya?ml)$", heads, re.IGNORECASE):
        return parse_heads(heads)
    listed, chosen = read_head_list(read_text(Path(heads)), heads)
    return sorted(listed, key=lambda head: -listed[head])[: None if chosen else 5]


def pick_heads(
    model: Model, heads: str | Sequence[Head] | None, query: Query, store: Store | None, progress: OnProgress
) -> tuple[Head, ...]:
    """The heads that were named, or else those that agmr ships for the model, or else the top five by a method."""
    check_query(query)
    heads = named_heads(heads)
    if isinstance(heads, HeadScores) and heads.model.name != model.info.name:
        raise InputError(
            f"these heads were found in {heads.model.name}, not in {model.info.name}. "
            "To read the same layers and heads all the same, give their .top()."
        )
    if heads is not None and not isinstance(heads, str):
        return check_heads(heads, model.info)
    if heads == ALL:
        return all_heads(model.info)
    shipped = SHIPPED.get((model.info.name, model.info.revision, query)) or PAPER.get(model.info.name)
    if heads is None and shipped:
        return check_heads(shipped, model.info)
    method: HeadMethod = next((name for name in get_args(HeadMethod) if name == heads), "paper")
    return scored_heads(model, method, query, None, store, progress)[0].top()


def check_query(query: str) -> None:
    if query not in get_args(Query):
        raise InputError(f"unknown query {query!r}: use action or last")


def _places(store: PathLike | Store | None) -> list[Store]:
    shared = Store(user_folder())
    return [shared] if store is None else [as_store(store), shared]


def _stored_heads(store: Store, key: str) -> HeadScores | None:
    with suppress(StoreError):
        return store.heads(key)
    return None


def keep_heads(scores: HeadScores, key: str, store: PathLike | Store | None, overwrite: bool = False) -> None:
    for place in _places(store):
        if overwrite or _stored_heads(place, key) is None:
            with suppress(StoreError):  # they can be computed again
                place.put_heads(key, scores)


def _reported(examples: Sequence[Example], progress: OnProgress) -> Iterator[Example]:
    for done, example in enumerate(examples):
        progress(done, len(examples), "Finding this model's retrieval heads, once")
        yield example
