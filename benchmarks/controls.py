"""The paper's controls, on task reward: top heads against random ones, and most used segments against least used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from agmr.app.runtime.runner import Runner, open_runner
from agmr.app.setup.models import as_model, require_hooked
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.runs import Played
from agmr.cache.store import Store
from agmr.interp.agent.rollout import NO_MEMORY, act
from agmr.interp.context.actions import at_step
from agmr.interp.context.prompt import last_prompt
from agmr.interp.errors import InputError
from agmr.interp.evidence.interventions import masking
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.heads.names import all_heads, format_heads
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Analysis, digest
from benchmarks.faithfulness import Estimate

INTACT, NONE = "intact", "no memory"
_MASKED_SHARE = 0.25  # of a memory's segments


@dataclass(frozen=True)
class ControlsReport:
    """Rewards in percent, and each condition's paired change from the intact agent's. Intervals resample memories."""

    env: str
    model: str
    heads: str
    tasks: int
    reward: dict[str, Estimate]
    change: dict[str, Estimate]


def bench_controls(
    env: str | Environment = "runbook",
    *,
    tasks: int = 20,
    split: Literal["dev", "test"] = "test",
    draws: int = 3,
    seed: int = 0,
    model: PathLike | Model = DEFAULT_MODEL,
    settings: Settings | None = None,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> ControlsReport:
    """Play each task with its seed memory under each condition. Every reward is stored, so the benchmark resumes.

    A segment's use is its mean share of C in the task's intact episode. Each task has `draws` sets of random heads
    of its own, from the layers of the top heads.
    """
    settings = settings or Settings()
    hooked = require_hooked(as_model(model))
    with (
        open_runner("controls", env, hooked, store, seed, settings, progress) as runner,
        runner.running("controls") as job,
    ):
        nearest = runner.nearest(runner.tasks(split, tasks), runner.seeds(job).memories())
        if not (nearest := {task: memory for task, memory in nearest.items() if len(memory.segments) > 1}):
            raise InputError(f"no task of {runner.env.name} retrieves a memory of two segments or more")
        intact = runner.play_all(job, Played(split), nearest, "Playing with memory")
        bare = runner.play_all(job, Played(split), dict.fromkeys(nearest, NO_MEMORY), "Playing without memory")
        rewards = {name: [a.episode.reward or 0.0 for a in own] for name, own in ((INTACT, intact), (NONE, bare))}
        for done, analysis in enumerate(intact):
            runner.report(job, done, len(intact), "Masking heads and segments")
            for name, changes in _conditions(runner, hooked, analysis, draws):
                rewards.setdefault(name, []).append(
                    float(np.mean([_reward(runner, hooked, analysis, *c) for c in changes]))
                )
        runner.report(job, len(intact), len(intact), "Finished")
    groups, percent = [memory.name for memory in nearest.values()], {n: 100 * np.array(r) for n, r in rewards.items()}
    reward = {name: Estimate.of(own.tolist(), groups) for name, own in percent.items()}
    change = {name: Estimate.of((own - percent[INTACT]).tolist(), groups) for name, own in percent.items()}
    return ControlsReport(
        runner.env.name, hooked.info.name, format_heads(runner.agent.heads), len(groups), reward, change
    )


_Change = tuple[Sequence[object], Callable[[], AbstractContextManager[None]]]  # what is masked, and how to mask it


def _conditions(runner: Runner, model: Model, intact: Analysis, draws: int) -> Iterator[tuple[str, list[_Change]]]:
    top, episode, hooked = runner.agent.heads, intact.episode, require_hooked(model)
    layers = {layer for layer, _ in top}
    if len(others := [head for head in all_heads(model.info) if head[0] in layers and head not in top]) < len(top):
        raise InputError(f"the layers of these {len(top)} heads have only {len(others)} others to set them against")
    rng = np.random.default_rng(list(episode.task.id.encode()))
    drawn = [[others[n] for n in rng.choice(len(others), len(top), replace=False)] for _ in range(draws)]
    for name, sets in (("top heads zeroed", [list(top)]), ("random heads zeroed", drawn)):
        yield name, [(heads, partial(hooked.without_heads, heads)) for heads in sets]
    use = np.nan_to_num(utilization_matrix(intact.utilization, "share")).mean(axis=1)
    order, count = [episode.memory.segments[row].id for row in np.argsort(use)], max(1, round(_MASKED_SHARE * len(use)))
    prompt = last_prompt(model, at_step(episode, 0))  # the memory has the same positions at every step
    for name, ids in (("most used segments masked", order[-count:]), ("least used segments masked", order[:count])):
        yield name, [(ids, partial(masking(ids).applied, model, prompt))]


def _reward(
    runner: Runner,
    model: Model,
    intact: Analysis,
    what: Sequence[object],
    masking: Callable[[], AbstractContextManager[None]],
) -> float:
    def play() -> dict[str, float]:
        with masking():
            episode, _ = act(replace(runner.agent, model=model), runner.env, intact.episode.task, intact.episode.memory)
        return {"reward": episode.reward or 0.0}

    return float(runner.store.remembered(f"control-{digest(intact.id, what)}", dict, play)["reward"])
