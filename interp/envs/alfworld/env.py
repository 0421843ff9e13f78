"""The ALFWorld environment."""

import random
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from threading import Lock
from typing import Any, cast

from pydantic import PositiveInt

from agmr.interp.context.trajectory import from_steps, seed_name
from agmr.interp.envs.alfworld.games import GOAL, TASK_TYPES, Game, Games, in_grammar, react_memories, task_type
from agmr.interp.envs.extras import extra, in_turns
from agmr.interp.errors import EnvError, InputError
from agmr.interp.records import Feedback, Memory, Split, Task, digest

_REFUSAL = "Nothing happens."
_INSTRUCTIONS = (
    "You do household tasks, with one action a turn. The actions are: go to PLACE, open PLACE, close PLACE, "
    "take X from PLACE, put X in/on PLACE, clean X with PLACE, heat X with PLACE, cool X with PLACE, use X, examine X, "
    "look and inventory. Do the same kinds of steps as in the past."
)
_PLACES_SEARCHED = 2
_engine_lock = Lock()  # TextWorld's parsers and its planner's translator keep global state


class AlfWorld:
    """Either way of placing an object is understood, whichever grammar the game has. Only a win is rewarded.

    The first `seeds` training games of each type, or half of them, are no tasks. Memory comes from the planner's
    solutions of those, or from the `react` file.
    """

    name = "alfworld"
    form = "plain"
    split_name = "paths"
    min_similarity = -1.0  # two tasks of one type need share no noun
    task_type = staticmethod(task_type)

    def __init__(
        self,
        seed: int = 0,
        data: str | None = None,
        react: str | None = None,
        max_steps: int = 30,
        seeds: PositiveInt = 5,
        instructions: str = _INSTRUCTIONS,
    ) -> None:
        with extra("ALFWorld"):
            import fast_downward  # noqa: F401  TextWorld hides its absence until a game starts
            from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
            from textworld import EnvInfos
            from textworld.envs import PddlEnv
        self._seed, self._games, self.max_steps = seed, Games(data), max_steps
        self._seeds, self.instructions = seeds, instructions
        self._react = Path(react).expanduser() if react else None
        # One engine is loaded with game after game: each new one leaks tens of megabytes.
        self._make: Callable[[], Any] = lambda: AlfredDemangler(PddlEnv(EnvInfos(won=True, admissible_commands=True)))
        self._engine: Any = None
        self._game: Game | None = None

    def tasks(self, split: Split, count: int) -> list[Task]:
        skipped = {kind: len(self._seed_games(kind)) if split == "train" else 0 for kind in TASK_TYPES}
        queues = (islice(self._of_type(split, kind), skip, skip + count) for kind, skip in skipped.items())
        return [_task(game) for game in islice(in_turns(queues), count)]

    def seed_memories(self) -> list[Memory]:
        games = [game for kind in TASK_TYPES for game in self._seed_games(kind)]
        if self._react:
            return react_memories(self._react, any(game.moves for game in games))
        return [self._solved(game) for game in {game.goal: game for game in games}.values()]

    def own_path(self, task: Task) -> Memory:
        self.reset(task)
        return self._solved(cast(Game, self._game))

    def reset(self, task: Task) -> Feedback:
        if (game := self._games.read(task.id)) is None:
            raise InputError(f"ALFWorld marks the game {task.id} as unsolvable")
        with self._running():
            self._engine = self._engine or self._make()
            self._engine.load(game.data)
            self._game, state = game, self._engine.reset()
        return _feedback(state, GOAL.sub("", state.feedback).rpartition("=-")[2])

    def step(self, action: str) -> Feedback:
        if self._game is None:
            raise EnvError("ALFWorld has no game under way: call reset first")
        with self._running():
            state, _, _ = self._engine.step(in_grammar(" ".join(action.lower().rstrip(". ").split()), self._game.moves))
        # The older games name a place by a number that means nothing to the agent.
        return _feedback(state, re.sub(r"^You arrive at loc \d+\. ", "", state.feedback))

    def state_key(self) -> frozenset[object]:
        """The game's facts: where the agent and each object are, and what is open, hot or clean."""
        facts = self._engine.unwrapped.state["_facts"]
        # The rest are history: `checked` is what the agent has looked at, and `not_...` what once held.
        return frozenset(fact for fact in facts if not fact.name.startswith(("not_", "checked")))

    def close(self) -> None:
        self._engine = self._game = None

    @contextmanager
    def _running(self) -> Iterator[None]:
        with _engine_lock:
            arguments = sys.argv  # the planner's translator overwrites it
            try:
                yield
            finally:
                sys.argv = arguments

    def _of_type(self, split: Split, kind: str) -> Iterator[Game]:
        ids = self._games.ids(split, kind)
        random.Random(f"{self._seed}/{kind}/{split}").shuffle(ids)
        return filter(None, map(self._games.read, ids))

    def _seed_games(self, kind: str) -> list[Game]:
        games = list(islice(self._of_type("train", kind), 2 * self._seeds))
        return games[: (len(games) + 1) // 2]

    def _searching(self, task: Task, plan: Sequence[str]) -> list[str]:
        """The planner knows where its object is, and an agent does not. So the plan first looks in other places."""
        places = [action for action in self.reset(task).options if action.startswith("go to") and action not in plan]
        wanted = next((action.split()[1] for action in plan if action.startswith("take ")), "")
        searches = []
        for visit in random.Random(task.id).sample(places, len(places)):
            seen, search = self.step(visit).observation, [visit]
            if "is closed" in seen:
                search.append(visit.replace("go to", "open"))
                seen = self.step(search[-1]).observation
            if f" {wanted} " not in seen and seen != _REFUSAL:
                searches.append(search)
            if len(searches) == _PLACES_SEARCHED:
                break
        return [*chain(*searches), *plan] if plan and plan[0].startswith("go to") else list(plan)

    def _solved(self, game: Game) -> Memory:
        task = _task(game)
        self.reset(task)
        with self._running():
            engine = self._engine.unwrapped
            plan = game.data.get("walkthrough") or engine._pddl_state.replan(engine._entity_infos)
        plan = self._searching(task, plan)
        self.reset(task)
        steps = [(action, self.step(action)) for action in plan]
        if not steps or not steps[-1][1].reward:
            raise EnvError(f"ALFWorld's planner did not solve {game.id}; try another --seed")
        seen = [(action, feedback.observation) for action, feedback in steps]
        return from_steps(
            seed_name(task.family, digest(task.id)[:6]), task.description, seen, f"gold path of {task.id}"
        )


def _task(game: Game) -> Task:
    return Task(game.id, game.goal, game.id.split("/")[1].partition("-")[0])


def _feedback(state: Any, observation: str) -> Feedback:
    won = bool(state["won"])
    options = tuple(action for action in state["admissible_commands"] if action != "help")
    return Feedback(observation.strip(), float(won), won, float(won), observation == _REFUSAL, options)
