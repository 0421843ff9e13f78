import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SAMPLES, SMALL_MODEL
from tiny_models import load_eager

import agmr
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.errors import InputError
from agmr.interp.heads.names import check_heads, parse_heads
from agmr.interp.heads.scores import head_scores
from agmr.interp.heads.supervision import Example, generate_examples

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
    fresh = head_scores(model, generate_examples(count=1, seed=99))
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


def eager_attention(eager, ids):
    with torch.no_grad():
        return torch.cat(eager(torch.tensor([ids]), output_attentions=True).attentions).numpy()


def test_the_copy_score_counts_tokens_that_the_strongest_attention_copies(model):
    (example,) = generate_examples("needles", 1)
    example = Example(replace(example.episode, steps=example.episode.steps[:1]), example.keys[:1])
    (prompt,) = episode_prompts(model, example.episode)
    key, strongest = prompt.segments[example.keys[0]], eager_attention(load_eager(SMALL_MODEL), prompt.ids).argmax(-1)
    expected = [
        [
            len({j for p in prompt.action if (j := row[p - 1]) in key and prompt.ids[j] == prompt.ids[p]})
            for row in layer
        ]
        for layer in strongest
    ]
    scores = head_scores(model, [example], method="copy").scores
    np.testing.assert_allclose(scores * len(key), expected, atol=1e-4)
    assert scores.max() > 0.5


def test_the_query_focused_score_subtracts_a_null_query(tiny, tiny_folder, tmp_path):
    eager, tokenizer, scores = load_eager(tiny_folder), tiny.tokenizer.hf, []
    for question in ("What is the code?", "N/A"):
        turns = [{"role": "user", "content": f"The code is\nblue seven\n{question}"}]
        ids = tokenizer.apply_chat_template(turns)["input_ids"][:-2]
        asked = len(ids) - len(tokenizer.encode(question))
        scores.append(eager_attention(eager, ids)[:, :, asked:, asked - 3 : asked - 1].sum(-1).mean(-1))
    found = agmr.find_heads(tiny, method="qr", supervision=write_pairs(tmp_path, PAIRS[:1]))
    np.testing.assert_allclose(found.scores, scores[0] - scores[1], atol=1e-5)
    with pytest.raises(InputError, match="needs a question on the prompt's last line"):
        agmr.find_heads(tiny, method="qr", supervision=write_pairs(tmp_path, [{"prompt": "a b", "key": "b"}]))


def test_fitted_heads_on_the_real_model_are_retrieval_heads(model):
    fitted = head_scores(model, generate_examples("policies", 1), method="fitted")
    assert fitted.scores.min() >= 0 and fitted.scores.sum() == pytest.approx(1)
    assert set(fitted.top(3)) <= set(agmr.find_heads(model).top(30))


def test_stability_is_the_share_of_resamples_with_the_head_on_top(tiny):
    heads = agmr.find_heads(tiny)
    best = [np.unravel_index(resample.argmax(), resample.shape) for resample in heads.resamples]
    assert heads.stability(1)[heads.top(1)[0]] == pytest.approx(best.count(heads.top(1)[0]) / len(best))
    table = heads.to_pandas()
    assert len(table) == 12 and (table.low < table.score).all() and (table.score < table.high).all()
    assert "<svg" in heads._repr_html_()


def test_the_controls_zero_the_top_heads_and_as_many_others(model, tmp_path, monkeypatch):
    zeroed, without = [], model.without_heads
    monkeypatch.setattr(model, "without_heads", lambda heads: zeroed.append(set(heads)) or without(heads))
    heads = agmr.control_heads(agmr.find_heads(model), model=model, ks=[20], draws=1, examples=2, store=tmp_path)
    (control,) = heads.controls
    assert control.questions == 14 and control.top < control.intact
    assert zeroed[0] == set(heads.top(20)) and len(zeroed[1] - zeroed[0]) == 20
    assert agmr.open_store(tmp_path).heads(heads.key).controls == heads.controls


@pytest.mark.parametrize(
    ("format_", "name"), [("retrieval-head", "a.json"), ("qrhead", "b.json"), ("qrhead-yaml", "c.yaml")]
)
def test_published_lists_round_trip_and_choose_the_heads_of_an_analysis(cli, tiny, tiny_folder, format_, name):
    assert cli("heads", "--model", tiny_folder, "--format", format_, "-o", name)[0] == 0
    top = agmr.find_heads(tiny).top()
    imported = json.loads(cli("heads", "--model", tiny_folder, "--import", name, "--json")[1])
    assert (imported["method"], tuple(map(tuple, imported["heads"]))) == ("imported", top)
    assert agmr.analyze(SAMPLES / "desk.json", model=tiny, heads=name)[0].utilization.heads == top


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"0-1": [0.0, 1.0], "2-3": [0.6, 0.6], "1-1": []}', ((2, 3), (0, 1))),
        ('[["1-2", -0.1], ["0-0", -0.3]]', ((1, 2), (0, 0))),
        ("# QRHead\nmodel_base_class: x\nattn_head_set: 2-0, 1-3\n", ((2, 0), (1, 3))),
        ('{"9-0": [1]}', "no head 9-0"),
        ('[["1.2", 3]]', "entry 0: expected"),
        ('{"1-2": [NaN]}', "not a finite number"),
        ("[]", "lists no heads"),
    ],
)
def test_lists_as_others_write_them(tiny, tmp_path, text, expected):
    (tmp_path / "list").write_text(text)
    if isinstance(expected, tuple):
        assert agmr.import_heads(tmp_path / "list", tiny).top(2) == expected
    else:
        with pytest.raises(InputError, match=expected):
            agmr.import_heads(tmp_path / "list", tiny)


def test_results_under_hooks_never_mix_with_the_intact_models(tiny, tmp_path):
    def analyze():
        return agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="2-0", store=tmp_path)[0]

    intact = analyze()
    with tiny.without_heads([(0, 0), (1, 1)]):
        changed = analyze()
    assert changed.id != intact.id == analyze().id and not np.allclose(changed.matrix, intact.matrix)


OWN_PAIRS = [
    ("The code is 7391.\nThe cat is Miso.\nWhat is the code?", "The code is 7391.", "7391"),
    {"prompt": "The code is 7391.\nThe cat is Miso.\nWho is the cat?", "key": "The cat is Miso.", "action": "Miso"},
]


def test_a_users_score_on_pairs_in_python_gives_heads_that_go_wherever_heads_do(tiny, model, tmp_path):
    def times(factor):
        return agmr.find_heads(
            tiny, method=lambda attention, key: factor * attention[:, key].sum(1), supervision=OWN_PAIRS, store=tmp_path
        )

    paper, own = agmr.find_heads(tiny, supervision=iter(OWN_PAIRS)), times(2)
    assert own.scores == pytest.approx(paper.scores, rel=1e-5)  # a mean of two pairs, and their sum
    assert times(-2).scores == pytest.approx(-own.scores) and "<lambda> on 2 pairs" in own.title
    assert agmr.open_store(tmp_path).heads(own.key).top() == own.top() == tuple(own)
    log = [{"role": "system", "content": "- Be brief."}, {"role": "user", "content": "Hi"}]
    log += [{"role": "assistant", "content": "Hello"}]
    (result,) = agmr.analyze(log, model=tiny, heads=own)
    assert result.utilization.heads == own.top() and np.array_equal(result.scaled("raw", own), result.matrix)
    with tiny.without_heads(own):
        assert tiny.is_altered
    with pytest.raises(InputError, match="these heads were found in"):
        agmr.analyze(log, model=model, heads=own)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"method": lambda attention, key: attention.sum()}, r"each of the 12 heads, and gave the shape \(\)"),
        ({"method": lambda attention, key: attention[:, 0] * np.nan}, "not finite"),
        ({"method": lambda attention: 0}, r"a function of \(attention, key\)"),
        ({"method": 3}, r"a function of \(attention, key\)"),
        ({"supervision": [("A prompt.", "No such key.", "So.")]}, "pair 0: the key stands 0 times"),
        ({"supervision": []}, "no pairs"),
        ({"supervision": 3}, "a list of pairs"),
    ],
)
def test_a_wrong_score_or_pair_is_named(tiny, how, cause):
    with pytest.raises(InputError, match=cause):
        agmr.find_heads(tiny, **{"supervision": OWN_PAIRS} | how)
