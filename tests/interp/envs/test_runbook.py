import pytest

from agmr.interp.context.trajectory import action_of, transfer
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.envs.runbook.families import FAMILIES
from agmr.interp.envs.runbook.faults import FAULTS


def follow(env, task, memory):
    env.reset(task)
    steps = [transfer(action, memory.task, task.description) for s in memory.segments if (action := action_of(s))]
    return [env.step(action) for action in steps]


def test_splits_share_no_task_and_no_task_is_a_seed_memorys_own():
    env = Runbook(3)
    descriptions = [task.description for split in ("train", "dev", "test") for task in env.tasks(split, 10_000)]
    descriptions += [memory.task for memory in env.seed_memories()]
    assert len(descriptions) == len(set(descriptions)) == 900
    assert len({task.family for task in env.tasks("test", 10)}) == len(FAMILIES) == 10


def test_the_seed_decides_the_procedure():
    def procedures(seed):
        return [[action_of(s).split()[0] for s in m.segments] for m in Runbook(seed, faults=False).seed_memories()]

    assert procedures(1) == procedures(1)
    assert all(a != b for a, b in zip(procedures(1), procedures(2), strict=True))


@pytest.mark.parametrize("fault", FAULTS)
def test_following_a_memory_to_the_letter_fails_on_every_fault_but_filler(fault):
    env = Runbook(5)
    for task in env.tasks("test", 10):
        assert follow(env, task, env.gold_memory(task.family))[-1].reward == 1
        planted = env.planted(task.family, fault)
        assert follow(env, task, planted.memory)[-1].reward == (fault == "filler")
        assert [s.id for s in planted.memory.segments] == [f"s{n}" for n in range(len(planted.memory.segments))]
        assert fault not in repr(planted.memory)


def test_a_refusal_says_what_is_amiss_but_not_the_action_and_costs_the_reward():
    env = Runbook(faults=False)
    (task,) = env.tasks("train", 1)
    memory = env.gold_memory(task.family)
    right = [transfer(action_of(s), memory.task, task.description) for s in memory.segments]
    env.reset(task)
    refusal = env.step(right[1])
    assert refusal.rejected and refusal.observation.startswith("Refused: the server ")
    assert right[0].split()[0] not in refusal.observation
    assert env.step("dance").observation.startswith("Unknown command")
    last = [env.step(action) for action in right][-1]
    assert (last.done, last.progress, last.reward) == (True, 1, 0)
