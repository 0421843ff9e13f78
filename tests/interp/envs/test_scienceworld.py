"""Against the real simulator."""

import os
import sys
from contextlib import closing

import psutil
import pytest

import agmr
from agmr.interp.context.trajectory import action_of
from agmr.interp.envs.scienceworld.env import ScienceWorld
from agmr.interp.errors import EnvError, InputError

KIND = "lifespan-longest-lived"


def jvms():
    return [child for child in psutil.Process().children(recursive=True) if child.name() == "java"]


@pytest.fixture
def env(java):
    env = ScienceWorld(task_types=[KIND], max_steps=3)
    yield env
    env.close()
    assert not jvms()


def test_splits_gold_paths_and_a_fatal_focus(env):
    ids = [task.id for split in ("train", "dev", "test") for task in env.tasks(split, 3)]
    assert len(set(ids)) == 9
    (memory,) = env.seed_memories()  # its three seeds have one description
    seed_task = agmr.Task(memory.segments[0].source.split()[3].rstrip(","), memory.task)
    assert seed_task.id not in ids
    assert "go to" in " ".join(env.reset(seed_task).options)
    last = [env.step(action_of(segment)) for segment in memory.segments][-1]
    assert (last.done, last.reward) == (True, 1)
    env.reset(seed_task)
    assert env.step("sing loudly").rejected
    fatal = env.step("focus on air")
    assert (fatal.done, fatal.reward, fatal.rejected) == (True, 0, True)
    with pytest.raises(InputError, match="no task type 'cooking'"):
        env.reset(agmr.Task("cooking/0", ""))


def test_the_bank_has_several_paths_of_a_type_and_each_load_gives_the_same_world(java, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xms32m")
    with closing(ScienceWorld(task_types="find-animal", seeds=2, instructions="Mine.")) as env:
        memories, tasks = env.seed_memories(), env.tasks("train", 2)
        assert len({memory.task for memory in memories}) == 2 and memories == env.seed_memories()
        assert not {memory.name for memory in memories} & {task.id.replace("/", "__") for task in tasks}
        first = env.reset(tasks[0])
        assert first == env.reset(tasks[0]) and env.instructions == "Mine."
        assert sorted(first.options) == sorted(
            set(env._simulator.server.getValidActionObjectCombinations()) - {"reset task"}
        )
    assert os.environ["JAVA_TOOL_OPTIONS"] == "-Xms32m"


def test_all_is_every_task_type_that_the_simulator_has(env):
    everything = ScienceWorld(task_types="all")
    assert sorted(everything._task_types) == sorted(env._call(lambda simulator: simulator.get_task_names()))
    assert set(ScienceWorld()._task_types) < set(everything._task_types)
    assert (everything.max_steps, ScienceWorld().max_steps, ScienceWorld(task_types="boil, melt").max_steps) == (
        100,
        14,
        100,
    )


def test_etos_protocol_has_its_variations_its_steps_and_the_best_score(env):
    with closing(ScienceWorld(protocol="eto")) as eto:
        variations = {kind: sorted(eto._seeds_and_tasks(kind, "test")[1]) for kind in eto._task_types}
        assert (len(variations), sum(map(len, variations.values()))) == (24, 211)
        # Where each type starts in ETO's eval_agent/data/sciworld/test_indices.json.
        starts = [21, 21, 21, 21, 327, 405, 15, 15, 675, 450, 225, 225, 225, 225, 93, 93, 24, 27, 27, 93, 93, 93, 9, 6]
        assert [own[0] for own in variations.values()] == starts and eto.name != env.name
        task = agmr.Task(f"{KIND}/93", "")
        for world, kept in ((eto, True), (env, False)):
            world.reset(task)
            best, fatal = world.step("teleport to outside").reward, world.step("focus on air")
            assert best > 0 and (fatal.done, fatal.reward) == (True, best * kept)
        eto.reset(task)
        assert [eto.step("inventory").done for _ in range(10)] == [False] * 9 + [True]
    with pytest.raises(InputError, match="no task type 'inclined"):
        ScienceWorld(protocol="eto", task_types="inclined-plane-determine-angle")
    with pytest.raises(InputError, match="unknown protocol"):
        ScienceWorld(protocol="other")


def test_the_loop_runs_on_it(env, model, embedder, tmp_path):
    settings = agmr.Settings(heads="20-3", embedder=embedder, retries=1)
    (task,) = agmr.refine(env, model=model, store=tmp_path, tasks=1, settings=settings).tasks
    result = agmr.open_store(tmp_path).get(task.episode)
    assert task.memory.startswith(f"scienceworld-0-paths.{KIND}__") and "plain" in result.model.template
    assert result.matrix.shape == (len(result.segments), task.steps) and result.matrix.min() > 0
    assert result.episode.success or result.findings


@pytest.mark.parametrize(("stop", "cause"), [("kill", "died"), ("suspend", "gave no answer in 1 s")])
def test_a_dead_or_hung_jvm_gets_a_clear_error(env, stop, cause):
    env.reset(env.tasks("train", 1)[0])
    env._timeout = 1 if stop == "suspend" else 60
    getattr(jvms()[0], stop)()
    with pytest.raises(EnvError, match=cause):
        env.step("look around")


def test_a_missing_extra_or_java_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(EnvError, match="needs Java"):
        ScienceWorld()
    monkeypatch.setitem(sys.modules, "scienceworld", None)
    with pytest.raises(EnvError, match=r"pip install 'agmr\[scienceworld\]'"):
        ScienceWorld()
