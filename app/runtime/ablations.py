"""Ablation matrices that are stored row by row, and so resume."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from agmr.app.setup.settings import OnProgress
from agmr.cache.store import Store
from agmr.interp.errors import StoreError
from agmr.interp.evidence.ablation import ablations, is_current, with_ablation
from agmr.interp.protocols import Model
from agmr.interp.records import Ablation, AblationMethod, Analysis, Episode


def fill_ablation(
    model: Model, analysis: Analysis, method: AblationMethod, ids: Sequence[str], store: Store | None,
    progress: OnProgress,
) -> Analysis:  # fmt: skip
    """Add the rows that are still empty."""
    given = analysis.ablation if analysis.ablation and analysis.ablation.method == method else None
    return with_ablation(
        analysis, filled_rows(model, analysis.episode, method, ids, analysis.id, store, progress, given)
    )


def filled_rows(
    model: Model, episode: Episode, method: AblationMethod, ids: Sequence[str], key: str, store: Store | None,
    progress: OnProgress, known: Ablation | None = None,
) -> Ablation | None:  # fmt: skip
    """The ablation that the store has under `key`, with the rows of `ids` filled. Each is stored as it finishes."""
    with suppress(StoreError):  # a damaged one is made again
        known = (store.ablation(key, method) if store else None) or known
    known = known if known and is_current(known, episode) else None
    todo = [id_ for id_ in ids if known is None or np.isnan(known.drops[episode.memory.row(id_)]).all()]
    if todo:
        progress(0, len(todo), f"Ablating {episode.task.id}")
        for done, fresh in enumerate(ablations(model, episode, method, todo), 1):
            known = replace(fresh, drops=np.fmax(fresh.drops, known.drops)) if known else fresh  # fmax skips NaN
            if store:
                store.put_ablation(key, known)
            progress(done, len(todo), f"Ablating {episode.task.id}")
    return known
