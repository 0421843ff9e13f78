"""The guided search beside its controls and rivals, on held-out queries of memories that are built from Banking77."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

import numpy as np

from agmr.app.runtime.guided import SEARCHES, Searcher, table_cases
from agmr.app.runtime.journals import stored_journal
from agmr.app.setup.models import as_embedder, as_model
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.agent.cases import labelled_case, placed
from agmr.interp.envs.dataset import Dataset
from agmr.interp.errors import InputError
from agmr.interp.evidence.interventions import steerable
from agmr.interp.evidence.probes import OptionChoice, read_probes
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Case, Floats
from agmr.interp.repair.checks import Checker
from benchmarks.banking import Kind, write_task
from benchmarks.faithfulness import Estimate
from benchmarks.replays import public_file

UNEDITED, CALIBRATED, SLIMMED = "traj", "calibrated", "-half"
METHODS = (UNEDITED, CALIBRATED, *SEARCHES, f"guided{SLIMMED}", f"guided-text{SLIMMED}")
_RIDGE = 1.0


@dataclass(frozen=True)
class MemoryRow:
    """One method on one memory: its accuracy on the held-out queries in percent, and the memory's tokens."""

    memory: str
    method: str
    accuracy: float
    tokens: int


@dataclass(frozen=True)
class RepairReport:
    """Means over memories, with intervals that resample them. `lead` is `guided`'s over each method, paired."""

    model: str
    dtype: str
    budget: int
    accuracy: dict[str, Estimate]
    lead: dict[str, Estimate]
    rows: tuple[MemoryRow, ...]


def bench_repair(
    *,
    data: PathLike | None = None,
    seeds: Sequence[int] = range(4),
    kinds: Sequence[Kind] = get_args(Kind),
    methods: Sequence[str] = METHODS,
    split: Literal["dev", "test"] = "test",
    budget: int = 16_000,
    model: PathLike | Model = DEFAULT_MODEL,
    settings: Settings | None = None,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> RepairReport:
    """A memory for each kind and seed. `data` is the folder of Banking77's two files, by default in $AGMR_TEST_DATA.

    `calibrated` edits nothing, and fits a bias for each answer. A method that ends in `-half` must halve the memory.
    Every measurement is stored, so the benchmark resumes.
    """
    if unknown := [method for method in methods if method not in METHODS]:
        raise InputError(f"unknown method {unknown[0]!r}: choose among {', '.join(METHODS)}")
    source, settings = Path(data or public_file("labelled")), replace(settings or Settings(), budget=budget)
    loaded, opened, embedder = steerable(as_model(model)), as_store(store), as_embedder(settings.embedder)
    rows, todo = list[MemoryRow](), [(kind, seed) for seed in seeds for kind in kinds]
    for kind, seed in todo:
        with TemporaryDirectory() as folder:
            options = write_task(kind, seed, source, Path(folder))
            env = Dataset(options["data"], options["memory"], options["instructions"])
            held_out = table_cases(env, Path(options["data"]), split)
        (memory,) = env.seed_memories()
        training = [labelled_case(env, memory, task, env.answer(task)) for task in env.tasks("train", sys.maxsize)]
        journal = stored_journal(opened, loaded.info, held_out)
        checker = Checker(loaded, held_out, partial(placed, env), journal)
        half = sum(checker.lengths(memory)) // 2
        for method in methods:

            def report(*_: object, said: str = f"{kind}-{seed}: {method}") -> None:
                progress(len(rows), len(todo) * len(methods), said)

            report()
            edited, own = memory, replace(settings, max_memory_tokens=half if method.endswith(SLIMMED) else None)
            if (name := method.removesuffix(SLIMMED)) in SEARCHES:
                edited, _ = Searcher(name, loaded, embedder, env, own, opened, report).edited(training)
            if method == CALIBRATED:
                right = journal.recall(CALIBRATED, partial(calibrated, loaded, training, held_out))
            else:
                right = checker.check(edited).right()
            rows.append(MemoryRow(f"{kind}-{seed}", method, 100 * right / len(held_out), sum(checker.lengths(edited))))
    scores = {method: np.array([row.accuracy for row in rows if row.method == method]) for method in methods}
    leads = {
        method: scores["guided"] - own for method, own in scores.items() if method != "guided" and "guided" in scores
    }
    return RepairReport(loaded.info.name, loaded.info.dtype, budget, _estimates(scores), _estimates(leads), tuple(rows))


def calibrated(model: Steerable, training: Sequence[Case], held_out: Sequence[Case]) -> int:
    """The held-out cases that are right once each answer has the bias that fits the training cases best."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    options = training[0].episode.steps[0].options

    def log_probs(cases: Sequence[Case]) -> tuple[Floats, list[int]]:
        probes = [OptionChoice.of(model, replace(case, wanted=option)) for case in cases for option in options]
        values = [own.log_prob(picks) for own, picks in zip(probes, read_probes(model, probes), strict=True)]
        return np.array(values, np.float32).reshape(len(cases), -1), [options.index(case.wanted) for case in cases]

    (seen, labels), (unseen, truth) = log_probs(training), log_probs(held_out)

    def loss(bias: np.ndarray) -> float:
        return float(_RIDGE * bias.var() - log_softmax(seen + bias, axis=1)[range(len(seen)), labels].sum())

    return int(((unseen + minimize(loss, np.zeros(len(options))).x).argmax(axis=1) == truth).sum())


def _estimates(values: Mapping[str, np.ndarray]) -> dict[str, Estimate]:
    return {method: Estimate.of(own.tolist(), ()) for method, own in values.items()}
