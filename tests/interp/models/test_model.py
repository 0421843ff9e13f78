"""Hooks, the KV cache and loading."""

import numpy as np
import pytest
import torch
from helpers import SAMPLES
from tiny_models import load_eager, save_tiny

import agmr
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.errors import InputError, PromptTooLongError

IDS, LAST = list(range(300, 340)), [39]


def test_an_ablated_head_outputs_zero(tiny, tiny_folder):
    eager = load_eager(tiny_folder)
    with torch.no_grad():
        eager.model.layers[1].self_attn.o_proj.weight[:, 16:24] = 0
        expected = eager(torch.tensor([IDS])).logits[0, -2].log_softmax(-1)[IDS[-1]].item()
    whole = tiny.log_probs(IDS, LAST)
    with tiny.without_heads([(1, 2)]):
        ablated = tiny.log_probs(IDS, LAST)
    assert ablated == pytest.approx([expected], abs=1e-4)
    assert abs(ablated - whole) > 1e-2
    assert tiny.log_probs(IDS, LAST) == pytest.approx(whole, abs=1e-5)


def test_a_users_own_hook_reaches_the_matrix_and_is_removed(tiny):
    def analyze():
        return agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="2-0")[0].matrix

    plain = analyze()
    with tiny.hooks([("blocks.0.hook_resid_post", lambda x, hook: x)]):
        np.testing.assert_allclose(analyze(), plain, rtol=1e-4)
    with pytest.raises(KeyError), tiny.hooks([("blocks.0.hook_resid_post", lambda x, hook: -x)]):
        assert not np.allclose(analyze(), plain, rtol=0.05)
        raise KeyError
    np.testing.assert_allclose(analyze(), plain, rtol=1e-5)


def test_no_full_attention_matrix_is_held(tiny, monkeypatch):
    shapes, softmax = [], torch.Tensor.softmax
    monkeypatch.setattr(torch.Tensor, "softmax", lambda x, **how: shapes.append(x.shape) or softmax(x, **how))
    with tiny.without_heads([(0, 0)]):
        list(tiny.attend([5] * 3000, [range(2000, 3000)], [(1, 0)]))
    assert max(shape[1] for shape in shapes) <= 64 and sum(shape[1] for shape in shapes) == 1000


def test_a_rollout_reads_each_token_once_and_the_next_reuses_its_memory(tiny):
    env = Runbook()
    memory, agent = env.gold_memory("server"), Agent(tiny, ((1, 0),))
    first, *_, second = env.tasks("train", 11)
    tiny.engine.clear()
    start = tiny.engine.tokens_read
    analysis = rollout(agent, env, first, memory)
    assert tiny.engine.tokens_read - start == len(episode_prompts(tiny, analysis.episode)[-1].ids) - 1
    start = tiny.engine.tokens_read
    analysis = rollout(agent, env, second, memory)
    last = episode_prompts(tiny, analysis.episode)[-1]
    assert tiny.engine.tokens_read - start <= len(last.ids) - last.memory[-1].stop


def test_reading_a_log_runs_no_layer_above_the_highest_head(tiny):
    calls = []
    tiny.engine.clear()
    with tiny.hf.model.layers[2].register_forward_pre_hook(lambda *_: calls.append(1)):
        agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0")
        assert not calls
        agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="2-0")
        assert calls


def test_an_interrupted_pass_leaves_no_half_filled_cache(tiny):
    def interrupt(*_):
        raise KeyboardInterrupt

    expected = tiny.log_probs(IDS, LAST)
    with pytest.raises(KeyboardInterrupt), tiny.hf.model.layers[1].register_forward_pre_hook(interrupt):
        tiny.log_probs([*IDS[:20], 7, 8, 9], [22])
    assert tiny.log_probs(IDS, LAST) == pytest.approx(expected, abs=1e-5)


def test_free_decoding_measures_the_ids_that_it_wrote(model, monkeypatch):
    env, written, measured = Runbook(), [], []
    env.max_steps = 2
    generate, attend = model.generate, model.attend
    monkeypatch.setattr(model, "generate", lambda ids, **how: written.append(generate(ids, **how)) or list(written[-1]))
    monkeypatch.setattr(model, "attend", lambda ids, groups, heads: measured.append(ids) or attend(ids, groups, heads))
    agent = Agent(model, ((20, 3),), decoding="free", max_thought_tokens=8, max_action_tokens=6)
    analysis = rollout(agent, env, env.tasks("train", 1)[0], env.gold_memory("server"))
    last, n = analysis.episode.steps[-1], analysis.utilization.prompt_tokens[-1]
    assert analysis.episode.messages[last.message].content.startswith("Thought:")
    assert model.tokenizer.decode(measured[0][:n]).endswith("\nAction:")
    assert list(measured[0][n:]) == written[-1][: len(measured[0]) - n]
    assert model.tokenizer.decode(measured[0][n:]).strip() == last.action != ""


def test_a_long_prompt_is_refused_with_both_lengths(tmp_path):
    model = agmr.load_model(save_tiny("qwen2", tmp_path, max_position_embeddings=64), device="cpu")
    with pytest.raises(PromptTooLongError, match=r"desk.json: step 0 has \d{3} tokens.*at most 64.*--model"):
        agmr.analyze(SAMPLES / "desk.json", model=model, heads="0-0")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "not a/model name/at all"}, "cannot load the model 'not a/model"),
        ({"name": SAMPLES}, "cannot load the model"),
        ({"name": agmr.Settings().embedder}, "not a causal language model"),
        ({"dtype": "float7"}, "unknown dtype"),
        ({"device": "abacus"}, "not available"),
    ],
)
def test_a_bad_model_gets_a_clear_error(arguments, cause):
    with pytest.raises(InputError, match=cause):
        agmr.load_model(**arguments)


def test_new_weights_in_a_folder_are_a_new_revision(tmp_path):
    first = agmr.load_model(save_tiny("qwen2", tmp_path), device="cpu").info.revision
    assert agmr.load_model(save_tiny("qwen2", tmp_path), device="cpu").info.revision != first
