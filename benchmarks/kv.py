"""Stored keys and values beside the same entries in the prompt, on Banking77, whose queries PolyAI labelled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Literal

import numpy as np

from agmr.app.jobs.evaluate import evaluate
from agmr.app.setup.models import as_embedder, as_model
from agmr.app.setup.policies import make_system
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.keys import KeyFolder
from agmr.cache.store import Store
from agmr.interp.agent.rollout import opening
from agmr.interp.agent.scene import Scene
from agmr.interp.context.prompt import open_prompt
from agmr.interp.context.trajectory import ACTION, task_message
from agmr.interp.envs.dataset import Dataset
from agmr.interp.errors import InputError
from agmr.interp.policies.entries import from_memory
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Request, System, as_prompt
from agmr.interp.policies.read import Vector
from agmr.interp.protocols import Model
from agmr.interp.records import Task
from benchmarks.case_library import write_cases
from benchmarks.faithfulness import Estimate
from benchmarks.replays import public_file

WAYS = ("vector", "kv")
NEAREST = "nearest case, no model"


@dataclass(frozen=True)
class FirstToken:
    """Means over queries, from the query's text to the first token: the search, the files and the model.

    `tokens` went through the model. `seconds` is by the clock, and `cpu_seconds` is this process's over all threads.
    """

    seconds: float
    cpu_seconds: float
    tokens: float


@dataclass(frozen=True)
class KVReport:
    """`gain` is the reward of `kv` less that of `vector`, paired. `entry_bytes` is a timed entry's mean file size."""

    model: str
    dtype: str
    entries: int
    k: int
    tasks: int
    reward: dict[str, Estimate]
    gain: Estimate | None
    first_token: dict[str, FirstToken]
    speedup: float
    cpu_speedup: float
    entry_bytes: float


def bench_kv(
    *,
    data: PathLike | None = None,
    entries: int = 1000,
    k: int = 8,
    tasks: int = 308,
    timed: int = 12,
    split: Literal["dev", "test"] = "test",
    seed: int = 0,
    model: PathLike | Model = DEFAULT_MODEL,
    settings: Settings | None = None,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> KVReport:
    """Score `tasks` queries with each way, which resumes, and time `timed` dev queries. With no tasks, it only times.

    `data` is the folder of Banking77's two files, by default in $AGMR_TEST_DATA.
    """
    if tasks < 0 or min(k, timed) < 1:
        raise InputError(f"k and timed must be at least 1, and tasks at least 0, not {k}, {timed} and {tasks}")
    settings = settings or Settings()
    with TemporaryDirectory() as scratch:
        options = write_cases(Path(data or public_file("labelled")), Path(scratch), entries, seed)
        env = Dataset(options["data"], options["memory"], options["instructions"])
        loaded, embedder = as_model(model), as_embedder(settings.embedder)
        library, keys = Library(from_memory(env.seed_memories()[0]), embedder), KeyFolder(Path(scratch, "keys"))
        systems = {way: make_system(way, {"k": k}, {"archive": lambda: keys}) for way in WAYS}
        times = _first_tokens(loaded, env, library, systems, env.tasks("dev", timed), progress)
        sizes = [path.stat().st_size for path in keys.path.glob("*/*.safetensors")]
    rewards: dict[str, list[float]] = {}
    if tasks:
        methods = {f"{way}+read-only": way for way in WAYS}
        own = replace(settings, embedder=embedder, policy_options={"k": k}, env_options={})
        found = evaluate(
            env, list(methods), model=loaded, store=store, tasks=tasks, split=split, settings=own, progress=progress
        )
        rewards = {way: [row.reward for row in found.rows if row.method == name] for name, way in methods.items()}
        rewards[NEAREST] = [_nearest_reward(env, library, task) for task in env.tasks(split, tasks)]
    return KVReport(
        model=loaded.info.name,
        dtype=loaded.info.dtype,
        entries=len(library.entries),
        k=k,
        tasks=len(rewards.get("kv", ())),
        reward={way: Estimate.of(own, ()) for way, own in rewards.items()},
        gain=Estimate.of(np.subtract(rewards["kv"], rewards["vector"]).tolist(), ()) if rewards else None,
        first_token=times,
        speedup=times["vector"].seconds / times["kv"].seconds,
        cpu_speedup=times["vector"].cpu_seconds / times["kv"].cpu_seconds,
        entry_bytes=fmean(sizes or [0]),
    )


def _nearest_reward(env: Dataset, library: Library, task: Task) -> float:
    """For answering with the nearest case's label."""
    nearest = Vector().read(Request.of(task), library, ())
    env.reset(task)
    return 100 * env.step(nearest[0].text.rpartition("->")[2]).reward if nearest else 0.0


def _first_tokens(
    model: Model,
    env: Dataset,
    library: Library,
    systems: dict[str, System],
    tasks: Sequence[Task],
    progress: OnProgress,
) -> dict[str, FirstToken]:
    """The ways take turns, so each finds the instructions in the KV cache, and none of its entries."""

    def answer(way: str, task: Task) -> None:
        memory = as_prompt(systems[way].read(Request.of(task), library))
        system, placements = opening(env, memory)
        scene = Scene(model, (), memory, (system, task_message(task)), placements)
        scene = companion.start(task)(scene) if (companion := systems[way].companion(library)) else scene
        model.generate(open_prompt(model.tokenizer, scene.messages, scene.placements, ACTION).ids, max_tokens=1)

    def cost(call: Callable[[], object]) -> np.ndarray:
        def meters() -> np.ndarray:
            return np.array([perf_counter(), process_time(), getattr(model, "tokens_read", 0)])

        start = meters()
        call()
        return np.asarray(meters() - start)

    progress(0, 0, "Indexing the library")
    for way in WAYS:
        answer(way, Task("warm-up", library.entries[0].text))
    embedding = [cost(partial(library.embedded, task.description)) for task in tasks]  # it is cached from here on
    for done, task in enumerate(tasks):
        progress(done, len(tasks), "Encoding the timed queries' entries")
        answer("kv", task)
    costs = {way: list[np.ndarray]() for way in WAYS}
    for done, task in enumerate(tasks):
        progress(done, len(tasks), "Timing the first token")
        for way in WAYS:
            costs[way].append(embedding[done] + cost(partial(answer, way, task)))
    return {way: FirstToken(*np.mean(own, axis=0).tolist()) for way, own in costs.items()}
