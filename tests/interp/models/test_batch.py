"""Batched rollouts against one at a time."""

from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from tiny_models import CONFIGS, save_tiny

import agmr
from agmr.app.runtime.local import LocalPool
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.models.batch import Batcher
from agmr.interp.models.kv import GrowingCache, Shelf

HEADS = ((0, 1), (2, 3))


def short_runbook():
    env = Runbook()
    env.max_steps = 3
    return env


def play(decoding, task, model, env):
    agent = Agent(model, HEADS, decoding=decoding, max_thought_tokens=3, max_action_tokens=3)
    return rollout(agent, env, task, env.gold_memory(task.family))


def batched(model, decoding, tasks):
    with closing(LocalPool(model, len(tasks), short_runbook)) as slots, ThreadPoolExecutor(len(tasks)) as pool:
        jobs = [partial(lambda task, slot: play(decoding, task, slot.model, slot.env), task) for task in tasks]
        return slots.width, list(pool.map(slots.do, jobs))


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_batch_equals_one_episode_at_a_time(kind, tmp_path):
    model = agmr.load_model(save_tiny(kind, tmp_path), device="cpu")
    model.engine.chunk = 100
    tasks = [Runbook().tasks("train", 12)[n] for n in (0, 1, 10, 11)]  # two for each of two memories
    for decoding in ("choice", "free"):
        width, together = batched(model, decoding, tasks)
        assert width == (1 if kind in ("bloom", "gptj") else 4)
        for task, found in zip(tasks, together, strict=True):
            alone = play(decoding, task, model, short_runbook())
            assert (found.id, found.episode) == (alone.id, alone.episode)
            np.testing.assert_allclose(found.utilization.attention, alone.utilization.attention, rtol=2e-4, atol=1e-7)


def test_lanes_share_their_passes_and_read_a_memory_once(tiny, monkeypatch):
    passes, run_pass = [], Batcher._pass
    monkeypatch.setattr(Batcher, "_pass", lambda *arguments: passes.append(1) or run_pass(*arguments))
    memory, tasks = list(range(100, 400)), [[n, n + 1] for n in (500, 600, 700, 800)]
    with tiny.lanes(4) as lanes, ThreadPoolExecutor(4) as pool, lanes[0].turn(), lanes[1].turn():  # noqa: SIM117
        with lanes[2].turn(), lanes[3].turn():
            list(pool.map(lambda lane, task: lane.generate(memory + task, max_tokens=6), lanes, tasks))
            assert sum(lane.engine.tokens_read for lane in lanes) == len(memory) + 4 * (2 + 5)
            assert len(passes) == 5


def test_a_model_that_lanes_would_change_plays_alone(tiny, tmp_path):
    with tiny.without_heads([(0, 0)]), tiny.lanes(4) as lanes:
        assert lanes == [tiny]
    rope = {"rope_type": "dynamic", "rope_theta": 10000.0, "factor": 2.0}
    model = agmr.load_model(save_tiny("llama", tmp_path, rope_parameters=rope), device="cpu")
    with model.lanes(4) as lanes:
        assert lanes == [model]


def test_a_lane_stops_once_its_batch_is_closed(tiny):
    with tiny.lanes(2) as (lane, _):
        assert lane.generate([5, 6], max_tokens=1) == tiny.generate([5, 6], max_tokens=1)
    with pytest.raises(CancelledError):
        lane.generate([7, 8], max_tokens=1)


def test_the_shelf_drops_what_was_used_longest_ago():
    import torch

    cache = GrowingCache()
    cache.update(torch.ones(1, 1, 3, 1), torch.ones(1, 1, 3, 1), 0)
    shelf = Shelf(capacity=2 * 24)
    shelf.put([1, 1, 1], cache)
    shelf.put([2, 2, 2], cache)
    length, found = shelf.longest([1, 1, 9], over=0)
    assert length == found.get_seq_length() == 2
    shelf.put([3, 3, 3], cache)
    assert shelf.longest([2, 2], over=0) is None and shelf.longest([1, 1], over=2) is None
    assert shelf.longest([1, 1], over=1)[0] == 2
