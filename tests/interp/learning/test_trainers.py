"""Each trainer on a tiny problem with a known answer, and on shuffled signals, from which it must learn nothing."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

from agmr.interp.errors import InputError
from agmr.interp.learning.network import Decider, Network
from agmr.interp.learning.trainers import Rollout, Round, by_worth, group_advantages, grpo
from agmr.interp.learning.weights import Weights, decode_weights, encode_weights
from agmr.interp.models.optimizer import Adam, clipped_objective
from agmr.interp.records import ModelInfo

PRIOR = {"good": 0, "noise": 0, "more noise": 0}
SEEDS = range(6)


def options(problem):
    """Four options, of which the best has the highest first feature."""
    return np.random.default_rng(problem).normal(size=(4, 3)).astype(np.float32)


def accuracy(network):
    return np.mean([Decider(network).choose(options(p)) == options(p)[:, 0].argmax() for p in range(1000, 1200)])


def batches(seed, rounds):
    return np.arange(100 * seed, 100 * seed + 12 * rounds).reshape(rounds, 12).tolist()


def by_reward(seed, shuffle):
    def attempt(decider, problem):
        return Rollout(float(decider.choose(options(problem)) == options(problem)[:, 0].argmax()), 0, decider.decisions)

    def each(work, items):
        done = list(map(work, items))
        rewards = shuffle(np.array([rollout.reward for rollout in done]))
        return [Rollout(reward, 0, rollout.decisions) for reward, rollout in zip(rewards, done, strict=True)]

    return list(grpo(Network.new(PRIOR, seed), batches(seed, 6), attempt, Adam(), seed=seed, each=each))


def by_influence(seed, shuffle):
    def measure(_, problems):
        return [(rows, shuffle(rows[:, 0] - np.sort(rows[:, 0])[-2])) for rows in map(options, problems)]

    return list(by_worth(Network.new(PRIOR, seed), batches(seed, 3), measure, Adam()))


@pytest.mark.parametrize("train", [by_reward, by_influence])
def test_a_trainer_finds_the_best_option_and_nothing_in_shuffled_signals(train):
    rounds = train(0, lambda values: values)
    assert accuracy(rounds[-1][0]) > 0.8 and rounds[-1][1].score > rounds[0][1].score + 0.15
    assert train(0, lambda values: values)[-1][0].key == rounds[-1][0].key != train(1, lambda v: v)[-1][0].key
    blind = [accuracy(train(seed, np.random.default_rng(seed).permutation)[-1][0]) for seed in SEEDS]
    assert abs(np.mean(blind) - 0.25) < 0.12


def test_a_group_with_one_reward_teaches_nothing_however_high_that_is():
    def attempt(decider, problem):
        decider.choose(options(problem))
        return Rollout(problem % 2, 0, decider.decisions)

    first = Network.new(PRIOR)
    assert [network.key for network, _ in grpo(first, batches(0, 1), attempt, Adam())] == [first.key]
    assert group_advantages([1, 0, 0, 0]) == [0.75, -0.25, -0.25, -0.25]


def test_the_objective_stops_paying_beyond_the_clip_but_never_stops_charging():
    ratio = torch.tensor([1.1, 2.0, 0.5, 2.0])
    assert clipped_objective(ratio, torch.tensor([1.0, 1, -1, -1])).tolist() == pytest.approx([1.1, 1.2, -0.8, -2])


def test_weights_read_back_and_are_refused_when_damaged_or_for_something_else():
    network, info = Network.new(PRIOR), ModelInfo("small", "1", "float32", 2, 2, 99)
    content = encode_weights(Weights(network, "mine", "small", "1", ((1, 0),), (Round(0.5, 0.1),)))
    read = decode_weights(content, "w")
    assert (read.network.key, read.curve) == (network.key, (Round(0.5, 0.1),)) and "linear" in load(content)
    read.require_fit("mine", network, info, ((1, 0),), "w")
    for arguments, said in [
        ((Network.new({"other": 0}), info, ((1, 0),)), "weights of mine"),
        ((network, ModelInfo("large", "1", "float32", 2, 2, 99), ((1, 0),)), "beside small"),
        ((network, ModelInfo("small", "2", "float32", 2, 2, 99), ((1, 0),)), "beside small"),
        ((network, info, ((1, 1),)), "--heads 1-0"),
    ]:
        with pytest.raises(InputError, match=said):
            read.require_fit("yours", *arguments, "w")
    flipped = content[:-1] + bytes([content[-1] ^ 1])
    for damaged in (b"", content[:-9], flipped, content.replace(b"small", b"smell"), save({"x": np.zeros(1)})):
        with pytest.raises(InputError, match=r"w\.safetensors"):
            decode_weights(damaged, "w.safetensors")
