"""That a shared prefix is computed once: among logs, and between an episode and its re-run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeVar

from agmr.app.jobs.analyze import analyze
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.context.edits import apply_edits
from agmr.interp.context.prompt import episode_prompts, shared_prefix
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.models.hooked import HookedModel
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Edit, Head, Memory
from benchmarks.meter import race
from benchmarks.workload import bench_heads, relative_error, warm_model

T = TypeVar("T")


@dataclass(frozen=True)
class Reuse:
    """`shared` counts the tokens that repeat another prompt's start, and `saved` those that were not read again."""

    tokens: int
    shared: int
    saved: int
    speedup: float
    max_relative_error: float


@dataclass(frozen=True)
class ReuseReport:
    model: str
    dtype: str
    jobs: dict[str, Reuse]


def bench_reuse(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    logs: int = 8,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> ReuseReport:
    """The logs take turns between two system prompts. The edit is to the middle of a runbook memory."""
    hooked = warm_model(model, heads)
    chosen, env = bench_heads(hooked, heads, store, progress), Runbook()
    (task,), given = env.tasks("dev", 1), [_log(n) for n in range(logs)]
    memory = env.gold_memory(task.family)
    middle = memory.segments[len(memory.segments) // 2]
    edited = apply_edits(memory, [Edit("highlight", middle.id, f"{middle.text} (important)")])

    def read(logs: Sequence[object]) -> Sequence[Analysis]:
        return analyze(logs, model=hooked, heads=chosen)

    def play(memories: Sequence[Memory]) -> Sequence[Analysis]:
        return [rollout(Agent(hooked, chosen), env, task, own) for own in memories]

    jobs = {
        "logs that share a prompt": _compare(hooked, read, given, progress),
        "an episode and its re-run": _compare(hooked, play, [memory, edited], progress),
    }
    return ReuseReport(hooked.info.name, hooked.info.dtype, jobs)


def _compare(
    model: HookedModel, do: Callable[[Sequence[T]], Sequence[Analysis]], items: Sequence[T], progress: OnProgress
) -> Reuse:
    def counted(groups: Sequence[Sequence[T]]) -> tuple[list[Analysis], int]:
        results, before = list[Analysis](), model.engine.tokens_read
        for group in groups:
            model.engine.clear()
            results += do(group)
        return results, model.engine.tokens_read - before

    ways = {"with reuse": partial(counted, [items]), "without reuse": partial(counted, [[item] for item in items])}
    costs, results = race(ways, progress)
    (fast, slow), ((found, read), (expected, whole)) = costs.values(), results.values()
    ids = sorted(episode_prompts(model, analysis.episode)[-1].ids for analysis in found)
    matrices = ((utilization_matrix(a.utilization) for a in pair) for pair in zip(found, expected, strict=True))
    return Reuse(
        tokens=whole,
        shared=sum(shared_prefix(*pair) for pair in pairwise(ids)),
        saved=whole - read,
        speedup=slow.seconds / fast.seconds,
        max_relative_error=max(relative_error(*pair) for pair in matrices),
    )


def _log(number: int) -> dict[str, object]:
    rules = (f"- In the {('shed', 'loft')[number % 2]}, box {n} holds the parts of size {3 * n}." for n in range(24))
    turns = {"system": "\n".join(rules), "user": f"Where is size {3 * number}?", "assistant": f"In box {number}."}
    return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}
