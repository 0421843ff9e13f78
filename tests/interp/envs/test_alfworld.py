"""Against the real simulator and real games."""

import json
import shutil
import sys

import pytest
from helpers import ScriptedModel, WordEmbedder, scripted_settings, walk

import agmr
from agmr.interp.agent.retrieval import Retriever
from agmr.interp.context.trajectory import action_of
from agmr.interp.envs.alfworld.env import AlfWorld
from agmr.interp.envs.alfworld.games import TASK_TYPES, task_type
from agmr.interp.errors import EnvError, InputError


@pytest.fixture(scope="module")
def solved(small_games):
    """A game's file, and its solution in the older grammar."""
    env = AlfWorld(data=small_games)
    game = next(env._of_type("train", TASK_TYPES[0]))
    return small_games / "json_2.1.1" / game.id / "game.tw-pddl", list(map(action_of, env._solved(game).segments))


def download(folder, file, split, change=lambda game: game, trial="trial_1"):
    target = folder / "json_2.1.1" / split / file.parents[1].name / trial / file.name
    target.parent.mkdir(parents=True)
    target.write_text(json.dumps(change(json.loads(file.read_text()))))
    return target


def newer(game):
    return game | {"grammar": game["grammar"].replace("put {o} in/on {r}", "move {o} to {r}")}


def test_every_game_is_listed_from_the_variable(alfworld_data, monkeypatch):
    monkeypatch.setenv("ALFWORLD_DATA", str(alfworld_data))
    env = AlfWorld()
    counts = [len(env.tasks(split, 1000)) for split in ("train", "dev", "test")]
    assert counts == [119 - sum(len(env._seed_games(kind)) for kind in TASK_TYPES), 140, 134]
    assert tuple(task.family for task in env.tasks("test", 6)) == TASK_TYPES


@pytest.mark.parametrize(("change", "listed"), [(lambda game: game, "put "), (newer, "move ")], ids=["put", "move"])
def test_either_grammar_takes_either_wording(solved, tmp_path, change, listed):
    file, (*way, placing) = solved
    download(tmp_path, file, "valid_unseen", change)
    env, arguments = AlfWorld(data=tmp_path), list(sys.argv)
    (task,) = env.tasks("test", 5)
    for wording in (placing, placing.replace("put ", "move ").replace(" in/on ", " to ")):
        start = env.reset(task)
        assert start.observation.startswith("You are in the middle") and "Your task" not in start.observation
        ready = [env.step(action) for action in way][-1]
        assert [option.split()[0] + " " for option in ready.options if option.startswith(("put", "move"))] == [listed]
        assert env.step(wording).reward == 1
    assert sys.argv == arguments


def test_the_agent_can_go_back_to_a_place_but_not_in_circles(solved):
    file, gold = solved
    env = AlfWorld(data=file.parents[4])
    task = agmr.Task("/".join(file.parts[-4:-1]), "")
    there, back = gold[0], next(action for action in gold[1:] if action.startswith("go to"))
    # As in ReAct's examples, the search passes the place to which the object must later be brought.
    episode, offered = walk(env, task, [back, "inventory", there, back, "look"])
    assert "inventory" not in offered[2] and "inventory" in offered[3] and there not in offered[4]
    assert not any(step.rejected for step in episode.steps) and walk(env, task, [back, *gold])[0].success


def test_a_run_from_before_states_were_told_apart_is_kept_and_not_reused(small_games, tmp_path, monkeypatch):
    def play():
        settings = scripted_settings(seed_memory=False, batch=1, env_options={"data": str(small_games), "max_steps": 1})
        return agmr.run("alfworld", model=ScriptedModel(), store=tmp_path, tasks=1, settings=settings)[0].id

    with monkeypatch.context() as earlier:
        earlier.delattr(AlfWorld, "state_key")
        earlier.delattr(AlfWorld, "task_type")
        old = play()
    new, store = play(), agmr.open_store(tmp_path)
    assert old != new and old in store and len(store.runs()) == 2


def test_retrieval_brings_a_memory_of_the_tasks_own_type(alfworld_data, data):
    env = AlfWorld(data=alfworld_data, react=data / "logs" / "react_alfworld_3prompts.json")
    memories, tasks = env.seed_memories(), env.tasks("train", 999) + env.tasks("dev", 999)
    assert all(task_type(task.description) == task.family for task in tasks)

    def right(retriever):
        return [task_type(retriever.retrieve(task, memories).task) == task.family for task in tasks]

    assert all(right(Retriever(WordEmbedder(), -1, env.task_type))) and not all(right(Retriever(WordEmbedder(), -1)))
    others = [memory for memory in memories if task_type(memory.task) != tasks[0].family]
    typed, general = Retriever(WordEmbedder(), -1, env.task_type), agmr.Memory("mine", "Household chores", ())
    assert typed.retrieve(tasks[0], others) is None and typed.retrieve(tasks[0], [*others, general]) == general


def test_the_bank_has_several_solved_games_of_a_type_and_they_search(small_games):
    env = AlfWorld(data=small_games, seeds=2)
    first, second = env.seed_memories()
    for memory in (first, second):
        taking = next(n for n, segment in enumerate(memory.segments) if action_of(segment).startswith("take"))
        thing = action_of(memory.segments[taking]).split()[1]
        found = [f" {thing} " in segment.observation for segment in memory.segments[:taking]]
        assert found[-1] and len(found) > 2 and not any(found[:-1])
        assert not any(task.id in memory.segments[0].source for task in env.tasks("train", 3))


def test_a_full_download_trains_on_train_and_skips_unsolvable_games(solved, tmp_path):
    file, actions = solved
    download(tmp_path, file, "valid_train")
    for trial in ("trial_1", "trial_2"):
        download(tmp_path, file, "train", lambda game: game | {"walkthrough": ["look", *actions]}, trial)
    download(tmp_path, file, "train", lambda game: game | {"solvable": False}, "trial_3")
    env = AlfWorld(data=tmp_path)
    ((task,), (memory,)) = env.tasks("train", 5), env.seed_memories()
    assert task.id.startswith("train/") and task.id not in memory.segments[0].source
    assert list(map(action_of, memory.segments)) == ["look", *actions]


def test_reacts_trajectories_become_memories_in_the_games_grammar(solved, data, tmp_path):
    download(tmp_path, solved[0], "train", newer)
    memories = AlfWorld(data=tmp_path, react=data / "logs" / "react_alfworld_3prompts.json").seed_memories()
    (bottle,) = (memory for memory in memories if memory.task == "put some spraybottle on toilet.")
    assert len(memories) == 18 and not any("in/on" in action_of(s) for m in memories for s in m.segments)
    assert bottle.segments[0].text.startswith("Thought: To solve")
    assert action_of(bottle.segments[0]) == "go to cabinet 1"
    assert (action_of(bottle.segments[-1]), bottle.segments[-1].observation) == (
        "move spraybottle 2 to toilet 1",
        "You move the spraybottle 2 to the toilet 1.",
    )


def test_missing_or_damaged_games_are_named(solved, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Run alfworld-download"):
        AlfWorld(data=tmp_path)
    game = download(tmp_path, solved[0], "valid_unseen", lambda game: {"grammar": ""})
    with pytest.raises(InputError, match=r"game\.tw-pddl is not an ALFWorld game"):
        AlfWorld(data=tmp_path).tasks("test", 1)
    game.write_text(solved[0].read_text()[:500])
    with pytest.raises(InputError, match="cut off"):
        AlfWorld(data=tmp_path).tasks("test", 1)
    shutil.copy(solved[0], game)
    with pytest.raises(InputError, match="has no game"):
        AlfWorld(data=tmp_path).reset(agmr.Task("../../elsewhere", ""))
    monkeypatch.setitem(sys.modules, "fast_downward", None)
    with pytest.raises(EnvError, match=r"pip install 'agmr\[alfworld\]'"):
        AlfWorld(data=tmp_path)
