"""The user's hooks: they see what TransformerLens would show them, in agmr's calls and in the user's own."""

import copy

import numpy as np
import pytest
import torch
from tiny_models import load_eager, save_tiny
from transformer_lens.model_bridge import TransformerBridge
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

import agmr
from agmr.interp.context.external import marked
from agmr.interp.errors import InputError, NoRoomError
from agmr.interp.models import footprint
from agmr.interp.records import Reading

HEADS = [(1, 2), (2, 0)]
GREEDY = {"max_new_tokens": 4, "do_sample": False}


def log(code):
    notes = f"- The gate code is {code}.\n- The cat is called Miso.\n" + "- Lunch is at noon.\n" * 20
    turns = {"system": notes, "user": "What is the gate code?", "assistant": "It is 7391."}
    return [{"role": role, "content": text} for role, text in turns.items()]


@pytest.fixture(scope="module")
def lens(tiny_folder):
    return TransformerBridge.boot_transformers(str(tiny_folder), device="cpu")


def run_with_hooks(bridge, ids, hooks):
    """The log-probabilities at every position, and the mean pattern of HEADS."""
    seen = []
    keep = [(f"blocks.{n}.attn.hook_pattern", lambda x, hook, h=h: seen.append(x[0, h].clone())) for n, h in HEADS]
    with torch.no_grad():
        logits = bridge.run_with_hooks(torch.tensor([ids]), fwd_hooks=[*hooks, *keep])
    return logits[0].log_softmax(-1), torch.stack(seen).mean(0)


def c_of(prompt, rows):
    return [prompt.length * rows[:, span].sum(1).mean().item() for span in prompt.segments.values()]


@pytest.mark.parametrize("name", ["blocks.0.attn.hook_z", "blocks.1.attn.hook_pattern", "blocks.1.hook_resid_pre"])
def test_activation_patching_equals_run_with_hooks(tiny, lens, name, monkeypatch):
    monkeypatch.setattr(tiny.engine, "chunk", 50)
    clean, corrupt = (agmr.analyze(log(code), model=tiny, heads=HEADS)[0] for code in (7391, 2864))
    (prompt,), shapes = corrupt.prompts, set()
    cached = lens.run_with_cache(torch.tensor([clean.prompts[0].ids]), names_filter=name)[1][name]

    def patch(activation, hook):  # one head or one dimension at all positions, and then the rule's positions
        shapes.add(activation.shape)
        activation = activation.clone()
        for where in [(0, 2)] if "pattern" in name else [(0, slice(None), 2), (0, list(prompt.segments["s0"]))]:
            activation[where] = cached[where]
        return activation

    log_probs, pattern = run_with_hooks(lens, prompt.ids, [(name, patch)])
    picks = [(position, prompt.ids[position]) for position in prompt.action]
    expected, reading = [log_probs[p - 1, token] for p, token in picks], Reading(prompt.ids, picks, [range(9, 30)])
    assert not np.allclose(tiny.log_probs(prompt.ids, prompt.action), expected, atol=1e-2)
    with tiny.hooks([(name, patch)]):
        for _ in range(2):  # the second call finds nothing cached
            (patched,) = agmr.analyze(log(2864), model=tiny, heads=HEADS)
            np.testing.assert_allclose(patched.matrix[:, 0], c_of(prompt, pattern[prompt.queries("action")]), rtol=2e-4)
            np.testing.assert_allclose(tiny.log_probs(prompt.ids, prompt.action), expected, atol=2e-4)
        np.testing.assert_allclose(tiny.score([reading])[0], expected, atol=2e-4)
        up, down = (tiny.score([reading], [bias])[0].sum() for bias in (0.02, -0.02))
        slope = tiny.gradient([reading], np.ones((1, len(picks)), "f")).item()
        assert slope == pytest.approx((up - down) / 0.04, rel=0.02, abs=2e-3)
    assert shapes == {cached.shape} and not np.allclose(patched.matrix, corrupt.matrix, rtol=1e-3)


def push_last(activation, hook):
    """It counts from the end, so a pass over the finished reply would not repeat what the loop's passes did."""
    activation[:, -1] *= -3
    return activation


def silence(z, hook):
    return z.index_fill(2, torch.tensor([0, 1, 3]), 0)


CHANGES = {
    "without heads": [("blocks.0.attn.hook_z", silence)],
    "fast": [("blocks.0.attn.hook_z", push_last)],
    "eager": [("blocks.0.hook_out", push_last)],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("source", ["folder", "transformers", "bridge"])
def test_hooks_reach_the_users_generate_and_record_measures_that_model(tiny, tiny_folder, lens, source, change):
    tokenizer, hooks = tiny.tokenizer.hf, CHANGES[change]
    own = {"folder": lambda: tiny.hf, "transformers": lambda: load_eager(tiny_folder), "bridge": lambda: lens}[source]()
    model = tiny if source == "folder" else agmr.load_model(own, tokenizer=tokenizer)
    ids = tokenizer.apply_chat_template(log(7391)[:2], add_generation_prompt=True)["input_ids"]
    expected, rows = list(ids), []
    for _ in range(4):
        log_probs, pattern = run_with_hooks(lens, expected, hooks)
        expected.append(int(log_probs[-1].argmax()))
        rows.append(pattern[-1, : len(ids)])

    def generate():
        return own.generate(torch.tensor([ids]), **GREEDY)[0].tolist()

    intact = generate()
    with model.without_heads([(0, 0), (0, 1), (0, 3)]) if change == "without heads" else model.hooks(hooks):
        assert generate() == expected != intact
        with agmr.record(own, tokenizer=tokenizer, heads=HEADS) as episode:  # even given the bare model
            generate()
    (prompt,) = episode.prompts
    assert list(prompt.ids) == expected[: len(prompt.ids)] and episode.model.revision.startswith("hooked")
    np.testing.assert_allclose(episode.matrix[:, 0], c_of(prompt, torch.stack(rows[: len(prompt.action)])), rtol=2e-4)
    assert generate() == intact and not {"forward", "generate"} & vars(model.hf).keys()


def test_nested_blocks_add_up_and_reach_a_bridge_that_boots_inside(tiny_folder, lens):
    model, ids = agmr.load_model(tiny_folder, device="cpu"), list(range(300, 340))
    outer, both = (run_with_hooks(lens, ids, CHANGES["without heads"] + more)[0] for more in ([], CHANGES["eager"]))
    with torch.no_grad(), model.without_heads([(0, 0), (0, 1), (0, 3)]):
        for call in (model.bridge, lambda ids: model.hf(ids).logits):
            with model.hooks(CHANGES["eager"]):
                torch.testing.assert_close(call(torch.tensor([ids]))[0].log_softmax(-1), both, atol=2e-4, rtol=0)
            torch.testing.assert_close(call(torch.tensor([ids]))[0].log_softmax(-1), outer, atol=2e-4, rtol=0)
        copied = copy.deepcopy(model.hf)
    intact = run_with_hooks(lens, ids, [])[0]
    for logits in (model.bridge(torch.tensor([ids])), copied(torch.tensor([ids])).logits):
        torch.testing.assert_close(logits[0].log_softmax(-1), intact, atol=2e-4, rtol=0)


def test_a_pipeline_and_a_padded_batch_show_a_hook_whole_patterns(tiny_folder):
    hf, tokenizer = AutoModelForCausalLM.from_pretrained(tiny_folder), AutoTokenizer.from_pretrained(tiny_folder)
    tokenizer.padding_side, shapes = "left", []
    writer, texts = pipeline("text-generation", model=hf, tokenizer=tokenizer, **GREEDY), ["One two three four", "One"]
    intact = writer(texts, batch_size=2)
    with agmr.load_model(hf).hooks([("blocks.1.attn.hook_pattern", lambda x, hook: shapes.append(tuple(x.shape)))]):
        assert writer(texts, batch_size=2) == intact
    assert shapes == [(2, 4, n, n) for n in range(4, 8)]


def test_an_architecture_without_the_fast_path(tmp_path):
    model, ids = agmr.load_model(save_tiny("bloom", tmp_path), device="cpu"), list(range(300, 440))
    intact, lengths = model.hf.generate(torch.tensor([ids]), **GREEDY)[0, 140:].tolist(), []
    with model.hooks([("blocks.0.hook_out", lambda x, hook: lengths.append(x.shape[1]) or -x)]):
        written = model.hf.generate(torch.tensor([ids]), **GREEDY)[0, 140:].tolist()
        assert written == model.generate(ids, max_tokens=4) != intact
    assert lengths == [140, 141, 142, 143] * 2


def test_what_hooks_cannot_see_whole_is_refused(tiny, monkeypatch):
    ids, hooks = torch.arange(300, 340)[None], [("blocks.1.attn.hook_pattern", lambda x, hook: x)]
    with pytest.raises(InputError, match="before `record`"), agmr.record(tiny, heads=HEADS), tiny.hooks(hooks):
        tiny.hf.generate(ids, **GREEDY)
    with pytest.raises(InputError, match="only agmr's own"), tiny.steered({3: 1}), agmr.record(tiny, heads=HEADS):
        tiny.hf.generate(ids, **GREEDY)
    with pytest.raises(InputError, match="hook_dict"), tiny.hooks([("blocks.1.hook_typo", print)]):
        pass
    with tiny.hooks(hooks):
        with pytest.raises(InputError, match="use_cache=False"), agmr.record(tiny, heads=HEADS):
            tiny.hf(ids[:, -1:], past_key_values=tiny.hf(ids, use_cache=True).past_key_values)
        with pytest.raises(InputError, match="stored as keys and values"):
            tiny.log_probs(marked(ids[0].tolist(), [range(5, 9)]), [39])
        monkeypatch.setattr(footprint, "free_bytes", lambda device: 10**9)
        with pytest.raises(NoRoomError, match=r"one pass over 9,000 tokens needs about 3\.9 GB"):
            tiny.log_probs([5] * 9000, [8999])
    assert not tiny.is_altered and tiny.log_probs([5] * 9000, [8999]) < 0
