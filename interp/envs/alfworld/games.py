"""ALFWorld's game files, as its downloader lays them out, and ReAct's trajectories as memories."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agmr.interp.context.trajectory import from_steps, with_thoughts
from agmr.interp.envs.extras import read_json
from agmr.interp.errors import InputError
from agmr.interp.records import Memory, Split, slug

TASK_TYPES = (
    "pick_and_place_simple",
    "look_at_obj_in_light",
    "pick_clean_then_place_in_recep",
    "pick_heat_then_place_in_recep",
    "pick_cool_then_place_in_recep",
    "pick_two_obj_and_place",
)
# The words by which ALFWorld's two wordings of each goal tell its type. Most goals have `put`, so it comes last.
_TYPE_WORDS = tuple(zip(TASK_TYPES, ("put", "look|examine", "clean", "heat|hot", "cool", "two"), strict=True))[::-1]
# Papers report valid_unseen. valid_train is held-out games in the training rooms, and serves where train is absent.
_FOLDERS: dict[Split, tuple[str, ...]] = {
    "train": ("train", "valid_train"),
    "dev": ("valid_seen",),
    "test": ("valid_unseen",),
}
_RELEASE = "json_2.1.1"
_FILE = "game.tw-pddl"
GOAL = re.compile(r'Your task is to: *([^"\n]+)')
_PLACING = re.compile(r"(?:put (.+) in/on|move (.+) to) (.+)")
_PLACED = re.compile(r"You (?:put (.+) in/on|move (.+) to) (the .+)")


@dataclass(frozen=True)
class Game:
    """`moves` tells the newer grammar, `move X to Y`, from `put X in/on Y`."""

    id: str
    goal: str
    moves: bool
    data: dict[str, Any]


class Games:
    def __init__(self, folder: str | None) -> None:
        given = Path(folder or os.environ.get("ALFWORLD_DATA") or "~/.cache/alfworld").expanduser()
        self._root = given / _RELEASE if (given / _RELEASE).is_dir() else given
        if not any((self._root / name).is_dir() for names in _FOLDERS.values() for name in names):
            raise InputError(
                f"{given} has no ALFWorld games in {_RELEASE}/. Run alfworld-download, or set $ALFWORLD_DATA to the "
                "folder that it filled."
            )

    def ids(self, split: Split, kind: str) -> list[str]:
        """ALFWorld itself leaves out the games with sliced objects."""
        for name in _FOLDERS[split]:
            paths = sorted(self._root.glob(f"{name}/{kind}-*/*/{_FILE}"))
            if ids := [path.parent.relative_to(self._root).as_posix() for path in paths]:
                return [id_ for id_ in ids if "Sliced" not in id_]
        return []

    def read(self, id_: str) -> Game | None:
        """None for a game that is marked unsolvable."""
        if not re.fullmatch(r"\w+/[\w-]+/[\w-]+", id_):
            raise InputError(f"ALFWorld has no game {id_!r}")
        data = read_json(path := self._root / id_ / _FILE, dict)
        if not data.get("solvable", True):
            return None
        goal = GOAL.search(str(data.get("grammar")))
        if not goal or not {"pddl_domain", "pddl_problem"} <= data.keys():
            raise InputError(f"{path} is not an ALFWorld game: it needs a domain, a problem and a grammar with a task")
        return Game(id_, goal[1].strip(), "move {o} to {r}" in data["grammar"], data)


def task_type(goal: str) -> str:
    """The type that a goal's own words tell, if any."""
    return next((kind for kind, words in _TYPE_WORDS if re.search(rf"\b(?:{words})\b", goal.lower())), "")


def in_grammar(action: str, moves: bool) -> str:
    if match := _PLACING.fullmatch(action):
        return ("move {} to {}" if moves else "put {} in/on {}").format(match[1] or match[2], match[3])
    return action


def react_memories(path: Path, moves: bool) -> list[Memory]:
    """One memory for each trajectory of `alfworld_3prompts.json`. Of its two versions, that with thoughts is kept."""
    memories: dict[str, Memory] = {}
    for name, text in sorted(read_json(path, dict).items()):
        goal, *turns = re.split(r"^> ?", str(text), flags=re.MULTILINE)
        task = GOAL.search(goal)
        steps, thoughts = [], [""]
        for said, seen in (turn.partition("\n")[::2] for turn in turns):
            if said.startswith("think:"):
                thoughts[-1] += said.removeprefix("think:")
            else:
                steps.append((said, seen))
                thoughts.append("")
        if not task or not steps:
            raise InputError(f"{path}, at {name}: expected a line `Your task is to: ...` and then `> action` lines")
        said = "You move {} to {}" if moves else "You put {} in/on {}"
        restated = (
            (in_grammar(action.strip(), moves), said.format(m[1] or m[2], m[3]) if (m := _PLACED.match(seen)) else seen)
            for action, seen in steps
        )
        memory = with_thoughts(from_steps(slug(name, "react"), task[1].strip(), restated), thoughts[:-1])
        if any(thoughts) or memory.task not in memories:
            memories[memory.task] = memory
    return list(memories.values())
