"""A model that the user loaded, a bridge, and a revision."""

import copy

import numpy as np
import pytest
import torch
from helpers import SAMPLES, SMALL_MODEL
from tiny_models import save_tiny
from transformer_lens.model_bridge import TransformerBridge
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

import agmr
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.models import ModelSpec, as_spec
from agmr.app.setup.settings import quiet
from agmr.interp.errors import InputError
from agmr.interp.heads.names import format_heads
from agmr.interp.records import ModelInfo

IDS = torch.arange(100, 130)[None]


@pytest.fixture
def own(tiny_folder):
    return AutoModelForCausalLM.from_pretrained(tiny_folder, attention_dropout=0.5), AutoTokenizer.from_pretrained(
        tiny_folder
    )


def measured(model, **how):
    return agmr.analyze(SAMPLES / "desk.json", model=model, heads="0-1,2-3", **how)[0]


def state_of(hf):
    return [(type(m), m.training, len(m._forward_hooks), len(m._forward_pre_hooks)) for m in hf.modules()]


def test_a_loaded_model_is_measured_in_place_and_left_as_it_was(own, tiny):
    hf, tokenizer = own
    with torch.no_grad():
        logits = hf(IDS).logits
    before = state_of(hf.train()), hf.config._attn_implementation, tokenizer.special_tokens_map
    model = agmr.load_model(hf, tokenizer=tokenizer)
    assert {p.data_ptr() for p in model.hf.parameters()} == {p.data_ptr() for p in hf.parameters()}
    result = measured(model)
    np.testing.assert_allclose(result.matrix, measured(tiny).matrix, rtol=1e-4)
    agmr.explain(result, step=1, model=model)
    with model.hooks([("blocks.0.hook_out", lambda state, hook: state / 2)]):
        assert not np.allclose(measured(model).matrix, result.matrix)
    assert (state_of(hf), hf.config._attn_implementation, tokenizer.special_tokens_map) == before
    assert all(p.requires_grad and p.grad is None for p in hf.parameters())
    assert hf.eval()(IDS).logits.equal(logits)


def test_a_bridge_is_measured_in_place(tiny, tiny_folder):
    bridge = TransformerBridge.boot_transformers(str(tiny_folder), device="cpu")
    logits, model = bridge(IDS), agmr.load_model(bridge)
    assert model.bridge is bridge and model.hf is bridge.original_model
    result = measured(model)
    np.testing.assert_allclose(result.matrix, measured(tiny).matrix, rtol=1e-4)
    assert measured(model).id == result.id and bridge(IDS).equal(logits)
    with bridge.hooks(fwd_hooks=[("blocks.0.hook_out", lambda state, hook: state / 2)]):
        hooked = measured(model)
    assert hooked.id != result.id and not np.allclose(hooked.matrix, result.matrix)


def test_other_weights_never_share_a_key(own, tmp_path):
    hf, tokenizer = own
    model = agmr.load_model(hf, tokenizer=tokenizer)
    first = measured(model, store=tmp_path)
    assert measured(copy.deepcopy(hf)).id == first.id  # and a bare model finds its tokenizer by its name
    hf.model.embed_tokens.weight.data[4321, 7] += 1e-6  # one number, behind autograd's back
    assert (second := measured(model, store=tmp_path)).id != first.id
    hf.model.layers[0].self_attn.q_proj.weight.data.neg_()
    third = measured(model, store=tmp_path)
    assert not np.allclose(third.matrix, second.matrix)
    with hf.model.layers[0].register_forward_hook(lambda module, given, output: output / 2):
        assert not np.allclose(measured(model, store=tmp_path).matrix, third.matrix)
    with pytest.raises(InputError, match="Measure it again"):
        agmr.ablate(first, model=model)
    with pytest.raises(InputError, match="your own copy"):
        agmr.ablate(third)


def test_a_later_command_loads_an_unchanged_model_by_its_name(tmp_path):
    result = measured(AutoModelForCausalLM.from_pretrained(save_tiny("qwen2", tmp_path / "m")), store=tmp_path / "s")
    assert agmr.ablate(result.id, store=tmp_path / "s").is_ablated


def test_what_cannot_be_borrowed_is_refused(own, tiny_folder):
    hf, tokenizer = own
    for arguments, cause in [
        ({"name": AutoModel.from_config(hf.config)}, "no causal language model"),
        ({"name": tokenizer}, "no causal language model"),
        ({"name": hf, "tokenizer": "gpt2"}, "tokenizer too"),
        ({"name": hf, "dtype": "bfloat16"}, "keeps its own"),
        ({"name": tiny_folder, "revision": "main"}, "is a folder"),
        ({"name": SMALL_MODEL, "revision": "no-such-branch"}, "cannot load"),
    ]:
        with pytest.raises(InputError, match=cause):
            agmr.load_model(**arguments)
    with pytest.raises(InputError, match="save_pretrained"):
        as_spec(agmr.load_model(hf, tokenizer=tokenizer))


def test_each_revision_on_the_hub_is_its_own_model(tmp_path, monkeypatch):
    repo, commits = tmp_path / "models--someone--tiny", {"main": "a" * 40, "step100": "b" * 40}
    (repo / "refs").mkdir(parents=True)
    for (branch, commit), spread in zip(commits.items(), (1e-6, 1e-1), strict=True):
        save_tiny("qwen2", repo / "snapshots" / commit, rms_norm_eps=spread)
        (repo / "refs" / branch).write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    main, early = (measured(ModelSpec("someone/tiny", revision=revision)) for revision in (None, "step100"))
    assert [main.model.revision, early.model.revision] == list(commits.values())
    assert main.id != early.id and not np.allclose(main.matrix, early.matrix)
    assert agmr.ablate(early).is_ablated  # on its own commit, though main is another


def test_the_papers_models_get_the_papers_heads():
    class Described:
        info = ModelInfo("Qwen/Qwen2.5-7B-Instruct", "c" * 40, "bfloat16", 28, 28, 32768)

    assert format_heads(pick_heads(Described, None, "last", None, quiet)) == "17-18,17-19,19-15,19-17,19-22"
    Described.info = ModelInfo("meta-llama/Llama-3.1-8B-Instruct", "d" * 40, "bfloat16", 32, 32, 131072)
    assert format_heads(pick_heads(Described, None, "action", None, quiet)) == "13-6,14-13,14-29,14-31,13-1"
