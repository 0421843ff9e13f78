"""Recurrent layers, shared keys and LongRoPE, against transformers' eager attention."""

import numpy as np
import pytest
import torch
from helpers import SAMPLES, eager_matrix
from test_bias import biased_softmax, readings
from tiny_models import CONFIGS, load_eager, masked_softmax, save_case
from transformers import AutoConfig, AutoModelForCausalLM

import agmr
from agmr.app.results.episode import Result, provenance
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.errors import InputError
from agmr.interp.heads.names import all_heads
from agmr.interp.heads.scores import head_scores
from agmr.interp.heads.supervision import generate_examples
from agmr.interp.models import attention
from agmr.interp.models.fused import FusedEngine
from agmr.interp.records import Reading

_MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
MAMBAS = {
    "granitemoehybrid": CONFIGS["granitemoehybrid"] | _MAMBA | {"layer_types": ["mamba", "attention", "attention"]},
    "falcon_h1": _MAMBA | {"mamba_d_ssm": 64, "head_dim": 8},
    "bamba": _MAMBA | {"attn_layer_indices": [1]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2, "use_mamba_kernels": False},
}


@pytest.fixture(scope="module", params=["lfm2", "qwen3_5_text", "gemma4_text", "phi3"])
def case(request, tmp_path_factory):
    folder, log = save_case(request.param, tmp_path_factory.mktemp(request.param))
    model = agmr.load_model(folder, device="cpu")
    assert isinstance(model.engine, FusedEngine)
    model.engine.chunk = 500 if request.param == "phi3" else 50  # so that prompts cross chunks
    return model, load_eager(folder), log


def assert_equals_eager(result, eager):
    expected = eager_matrix(eager, result.to_dict(tokens=True), result.model.attention_layers)
    np.testing.assert_allclose(result.matrix, expected, rtol=2e-4, atol=1e-6)


def test_c_equals_eager_attention(case):
    model, eager, log = case
    low, every, result = (agmr.analyze(log, model=model, heads=h)[0] for h in (all_heads(model.info)[:2], "all", "3-1"))
    for own in (low, every, result):
        assert_equals_eager(own, eager)
    assert list(every.by_head()) == list(all_heads(model.info))
    np.testing.assert_allclose(every.by_head()[3, 1], result.matrix, rtol=1e-4)
    if short := model.info.short_context:
        assert len(result.prompts[0].ids) < short < len(result.prompts[1].ids)
    assert ("layers attend" in provenance(result)) == bool(model.info.attention_layers)


def test_a_rollout_equals_eager_attention(case):
    model, eager, _ = case
    env = Runbook()
    env.max_steps = 2
    for task in env.tasks("train", 2):  # the second rewinds the cache
        analysis = rollout(Agent(model, ((3, 0),)), env, task, env.gold_memory("server"))
        assert_equals_eager(Result.of(analysis, episode_prompts(model, analysis.episode)), eager)


def test_decoding_and_masking_equal_transformers_own(case):
    model, eager, _ = case
    ids = list(range(200, 200 + (model.info.short_context or 130) - 2))  # LongRoPE tips over on the way
    written = model.generate(ids, max_tokens=4)
    for masked in ([], range(110, 120), range(60, 70)):
        with torch.no_grad(), masked_softmax(masked):
            logits = eager(torch.tensor([ids + written]), logits_to_keep=2).logits[0, 0]
        assert masked or logits.argmax() == written[-1]
        found = model.log_probs(ids + written, [len(ids) + 3], dict.fromkeys(masked, -np.inf))
        assert found == pytest.approx([logits.log_softmax(-1)[written[-1]].item()], abs=3e-4)


def test_influence_equals_finite_differences(case):
    model, eager, _ = case
    own = readings("all")[:2]
    if short := model.info.short_context:
        own[1] = Reading(list(range(100, short + 110)), [(short + 5, 7), (short + 9, 8)], own[0].spans)

    def picks(bias):
        for reading in own:
            with torch.no_grad(), biased_softmax(reading, bias), pytest.MonkeyPatch.context() as patch:
                in_double = torch.nn.functional.softmax
                patch.setattr(torch.nn.functional, "softmax", lambda *a, f=in_double, **k: f(*a, **k).float())
                keep = torch.tensor([p - 1 for p, _ in reading.picks])
                logits = eager(torch.tensor([reading.ids]), logits_to_keep=keep).logits[0]
            yield logits.log_softmax(-1)[[0, 1], [token for _, token in reading.picks]].numpy()

    np.testing.assert_allclose(model.score(own, [2, 0, -np.inf]), list(picks([2, 0, -np.inf])), atol=5e-4)
    weights = np.array([[1, -0.5, 2, 1]], np.float32)
    slopes = [weights[0] @ (np.ravel(list(picks(b))) - np.ravel(list(picks(-b)))) / 0.04 for b in 0.02 * np.eye(3)]
    assert np.abs(slopes).max() > 0.02
    np.testing.assert_allclose(model.gradient(own, weights)[0], slopes, atol=3e-3, rtol=1e-2)


@pytest.mark.parametrize("kind", MAMBAS)
def test_other_hybrids_equal_eager_attention_whether_or_not_they_resume(tiny, kind):
    config = AutoConfig.for_model(kind, vocab_size=49152, initializer_range=0.2, **CONFIGS["qwen2"] | MAMBAS[kind])
    torch.manual_seed(0)
    hf = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    model = agmr.load_model(hf, tokenizer=tiny.tokenizer.hf)
    model.engine.chunk = 50
    assert_equals_eager(agmr.analyze(SAMPLES / "cases/gemma4/run.json", model=model, heads="all")[0], hf)


def test_a_hybrid_has_heads_only_in_its_attention_layers(tmp_path):
    model = agmr.load_model(save_case("lfm2", tmp_path)[0], device="cpu")
    scores = head_scores(model, generate_examples("needles", 1), method="qr")  # these scores can be negative
    assert sorted(scores.top(8)) == list(all_heads(model.info)) == [(n, h) for n in (1, 3) for h in range(4)]
    with pytest.raises(InputError, match=r"layer 2 of .* has no attention heads: those that have are 1, 3"):
        model.attend([1, 2], [[1]], [(2, 0)])


def test_sdpa_never_runs_on_cudnn_and_the_users_setting_stays(tiny, monkeypatch):
    allowed, sdpa = [], attention.functional.scaled_dot_product_attention

    def watched(*arguments, **how):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return sdpa(*arguments, **how)

    monkeypatch.setattr(attention.functional, "scaled_dot_product_attention", watched)
    tiny.forget()
    tiny.generate([5, 6, 7], max_tokens=2)
    tiny.gradient(readings("all")[:1], np.ones((1, 2), np.float32))
    assert allowed and not any(allowed) and torch.backends.cuda.cudnn_sdp_enabled()
