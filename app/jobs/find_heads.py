"""Find a model's retrieval heads once, import a published list, and test that the heads matter."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from agmr.app.results.head_ranking import Heads
from agmr.app.runtime.head_choice import keep_heads, scored_heads
from agmr.app.setup.models import as_model, require_hooked, same_model
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.heads.names import all_heads, check_heads
from agmr.interp.heads.pairs import Pair
from agmr.interp.heads.published import read_head_list
from agmr.interp.heads.scores import OwnScore, retrieval_accuracy
from agmr.interp.heads.supervision import generate_examples
from agmr.interp.importers.files import read_text
from agmr.interp.protocols import Model
from agmr.interp.records import Control, HeadScores, Query, digest

_CONTROL_SEED = 1  # no score is computed on these examples


def find_heads(
    model: PathLike | Model = DEFAULT_MODEL,
    *,
    method: str | OwnScore = "paper",
    query: Query = "action",
    supervision: PathLike | Iterable[Pair] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Heads:
    """Score every head. `method` is paper, copy, qr, fitted, or your own function of (attention, key).

    `supervision` is a JSONL file, a list of pairs, or a generated set: chores, searches, policies or needles.
    Scores are kept in the store, and in the user's cache folder ($AGMR_CACHE) so that other stores share them.
    """
    return Heads.of(*scored_heads(model, method, query, supervision, store, progress))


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
    keep_heads(imported, key := digest(info.identity, scores.tolist()), store)
    return Heads.of(imported, key)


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
    if max(ks) > (most := len(all_heads(heads.model)) // 2) or min(*ks, draws, examples) < 1:
        raise InputError(f"controls need from 1 to {most} heads, a draw and an example")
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
    keep_heads(controlled := replace(heads, controls=tuple(controls)), heads.key, store, overwrite=True)
    return controlled
