"""Where the loop's gain is lost: in retrieval, in the diagnosis, in the edit, or in the model's use of a memory.

It plays no test task, since some experiments read a task's gold path.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from agmr.app.runtime.runner import Runner, open_runner
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.runs import Played, Run
from agmr.cache.store import Store
from agmr.interp.agent.rollout import Agent, act, env_errors
from agmr.interp.context.edits import apply_edits
from agmr.interp.context.trajectory import seed_family
from agmr.interp.errors import InputError
from agmr.interp.protocols import Abilities, Environment, Model
from agmr.interp.records import Analysis, Feedback, Memory, Task, digest
from agmr.interp.repair.loop import diagnose
from benchmarks.faithfulness import Estimate


@dataclass(frozen=True)
class Failure:
    """A failed task, and its rewards from 0 to 1. Where a stage gave nothing to try, the reward is the first one.

    `forced` is with the wanted action put in at the critical step, and the memory unedited. `edited` is with the
    refiner's first edit, and `followed` says whether the agent then took the wanted action. `own_path` is with the
    task's own gold path as its memory.
    """

    task: str
    own_family: bool
    pattern: str
    wanted: str
    followed: bool
    first: float
    forced: float
    edited: float
    own_path: float


@dataclass(frozen=True)
class LossReport:
    """`reward` has the failures' mean in percent under each experiment. Intervals resample task families."""

    env: str
    model: str
    tasks: int
    failures: tuple[Failure, ...]
    reward: dict[str, Estimate]


def bench_losses(
    env: str | Environment = "scienceworld",
    *,
    tasks: int = 14,
    seed: int = 0,
    model: PathLike | Model = DEFAULT_MODEL,
    settings: Settings | None = None,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> LossReport:
    """The environment needs `own_path(task)`, a memory of that task's gold path. The benchmark resumes."""
    with open_runner("losses", env, model, store, seed, settings, progress) as runner, runner.running("losses") as job:
        own_path = _own_path(runner)
        if runner.agent.decoding != "choice":
            raise InputError("an action can be forced only on an agent that chooses: leave --decoding out")
        seeds = runner.seeds(job)
        played = runner.play_all(
            job, Played("train"), runner.nearest(runner.tasks("train", tasks), seeds.memories()), "Playing"
        )
        if not (failed := [analysis for analysis in played if not analysis.episode.success]):
            raise InputError(f"all {len(played)} training tasks succeed, so no gain is lost")
        paths = {a.id: _stored_path(runner, own_path, a.episode.task) for a in failed}
        failures = runner.pool.each(
            lambda analysis: _examined(runner, job, analysis, paths[analysis.id], seeds.prefix),
            failed,
            lambda done: runner.report(job, done, len(failed), "Examining the failures"),
        )
    families = [analysis.episode.task.family for analysis in failed]
    reward = {
        name: Estimate.of([100 * getattr(failure, name) for failure in failures], families)
        for name in ("first", "forced", "edited", "own_path")
    }
    return LossReport(runner.env.name, runner.agent.model.info.name, len(played), tuple(failures), reward)


@dataclass(frozen=True)
class FollowingReport:
    """Mean rewards in percent, and the tasks solved, with each task's `own` gold path and with the `retrieved` one."""

    tasks: int
    reward: dict[str, Estimate]
    solved: dict[str, int]


def bench_following(
    env: str | Environment = "scienceworld",
    *,
    tasks: int = 14,
    seed: int = 0,
    model: PathLike | Model = DEFAULT_MODEL,
    settings: Settings | None = None,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> FollowingReport:
    """Whether the agent can follow a memory at all, on dev tasks. Nothing is learned from them."""
    with open_runner("follow", env, model, store, seed, settings, progress) as runner, runner.running("follow") as job:
        own_path, chosen = _own_path(runner), runner.tasks("dev", tasks)
        memories = {
            "own": {task: _stored_path(runner, own_path, task) for task in chosen},
            "retrieved": runner.nearest(chosen, runner.seeds(job).memories()),
        }
        rewards = {
            name: [100 * (a.episode.reward or 0) for a in runner.play_all(job, Played("dev"), given, f"Playing {name}")]
            for name, given in memories.items()
        }
    means = {name: Estimate.of(values, [task.family for task in chosen]) for name, values in rewards.items()}
    return FollowingReport(len(chosen), means, {name: values.count(100) for name, values in rewards.items()})


def _own_path(runner: Runner) -> Callable[[Task], Memory]:
    if runner.abilities.own_path is None:
        raise InputError(f"{runner.env.name} has no own_path(task), which gives a task's gold path as a memory")
    return runner.abilities.own_path


def _stored_path(runner: Runner, own_path: Callable[[Task], Memory], task: Task) -> Memory:
    """Gold paths can change between loads, so the first is stored."""
    with env_errors(runner.env, f"give the gold path of {task.id}"):
        return runner.store.remembered(f"path-{digest(runner.bank_name, task.id)}", Memory, lambda: own_path(task))


def _examined(runner: Runner, job: Run, first: Analysis, own_path: Memory, prefix: str) -> Failure:
    episode, play = first.episode, partial(runner.play, job, Played("train"), first.episode.task)
    start, family = episode.reward or 0.0, seed_family(episode.memory.name.removeprefix(prefix)) == episode.task.family
    failure = Failure(episode.task.id, family, "", "", False, start, start, start, play(own_path).episode.reward or 0.0)
    first = diagnose(first, runner.reflector, runner.refiner) if episode.memory.segments else first
    if not first.findings or not (finding := first.findings[0]).wanted or finding.step is None:
        return failure
    actions = [*(step.action for step in episode.steps[: finding.step]), finding.wanted]
    force = partial(runner.in_slot, partial(_forced, episode.task, episode.memory, actions))
    forced = runner.store.remembered(f"forced-{digest(first.id, actions)}", dict, force)["reward"]
    edited = play(apply_edits(episode.memory, runner.refiner.propose(first, finding, 0))).episode
    followed = any(step.action == finding.wanted and not step.rejected for step in edited.steps)
    found = replace(failure, pattern=finding.pattern, wanted=finding.wanted, followed=followed)
    return replace(found, forced=forced, edited=edited.reward or 0.0)


def _forced(task: Task, memory: Memory, actions: Sequence[str], agent: Agent, env: Environment) -> dict[str, float]:
    episode, _ = act(agent, cast(Environment, _Forcing(env, actions)), task, memory)
    return {"reward": episode.reward or 0.0}


class _Forcing:
    """An environment whose first steps each offer one action."""

    def __init__(self, env: Environment, actions: Sequence[str]) -> None:
        self._env, self._actions = env, iter(actions)
        self.name, self.instructions, self.max_steps = env.name, env.instructions, env.max_steps
        vars(self).update(vars(Abilities.of(env)))

    def reset(self, task: Task) -> Feedback:
        return self._narrowed(self._env.reset(task))

    def step(self, action: str) -> Feedback:
        return self._narrowed(self._env.step(action))

    def _narrowed(self, feedback: Feedback) -> Feedback:
        action = next(self._actions, None)
        return feedback if action is None else replace(feedback, options=(action,), options_complete=True)
