"""What batching gains over transformers' `generate`, and what measuring C adds to a rollout."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from agmr.app.runtime.local import LocalPool
from agmr.app.runtime.pool import Slot
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.agent.rollout import Agent, Decoding, act, rollout
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Episode, Head, Task
from benchmarks.meter import Cost, race
from benchmarks.reference import Generating
from benchmarks.workload import bench_heads, warm_model


@dataclass(frozen=True)
class RolloutsReport:
    """`same_episodes` says whether every way wrote the same turns as `generate`."""

    model: str
    dtype: str
    decoding: str
    episodes: int
    ways: dict[str, Cost]
    speedup_over_generate: float
    cost_of_measuring: float
    same_episodes: bool


def bench_rollouts(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    episodes: int = 8,
    steps: int = 5,
    decoding: Decoding = "choice",
    repeats: int = 1,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> RolloutsReport:
    """Runbook episodes of up to `steps` steps, each with a memory of its own. Only `batched` and `alone` measure C."""
    hooked, tasks = warm_model(model, heads), Runbook().tasks("dev", episodes)
    agent = Agent(hooked, bench_heads(hooked, heads, store, progress), decoding=decoding)

    def world() -> Runbook:
        env = Runbook()
        env.max_steps = steps
        return env

    def play(model: Model, env: Environment, task: Task, measured: bool) -> Episode:
        arguments = (replace(agent, model=model), env, task, Runbook().gold_memory(task.family))
        return rollout(*arguments).episode if measured else act(*arguments)[0]

    def one_by_one(model: Model, measured: bool) -> list[Episode]:
        return [play(model, world(), task, measured) for task in tasks]

    def batched() -> list[Episode]:
        def in_slot(task: Task, slot: Slot) -> Episode:
            return play(slot.model, slot.env, task, measured=True)

        with closing(LocalPool(hooked, episodes, world)) as pool:
            return pool.each(lambda task: pool.play(partial(in_slot, task)), tasks, lambda _: None)

    ways: dict[str, Callable[[], list[Episode]]] = {
        "generate": partial(one_by_one, Generating(hooked), False),
        "alone, without C": partial(one_by_one, hooked, False),
        "alone": partial(one_by_one, hooked, True),
        "batched": batched,
    }
    costs, played = race(ways, progress, repeats, hooked.forget)
    return RolloutsReport(
        model=hooked.info.name,
        dtype=hooked.info.dtype,
        decoding=decoding,
        episodes=len(tasks),
        ways=costs,
        speedup_over_generate=costs["generate"].seconds / costs["batched"].seconds,
        cost_of_measuring=costs["alone"].seconds / costs["alone, without C"].seconds,
        same_episodes=all(own == played["generate"] for own in played.values()),
    )
