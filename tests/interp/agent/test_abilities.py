"""A user's environment inherits from nothing, and may have any of the optional members."""

from dataclasses import fields

import pytest
from helpers import ScriptedModel, WordEmbedder, as_built_in, scripted_settings

import agmr
from agmr.app.runtime.runner import open_runner
from agmr.app.setup.settings import quiet
from agmr.interp.agent.rollout import NO_MEMORY, episode_key
from agmr.interp.protocols import Abilities


class Door:
    name, instructions, max_steps = "door", "Open the door.", 3

    def tasks(self, split, count):
        return [agmr.Task(f"{split}/{n}", f"Open door {n}.") for n in range(count)]

    def reset(self, task):
        return agmr.Feedback("A door.", options=("open it", "shut it"))

    def step(self, action):
        return agmr.Feedback("You open it.", reward=1, done=True, progress=1)

    def close(self):
        pass


def gold_path(env, task=None):
    return agmr.from_steps("door", "Open door 0.", [("open it", "You open it.")])


OPTIONAL = {
    "seed_memories": lambda self: [gold_path(self)],
    "own_path": gold_path,
    "answer": lambda self, task: "open it",
    "state_key": lambda self: 0,
    "headings": lambda self, heading, above: [heading],
    "max_action_tokens": 5,
    "min_similarity": -1,
    "task_type": lambda self, description: "opening",
    "is_synthetic": lambda self, task: True,
    "family_notes": lambda self: {"door": "creaks"},
    "split_name": "by-room",
    "loop_revision": 2,
    "form": "chat",
}


def door_with(*members):
    return type("MyDoor", (Door,), {name: OPTIONAL[name] for name in members})()


def test_an_environment_with_no_optional_member_gets_the_defaults():
    assert Abilities.of(Door()) == Abilities() and OPTIONAL.keys() == {member.name for member in fields(Abilities)}


@pytest.mark.parametrize("member", OPTIONAL)
def test_any_optional_member_may_stand_alone(member, tmp_path):
    how = {"model": ScriptedModel(), "store": tmp_path, "settings": scripted_settings(min_similarity=None)}
    report = agmr.evaluate(door_with(member), "agmr", tasks=1, train_tasks=1, **how)
    (row,) = report.rows
    assert (row.reward, row.synthetic) == (100, member == "is_synthetic")
    assert bool(row.memory_tokens) or member != "seed_memories"
    assert report.notes == ({"door": "creaks"} if member == "family_notes" else {})


@pytest.mark.parametrize(
    ("members", "names"),
    [
        ((), ("door-0", "run-9c878c95b1", "eb0e2a4982618550")),
        (tuple(OPTIONAL), ("door-0-by-room", "run-e2a438608c", "da90c051f19063bb")),
    ],
)
def test_banks_runs_and_episodes_keep_the_names_that_stores_have(members, names, tmp_path, monkeypatch):
    env, settings = door_with(*members), scripted_settings(min_similarity=None, gate="paper")
    as_built_in(monkeypatch, type(env), WordEmbedder)
    with open_runner("run", env, ScriptedModel(), tmp_path, 0, settings, quiet) as runner, runner.running("run") as run:
        key = episode_key(runner.agent, env, agmr.Task("dev/0", "Open door 0."), NO_MEMORY)
        assert (runner.bank_name, run.id, key) == names
