"""The fast path against transformers' eager attention."""

import numpy as np
import pytest
import torch
from helpers import SAMPLES, SMALL_MODEL, eager_matrix
from tiny_models import CONFIGS, load_eager, masked_softmax, save_tiny

import agmr
from agmr.app.results.episode import Result
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.models import attention
from agmr.interp.models.bridged import BridgedEngine
from agmr.interp.patterns import classify

HEADS = ((0, 1), (1, 0), (1, 3))
LOG = SAMPLES / "desk.json"


@pytest.fixture(scope="module", params=CONFIGS)
def pair(request, tmp_path_factory):
    folder = save_tiny(request.param, tmp_path_factory.mktemp(request.param))
    model = agmr.load_model(folder, device="cpu")
    assert isinstance(model.engine, BridgedEngine) == (request.param in ("bloom", "gptj"))
    model.engine.chunk = 100  # so that short prompts cross chunks
    return model, load_eager(folder)


def assert_same_matrix(result, eager):
    np.testing.assert_allclose(result.matrix, eager_matrix(eager, result.to_dict(tokens=True)), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("query", ["action", "last"])
@pytest.mark.parametrize("heads", [HEADS, ((2, 2),)], ids=["low layers", "top layer"])
def test_a_log_equals_eager_attention(pair, query, heads):
    model, eager = pair
    model.engine.clear()
    for _ in ("cold", "warm"):
        (result,) = agmr.analyze(LOG, model=model, heads=heads, query=query)
        assert result.matrix.max() > 0
        assert_same_matrix(result, eager)


@pytest.mark.parametrize("query", ["action", "last"])
def test_a_rollout_on_the_kv_cache_equals_eager_attention(pair, query):
    model, eager = pair
    env = Runbook()
    env.max_steps = 3
    analysis = rollout(Agent(model, HEADS, query), env, env.tasks("train", 1)[0], env.gold_memory("server"))
    assert_same_matrix(Result.of(analysis, episode_prompts(model, analysis.episode)), eager)


def test_masked_log_probabilities_equal_eager_ones(pair):
    model, eager = pair
    ids, positions = list(range(100, 330)), [120, 121, 229]
    for masked in ([], range(40, 60), range(10, 15), []):
        mask = torch.ones(1, len(ids), dtype=torch.long)
        mask[0, list(masked)] = 0
        # BLOOM would also close up the positions of padded tokens, so there the softmax itself masks them.
        shifts = eager.config.model_type == "bloom"
        with torch.no_grad(), masked_softmax(masked if shifts else []):
            expected = eager(torch.tensor([ids]), attention_mask=None if shifts else mask).logits[0].log_softmax(-1)
        found = model.log_probs(ids, positions, dict.fromkeys(masked, -np.inf))
        np.testing.assert_allclose(found, [expected[p - 1, ids[p]] for p in positions], atol=2e-4)


def test_a_segment_outside_the_sliding_window_is_unreachable(tmp_path):
    model = agmr.load_model(save_tiny("mistral", tmp_path, sliding_window=20), device="cpu")
    (result,) = agmr.analyze(LOG, model=model, heads=HEADS, step=2, segment="s0")
    assert classify(result, agmr.Reflection(2, ("s0",))).pattern == "unreachable"
    assert [finding.pattern for finding in result.findings] == ["inconclusive"]  # the agent had no such window


def test_the_real_model_equals_eager_attention(model):
    (result,) = agmr.analyze(LOG, model=model, heads="20-3,12-1")
    assert_same_matrix(result, load_eager(SMALL_MODEL))


def test_free_decoding_equals_generate(tiny, tiny_folder):
    ids = list(range(200, 230))
    expected = load_eager(tiny_folder).generate(torch.tensor([ids]), max_new_tokens=8, do_sample=False)
    assert tiny.generate(ids, max_tokens=8) == expected[0, len(ids) :].tolist()


@pytest.mark.parametrize("sample", [0, 3])
def test_guessing_ahead_saves_passes_and_changes_no_token(model, monkeypatch, sample):
    (ids,) = model.tokenizer.encode(["Boil the water. Warm the pot. Add two leaves. " * 2 + "Then: Boil the"])
    passes, logits = [], model.engine.logits
    monkeypatch.setattr(model.engine, "logits", lambda *arguments: passes.append(1) or logits(*arguments))
    guessed, needed = model.generate(ids, max_tokens=12, sample=sample), len(passes)
    monkeypatch.setattr("agmr.interp.models.hooked.copied_ahead", lambda ids: [])
    assert model.generate(ids, max_tokens=12, sample=sample) == guessed
    assert needed < len(passes) - needed


def test_bfloat16_is_recorded_and_softmax_stays_in_float32(tiny_folder):
    (result,) = agmr.analyze(LOG, model=agmr.load_model(tiny_folder, device="cpu", dtype="bfloat16"), heads=HEADS)
    assert result.model.dtype == "bfloat16"
    np.testing.assert_allclose(result.utilization.split.sum(axis=1), 1, atol=1e-5)  # bfloat16 would miss by 1e-3


@pytest.mark.parametrize("broken", [None, lambda query, *_, **__: (query, query[..., 0])], ids=["gone", "changed"])
def test_public_attention_takes_over_from_a_private_operator_that_fails(monkeypatch, broken):
    query, (key, value) = torch.randn(1, 4, 70, 8), torch.randn(2, 1, 2, 100, 8)
    assert attention.is_split(query)
    fast = attention.head_outputs(query, key, value, None, 0.3, None)
    monkeypatch.setattr(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu", broken)
    monkeypatch.setattr(attention, "can_split", attention.can_split.__wrapped__)
    assert not attention.is_split(query)
    torch.testing.assert_close(attention.head_outputs(query, key, value, None, 0.3, None), fast)
