"""ScienceWorld (Wang et al., 2022), with its own train, dev and test variations."""

import contextlib
import math
import os
import random
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice
from threading import Lock, Thread
from typing import Any, TypeVar

from pydantic import PositiveInt

from agmr.interp.context.trajectory import from_steps, seed_name
from agmr.interp.envs.extras import extra, in_turns
from agmr.interp.envs.scienceworld import eto
from agmr.interp.errors import EnvError, InputError
from agmr.interp.records import Feedback, Memory, Split, Task

SHORT_TASKS = (
    "find-non-living-thing",
    "lifespan-longest-lived",
    "lifespan-shortest-lived",
    "lifespan-longest-lived-then-shortest-lived",
    "find-plant",
    "find-animal",
    "chemistry-mix-paint-secondary-color",
)
_SIMPLIFICATION = "easy"
_REFUSALS = ("No known action matches", "Unknown action", "It's not clear how", "You can't", "That can't")
# By default each JVM grows to gigabytes and compiles for seconds, and a batch has eight.
_SMALL_JVM = "-XX:+UseSerialGC -Xms64m -XX:TieredStopAtLevel=1"
# Objects are kept in hash sets. With Java's random hashes, their order and the gold paths change at every load.
_FIXED_HASHES = "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockExperimentalVMOptions -XX:hashCode=2"
_INSTRUCTIONS = (
    "You do science experiments in a house, with one action a turn. The actions are: teleport to ROOM, go to ROOM, "
    "look around, look at X, look in X, read X, inventory, open X, close X, pick up X, put down X, move X to Y, "
    "pour X in Y, dunk X in Y, mix X, use X on Y, activate X, deactivate X, connect X to Y, disconnect X, wait, wait1, "
    "and focus on X, which gives X as your answer. Do the same steps as in the past."
)
_SHORT_STEPS, _LONG_STEPS = 14, 100
_starting = Lock()
T = TypeVar("T")


class ScienceWorld:
    """The JVM starts at the first use and ends with `close`, or with this process.

    The reward is ScienceWorld's score over 100. A wrong `focus` ends the episode at -100, which counts as 0.
    `task_types` are names, `short` or `all`. Short ones get 14 steps, and any other set 100.
    `protocol="eto"` takes ETO's task types, test variations and steps by type, and rewards an episode's best score.
    The first `seeds` training variations of each type, or half of them, give gold paths as memories, and are no tasks.
    """

    name = "scienceworld"
    form = "plain"
    split_name = "paths"
    min_similarity = 0.3  # a plant's name can outweigh the rest of a description

    def __init__(
        self,
        seed: int = 0,
        task_types: Sequence[str] | None = None,
        max_steps: int | None = None,
        timeout: float = 120,
        protocol: str | None = None,
        seeds: PositiveInt = 3,
        instructions: str = _INSTRUCTIONS,
    ) -> None:
        if protocol not in (None, "eto"):
            raise InputError(f"unknown protocol {protocol!r}: use eto, or leave it out")
        self._eto = bool(protocol)
        task_types = task_types or (tuple(eto.STEPS) if self._eto else "short")
        with extra("ScienceWorld"):
            import scienceworld
        if not shutil.which("java"):
            raise EnvError("ScienceWorld needs Java, and no `java` is on the PATH. Install a Java runtime, 8 or later.")
        self._simulator_class = scienceworld.ScienceWorldEnv
        self._seed, self._timeout, self._seeds, self.instructions = seed, timeout, seeds, instructions
        if isinstance(task_types, str):
            sets = {"short": SHORT_TASKS, "all": tuple(scienceworld.constants.ID2TASK.values())}
            task_types = sets.get(task_types) or [name.strip() for name in task_types.split(",")]
        self._task_types = tuple(task_types)
        self.max_steps = max_steps or (_SHORT_STEPS if set(task_types) <= set(SHORT_TASKS) else _LONG_STEPS)
        if self._eto:
            if others := [kind for kind in task_types if kind not in eto.STEPS]:
                raise InputError(f"ETO's protocol has no task type {others[0]!r}. It has: {', '.join(eto.STEPS)}")
            self.name, self.max_steps = "scienceworld-eto", max_steps or max(eto.STEPS.values())
        self._steps_left: float = math.inf
        self._simulator: Any = None
        self._progress, self._seen = 0.0, list[str]()

    def tasks(self, split: Split, count: int) -> list[Task]:
        queues = [[(kind, v) for v in self._seeds_and_tasks(kind, split)[1]] for kind in self._task_types]
        return [self._load(kind, variation) for kind, variation in islice(in_turns(queues), count)]

    def seed_memories(self) -> list[Memory]:
        """Of several with one description, only the first could ever be retrieved."""
        tasks = [self._load(kind, v) for kind in self._task_types for v in self._seeds_and_tasks(kind, "train")[0]]
        return [self.own_path(task) for task in {task.description: task for task in reversed(tasks)}.values()][::-1]

    def own_path(self, task: Task) -> Memory:
        kind, _, variation = task.id.partition("/")
        self._load(kind, int(variation), gold=True)
        self._call(lambda simulator: simulator.reset())
        steps = []
        for action in self._call(lambda simulator: simulator.get_gold_action_sequence()):
            feedback = self._step(action)  # a gold path may be longer than the protocol allows
            steps.append((action, feedback.observation))
            if feedback.done:
                break
        return from_steps(seed_name(kind, variation), task.description, steps, f"gold path of {task.id}")

    def reset(self, task: Task) -> Feedback:
        kind, _, variation = task.id.partition("/")
        self._load(kind, int(variation))
        observation, info = self._call(lambda simulator: simulator.reset())
        self._progress, self._steps_left = 0.0, eto.STEPS.get(kind, math.inf) if self._eto else math.inf
        return self._feedback(observation, False, info)

    def step(self, action: str) -> Feedback:
        feedback, self._steps_left = self._step(action), self._steps_left - 1
        return replace(feedback, done=feedback.done or self._steps_left <= 0)

    def _step(self, action: str) -> Feedback:
        observation, _, done, info = self._call(lambda simulator: simulator.step(action))
        return self._feedback(observation, done, info)

    def state_key(self) -> tuple[str, ...]:
        """The words for the room and the inventory. They are sorted, since objects can change their order."""
        return tuple(self._seen)

    def close(self) -> None:
        simulator, self._simulator = self._simulator, None
        if simulator is None:
            return
        process, shut_down = simulator._gateway.java_process, simulator.close
        simulator.close = lambda: None  # its finalizer closes it again, and raises
        if process.poll() is None:
            with contextlib.suppress(Exception):
                _within(5, shut_down)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        process.wait()

    def _call(self, action: Callable[[Any], T]) -> T:
        from py4j.protocol import Py4JError

        try:
            if self._simulator is None:
                self._simulator = self._start()
            return _within(self._timeout, lambda: action(self._simulator))
        except (Py4JError, OSError) as error:
            self.close()
            cause = f"gave no answer in {self._timeout:g} s" if isinstance(error, TimeoutError) else "died"
            raise EnvError(f"ScienceWorld's Java process {cause}. Run the command again to resume.") from error

    def _start(self) -> Any:
        with _starting:  # ScienceWorld passes no options on, so they go through the environment
            given = os.environ.get("JAVA_TOOL_OPTIONS")
            os.environ["JAVA_TOOL_OPTIONS"] = f"{_FIXED_HASHES} {given or _SMALL_JVM}"
            try:
                simulator = self._simulator_class("", envStepLimit=10**6)
            finally:
                del os.environ["JAVA_TOOL_OPTIONS"]
                os.environ.update({"JAVA_TOOL_OPTIONS": given} if given else {})
        # The library fetches a step's thousand valid actions with one call each.
        join, valid = simulator._gateway.jvm.String.join, simulator.server.getValidActionObjectCombinations
        simulator.get_valid_action_object_combinations = lambda: join("\n", valid()).splitlines()
        return simulator

    def _load(self, kind: str, variation: int, gold: bool = False) -> Task:
        known = self._call(lambda simulator: simulator.get_task_names())
        if kind not in known:
            raise InputError(f"ScienceWorld has no task type {kind!r}. It has: {', '.join(known)}")
        self._call(lambda simulator: simulator.load(kind, variation, _SIMPLIFICATION, generateGoldPath=gold))
        description = self._call(lambda simulator: simulator.get_task_description())
        return Task(f"{kind}/{variation}", " ".join(description.split()), kind)

    def _seeds_and_tasks(self, kind: str, split: Split) -> tuple[list[int], list[int]]:
        self._load(kind, 0)
        variations = list(self._call(lambda simulator: getattr(simulator, f"get_variations_{split}")()))
        if self._eto and split == "test":
            variations = sorted(variations)[: eto.TEST_VARIATIONS]
        random.Random(f"{self._seed}/{kind}/{split}").shuffle(variations)
        seeds = min(self._seeds, len(variations) // 2) if split == "train" else 0
        return variations[:seeds], variations[seeds:]

    def _feedback(self, observation: str, done: bool, info: dict[str, Any]) -> Feedback:
        score = info["score"] / 100
        self._progress = max(self._progress, score)
        self._seen = [word for part in ("look", "inv") for word in sorted(re.findall(r"\w+", info[part]))]
        return Feedback(
            observation.strip(),
            reward=self._progress if self._eto else max(score, 0.0),
            done=done,
            progress=self._progress,
            rejected=score < 0 or observation.startswith(_REFUSALS),
            options=tuple(action for action in info["valid"] if action != "reset task"),
            options_complete=False,  # many gold actions are not in its list word for word
        )


def _within(seconds: float, call: Callable[[], T]) -> T:
    """py4j waits for ever on a JVM that hangs, so it waits in a thread that can be left behind."""
    result: Future[T] = Future()

    def work() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    Thread(target=work, daemon=True).start()
    return result.result(seconds)
