"""The user's own loop, and two models on one episode."""

import copy
import json

import numpy as np
import pytest
import torch
from helpers import SAMPLES, eager_matrix
from tiny_models import load_eager, save_tiny
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerBase, pipeline

import agmr
from agmr.interp.errors import InputError

RULES = SAMPLES / "AGENTS.md"
HOW = {"heads": "0-1,2-3", "memory": RULES}


@pytest.fixture(scope="module")
def own(tiny_folder):
    return AutoModelForCausalLM.from_pretrained(tiny_folder), AutoTokenizer.from_pretrained(tiny_folder)


def chat(hf, tokenizer, keep=99, **template):
    """A loop that keeps its last `keep` messages. It returns what each call read and wrote."""
    system, turns, calls = [{"role": "system", "content": RULES.read_text()}], [], []
    for said in ("Renew book 41.", "Error: it is reserved", "And my fine?"):
        turns.append({"role": "user", "content": said})
        inputs = tokenizer.apply_chat_template(
            system + turns[-keep:], add_generation_prompt=True, return_tensors="pt", **template
        )
        (ids,) = hf.generate(**inputs, max_new_tokens=4, do_sample=False).tolist()
        turns.append({"role": "assistant", "content": tokenizer.decode(ids[inputs["input_ids"].shape[1] :]).strip()})
        calls.append(ids)
    return calls


def assert_exact(result, calls, folder):
    assert [list(prompt.ids) for prompt in result.prompts] == calls
    expected = eager_matrix(load_eager(folder), result.to_dict(tokens=True))
    assert expected.min() > 0
    np.testing.assert_allclose(result.matrix, expected, rtol=1e-4)


def assert_spans(result, tokenizer):
    for prompt in result.prompts:
        texts = [tokenizer.decode(prompt.ids[span.start : span.stop]).strip() for span in prompt.segments.values()]
        assert texts == [segment.text for segment in result.segments]


@pytest.mark.parametrize("keep", [99, 1])
def test_a_chat_loop_is_measured_on_its_own_ids_and_stored(own, tiny_folder, tmp_path, keep):
    (hf, tokenizer), rendering = own, PreTrainedTokenizerBase.apply_chat_template
    model, plain = agmr.load_model(hf, tokenizer=tokenizer), chat(hf, tokenizer, keep)
    with agmr.record(model, store=tmp_path, **HOW) as episode:
        assert chat(hf, tokenizer, keep) == plain
        episode.reward = 0
    assert "generate" not in vars(hf) and not hf._forward_pre_hooks
    assert PreTrainedTokenizerBase.apply_chat_template is rendering
    assert_exact(episode.result, plain, tiny_folder)
    assert_spans(episode.result, tokenizer)
    stored = agmr.open_store(tmp_path).get(episode.id)
    assert stored.episode == episode.episode and stored.episode.reward == 0 and not stored.proxy
    assert [bool(step.dropped) for step in stored.steps] == [False, keep == 1, keep == 1]
    assert keep == 1 or [step.observation for step in stored.steps] == ["Error: it is reserved", "And my fine?", ""]
    assert agmr.ablate(episode, model=model, store=tmp_path).is_ablated


def test_a_template_that_agmr_would_not_have_used_is_measured_as_it_was_read(own, tiny_folder):
    other = "{% for m in messages %}<|im_start|>### {{ m.role }} {{ m.content | trim }}\n{% endfor %}### assistant"
    with agmr.record(own[0], tokenizer=own[1], **HOW) as episode:
        calls = chat(*own, chat_template=other)
    assert_exact(episode.result, calls, tiny_folder)
    assert_spans(episode.result, own[1])
    assert "other ids" in episode.episode.notes[-1]


@pytest.mark.parametrize("use_cache", [True, False])
def test_plain_text_decoded_by_hand_and_read_while_it_runs(own, tiny_folder, use_cache):
    (hf, tokenizer), calls = own, []
    with agmr.record(hf, **HOW) as episode, torch.no_grad():
        for question in ("Renew?", "Fine?"):
            ids, cache = tokenizer(f"{RULES.read_text()}\nQ: {question}\nA:", return_tensors="pt").input_ids, None
            for _ in range(4):
                output = hf(ids[:, -1:] if cache else ids, past_key_values=cache, use_cache=use_cache)
                ids, cache = torch.cat([ids, output.logits[:, -1:].argmax(-1)], dim=1), output.past_key_values
            calls.append(ids[0, :-1].tolist())  # the last token never reached the model
            assert episode.matrix.shape[1] == len(calls)
    assert_exact(episode.result, calls, tiny_folder)
    assert_spans(episode.result, tokenizer)


def test_a_pipeline_and_a_system_prompt_that_changes(own):
    writer = pipeline("text-generation", model=own[0], tokenizer=own[1], max_new_tokens=3, do_sample=False)
    with agmr.record(own[0], tokenizer=own[1], heads="0-1") as episode:
        for rules in ("- Be kind.\n- Be quick.", "- Be kind.\n- Be slow."):
            writer([{"role": "system", "content": rules}, {"role": "user", "content": "Hello."}])
    assert [segment.text for segment in episode.segments] == ["- Be kind.", "- Be quick.", "- Be slow."]
    assert (np.nan_to_num(episode.matrix) > 0).tolist() == [[True, True], [True, False], [False, True]]


@pytest.mark.parametrize("inside", [False, True])
def test_prompts_that_were_all_templated_first_keep_their_own_system_prompts(own, inside):
    (hf, tokenizer), turns = own, {"user": "Hello.", "assistant": "Hi.\nWhat is it?"}
    history = [{"role": role, "content": text} for role, text in (*turns.items(), ("user", "Renew it."))]
    chats = [[{"role": "system", "content": f"- Be kind.\n- Be {how}."}, *history] for how in ("quick", "slow")]

    def templated(chat):
        return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")

    prompts = list(map(templated, chats))
    with agmr.record(hf, tokenizer=tokenizer, heads="0-1") as episode:
        for inputs in list(map(templated, chats)) if inside else prompts:
            hf.generate(**inputs, max_new_tokens=2, do_sample=False)
    with agmr.record(hf, tokenizer=tokenizer, heads="0-1") as expected:
        for chat in chats:
            hf.generate(**templated(chat), max_new_tokens=2, do_sample=False)
    assert [segment.text for segment in episode.segments] == ["- Be kind.", "- Be quick.", "- Be slow."]
    assert episode.episode == expected.episode and episode.id == expected.id


def test_a_prompt_with_no_system_prompt_to_read_names_the_cause(own):
    hf, tokenizer = own
    bare = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hi."}], add_generation_prompt=True, tokenize=False
    )
    for text, cause in ((bare, "has no memory"), ("SYSTEM: Be kind.\nUSER: Hi.", "not rendered inside the block")):
        with pytest.raises(InputError, match=cause), agmr.record(hf, tokenizer=tokenizer, heads="0-1"):
            hf.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=1)


def test_a_model_that_agmr_loaded_records_its_own_generate(tiny):
    (ids,) = tiny.tokenizer.encode([f"{RULES.read_text()}\nRenew?"])
    with agmr.record(tiny, **HOW) as episode:
        written = tiny.generate(ids, max_tokens=3)
    assert [list(prompt.ids) for prompt in episode.prompts] == [ids + written]


def test_what_cannot_be_recorded_is_refused(own, tmp_path):
    hf, tokenizer = copy.deepcopy(own[0]), own[1]
    with pytest.raises(InputError, match="nothing was recorded"), agmr.record(hf, **HOW):
        pass
    with pytest.raises(InputError, match="one sequence"), agmr.record(hf, **HOW):
        hf.generate(torch.ones(2, 5, dtype=torch.long), max_new_tokens=1)
    with pytest.raises(InputError, match="model changed"), agmr.record(hf, **HOW):
        chat(hf, tokenizer)
        hf.lm_head.weight.data.neg_()
    with pytest.raises(InputError, match="missing"), agmr.record(hf, memory=tmp_path / "missing.md", heads="0-0"):
        pytest.fail("the loop must not start")
    assert "generate" not in vars(hf)


def test_two_checkpoints_are_compared_at_the_same_heads(own):
    tuned = copy.deepcopy(own[0])
    tuned.model.layers[0].self_attn.q_proj.weight.data.neg_()
    first, second = (agmr.analyze(SAMPLES / "desk.json", model=hf, heads="0-1")[0] for hf in (own[0], tuned))
    found = agmr.compare(first, tuned)
    assert found.second.id == second.id != first.id and found.names[0] != found.names[1]
    np.testing.assert_allclose(found.difference, second.scaled("share") - first.scaled("share"), atol=1e-6)
    assert all(0.01 < row["moved"] <= 1 for row in found.steps()) and len(found.to_pandas()) == first.matrix.size
    assert [row["moved"] for row in agmr.compare(first, first).steps()] == [0, 0, 0]
    (other,) = agmr.analyze(SAMPLES / "cases" / "two-system" / "run.json", model=tuned, heads="0-1")
    with pytest.raises(InputError, match="not the same episode"):
        agmr.compare(first, other)


def test_the_command_compares_two_models(cli, tiny, tmp_path):
    (first,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="0-1", store=".agmr")
    command = ("compare", first.id, "--model", save_tiny("qwen2", tmp_path / "m"), "--heads", "all")
    code, out, _ = cli(*command, "--json")
    assert code == 0 and [len(episode["heads"]) for episode in json.loads(out)["episodes"]] == [1, 12]
    assert "moved" in cli(*command)[1] and len(agmr.open_store().episodes()) == 2
