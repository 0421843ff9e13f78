"""Memory systems on a library of Banking77's cases, which PolyAI labelled (CC BY 4.0)."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from agmr.app.jobs.evaluate import Evaluation, evaluate
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.protocols import Model
from benchmarks.case_library import write_cases
from benchmarks.replays import public_file


def bench_library(
    methods: str | Sequence[str],
    *,
    data: PathLike | None = None,
    entries: int = 1000,
    tasks: int = 154,
    train_tasks: int = 96,
    seed: int = 0,
    split: Literal["dev", "test"] = "test",
    model: PathLike | Model = DEFAULT_MODEL,
    settings: Settings | None = None,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> Evaluation:
    """`evaluate` on the library, whose files stay in the store so that it resumes."""
    folder = as_store(store).path / "datasets" / str(entries)
    options = write_cases(Path(data or public_file("labelled")), folder, entries, seed)
    return evaluate(
        "dataset", methods, model=model, store=store, tasks=tasks, train_tasks=train_tasks, seed=seed, split=split,
        settings=replace(settings or Settings(), env_options=options), progress=progress,
    )  # fmt: skip
