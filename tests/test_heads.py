import json

import numpy as np
import pytest
import torch
from tiny_models import load_eager

import agmr
from agmr.interp.errors import InputError
from agmr.interp.heads import check_heads, head_scores, parse_heads
from agmr.interp.supervision import generate_examples

PAIRS = [
    {"prompt": "The code is\nblue seven\nWhat is the code?", "key": "blue seven", "action": "blue seven"},
    {
        "messages": [{"role": "user", "content": "Pack\nthe tent\nfirst."}],
        "key": "the tent",
        "action": "I pack the tent",
    },
]


def write_pairs(folder, pairs):
    (folder / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    return folder / "pairs.jsonl"


@pytest.mark.parametrize("query", ["last", "action"])
def test_the_head_score_is_the_papers(tiny, tiny_folder, tmp_path, query):
    eager, tokenizer, expected = load_eager(tiny_folder), tiny.tokenizer.hf, 0
    for pair in PAIRS:
        turns = pair.get("messages") or [{"role": "user", "content": pair["prompt"]}]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
        key, action = tokenizer.encode(pair["key"]), tokenizer.encode(pair["action"])
        at = next(n for n in range(len(prompt)) if prompt[n : n + len(key)] == key)
        ids = prompt + (action[:-1] if query == "action" else [])
        with torch.no_grad():
            attention = torch.cat(eager(torch.tensor([ids]), output_attentions=True).attentions)
        expected += attention[:, :, len(prompt) - 1 :, at : at + len(key)].sum(-1).mean(-1).numpy()
    found = agmr.find_heads(tiny, query=query, supervision=write_pairs(tmp_path, PAIRS))
    np.testing.assert_allclose(found.scores, expected, rtol=1e-4)
    assert [expected[head] for head in found.top()] == sorted(expected.flat, reverse=True)[:5]


def test_scores_are_cached_for_each_model_and_reading(tiny, tmp_path):
    first = agmr.find_heads(tiny)
    read = tiny.engine.tokens_read
    again = agmr.find_heads(tiny, store=tmp_path)
    assert tiny.engine.tokens_read == read
    assert np.array_equal(again.scores, first.scores)
    assert len(list(tmp_path.glob("heads/*.h5"))) == 1
    assert not np.allclose(agmr.find_heads(tiny, query="last").scores, first.scores)


def test_the_real_models_heads_retrieve_on_new_examples(model):
    top = agmr.find_heads(model).top()
    fresh = head_scores(model, generate_examples(1, seed=99))
    assert np.mean([fresh.scores[head] for head in top]) > 5 * fresh.scores.mean()


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ({"prompt": "a b", "key": "c", "action": "x"}, "line 2: the key stands 0 times"),
        ({"prompt": "a a", "key": "a", "action": "x"}, "line 2: the key stands 2 times"),
        ({"prompt": "a b", "key": "a"}, "line 2.*--query last"),
        ({"text": "a"}, "line 2: expected"),
    ],
)
def test_a_bad_pair_is_named(tiny, tmp_path, pair, cause):
    with pytest.raises(InputError, match=cause):
        agmr.find_heads(tiny, supervision=write_pairs(tmp_path, [PAIRS[0], pair]))


def test_named_heads_are_checked(tiny):
    assert check_heads(parse_heads("2-1, 0-3,2-1"), tiny.info) == ((2, 1), (0, 3))
    with pytest.raises(InputError, match="layer-head pairs"):
        parse_heads("2.1")
    with pytest.raises(InputError, match="no head 3-0: it has 3 layers of 4 heads"):
        check_heads([(3, 0)], tiny.info)
