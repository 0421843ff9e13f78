"""External entries against transformers' eager attention over one sequence, with their mask and positions."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SMALL_MODEL
from tiny_models import CONFIGS, load_eager, save_case, save_tiny

import agmr
from agmr.cache.keys import KeyFolder
from agmr.interp.context.external import external_spans, marked, unmarked
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.context.trajectory import replayed
from agmr.interp.errors import InputError, StoreError
from agmr.interp.evidence.utilization import measure
from agmr.interp.records import Memory, Reading, Segment, Task

TEXTS = (
    "- My card is lost -> freeze",
    "- Où est mon argent? 💸\n  Second line -> trace",
    "- I forgot the PIN -> reset",
)
HEADS = ((0, 1), (2, 3))


def episode_of(texts=TEXTS, external=True):
    memory = Memory("m", "", tuple(Segment(f"s{n}", text) for n, text in enumerate(texts)))
    episode = replayed("Name the action.", memory, Task("t", "I lost my card"), [("freeze it", "")])
    return replace(episode, placements=tuple(replace(p, external=external) for p in episode.placements))


def prompt_of(model, *arguments, **how):
    return episode_prompts(model, episode_of(*arguments, **how))[0]


def logits_of(model, prompt):
    return torch.cat(list(model.engine.logits(prompt.ids, prompt.queries("action")))).cpu()


def eager_pass(eager, ids, bias=None):
    """Each entry sees the opening and itself, at the positions behind the opening. `bias` is on what follows them."""
    spans, positions = external_spans(ids), torch.arange(len(ids))
    mask = torch.full((len(ids), len(ids)), -torch.inf).triu(1)
    for span in spans:
        positions[span.start : span.stop] -= span.start - spans[0].start
        mask[span.start : span.stop, spans[0].start : span.start] = -torch.inf
    if bias is not None:
        mask = mask + (torch.arange(len(ids)) >= spans[-1].stop)[:, None] * bias
    inputs = {"attention_mask": mask[None, None], "position_ids": positions[None], "output_attentions": True}
    return eager(torch.tensor([unmarked(ids)]), **inputs)


@pytest.fixture(scope="module", params=[*CONFIGS, "gemma4_text", "phi3", SMALL_MODEL])
def pair(request, tmp_path_factory, model):
    if request.param == SMALL_MODEL:
        yield model, load_eager(SMALL_MODEL)
        return model.forget()
    folder = tmp_path_factory.mktemp(request.param)
    save_tiny(request.param, folder) if request.param in CONFIGS else save_case(request.param, folder)
    loaded = agmr.load_model(folder, dtype="float32")  # on a GPU, if there is one
    loaded.engine.chunk = 12  # so that entries cross chunks
    yield loaded, load_eager(folder)


def test_with_one_entry_the_logits_equal_those_with_it_in_the_prompt(pair, tmp_path):
    model, eager = pair
    prompt, plain = prompt_of(model, TEXTS[1:2]), prompt_of(model, TEXTS[1:2], external=False)
    with torch.no_grad():
        expected = eager(torch.tensor([plain.ids])).logits[0, list(plain.queries("action"))]
    for source in ("the model", "its file"):
        model.forget()
        model.keep_keys(KeyFolder(tmp_path))
        before = model.tokens_read
        torch.testing.assert_close(logits_of(model, prompt), expected, atol=2e-4, rtol=1e-4, msg=source)
    assert model.tokens_read - before == len(plain.ids) - 1 - len(plain.segments["s0"])
    assert (logits_of(model, prompt_of(model, TEXTS[:1])) - expected).abs().max() > 2e-3


def test_c_masks_and_influence_over_several_entries_equal_eager_attention(pair):
    model, eager = pair
    prompt, episode = prompt_of(model), episode_of()
    spans, picks = list(prompt.segments.values()), [(p, prompt.ids[p]) for p in prompt.action]
    reading, queries = Reading(prompt.ids, picks, spans), list(prompt.queries("action"))
    scored = model.score([reading], [0, -np.inf, 0])[0]
    masked = model.log_probs(prompt.ids, prompt.action, dict.fromkeys(spans[1], -np.inf))
    np.testing.assert_allclose(masked, scored, atol=2e-4)
    influence = model.gradient([reading], np.ones((1, len(picks)), np.float32))[0]
    slopes = [(model.score([reading], b)[0] - model.score([reading], -b)[0]).sum() / 0.1 for b in 0.05 * np.eye(3)]
    np.testing.assert_allclose(influence, slopes, atol=2e-3, rtol=0.03)
    if eager.config.model_type in ("bloom", "gemma4_text"):  # one takes no such mask, and one has short windows
        return

    def expected(bias):
        by_key = sum(
            b * torch.isin(torch.arange(len(prompt.ids)), torch.tensor(s)) for b, s in zip(bias, spans, strict=True)
        )
        output = eager_pass(eager, prompt.ids, by_key)
        return output.logits[0].log_softmax(-1)[queries, list(prompt.ids[prompt.length :])], output.attentions

    log_probs, attentions = expected(zero := torch.zeros(3, requires_grad=True))
    np.testing.assert_allclose(influence, torch.autograd.grad(log_probs.sum(), zero)[0], atol=2e-4, rtol=1e-3)
    np.testing.assert_allclose(scored, expected([0, -1e4, 0])[0].detach(), atol=2e-4)
    heads = [(min(layer, model.info.layers - 1), head % model.info.heads) for layer, head in HEADS]
    rows = [attentions[layer][0, head, queries].mean(0).detach() for layer, head in heads]
    c = [[row[span.start : span.stop].sum() for span in spans] for row in rows]
    found, in_prompt = (
        measure(model, episode.memory, [own], heads) for own in (prompt, prompt_of(model, external=False))
    )
    np.testing.assert_allclose(found.attention[..., 0], c, rtol=2e-4, atol=1e-7)
    assert not np.allclose(in_prompt.attention[..., 0], c, rtol=1e-3, atol=1e-7)
    assert found.tokens == in_prompt.tokens


def test_prompts_that_share_some_entries_share_a_pass_and_a_cache(tiny):
    """Their entries also begin with the same token, and one prompt has the same text with no stored keys."""
    prompts = [prompt_of(tiny, texts) for texts in (TEXTS, TEXTS[::-1], TEXTS[::2], TEXTS[:1])]
    prompts.append(prompt_of(tiny, external=False))
    readings = [Reading(p.ids, [(n, p.ids[n]) for n in p.action], [p.segments["s0"]]) for p in prompts]
    together, warm = tiny.score(readings), [tiny.log_probs(p.ids, p.action) for p in prompts]
    for prompt, *found in zip(prompts, together, warm, strict=True):
        tiny.forget()
        np.testing.assert_allclose(found, [tiny.log_probs(prompt.ids, prompt.action)] * 2, atol=2e-4)
    assert abs(warm[0] - warm[-1]).max() > 1e-2


def test_marks_keep_neighbours_apart_and_come_off():
    spans = [range(1, 3), range(3, 4), range(5, 7)]
    assert external_spans(ids := marked(range(7), spans)) == spans and unmarked(ids) == list(range(7))
    assert external_spans(range(7)) == []


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_entry_is_encoded_once_wherever_it_stands(tiny_folder, tmp_path, dtype):
    model, folder, found = agmr.load_model(tiny_folder, dtype=dtype), KeyFolder(tmp_path), []
    for texts in (TEXTS, TEXTS, TEXTS[::-1]):
        model.forget()
        model.keep_keys(folder)
        before, prompt = model.tokens_read, prompt_of(model, texts)
        found.append(logits_of(model, prompt))
        unread = len(prompt.ids) - 1 - (model.tokens_read - before)
        assert (unread == sum(map(len, external_spans(prompt.ids)))) == (len(found) > 1)
    assert found[0].equal(found[1]) and len(list(tmp_path.glob("*/*"))) == len(TEXTS)


def test_keys_under_hooks_are_neither_stored_nor_taken_from_the_store(tiny, tmp_path):
    prompt, plain = prompt_of(tiny, TEXTS[:1]), prompt_of(tiny, TEXTS[:1], external=False)
    tiny.keep_keys(KeyFolder(tmp_path))
    intact = logits_of(tiny, prompt)
    with tiny.without_heads([(0, 0), (0, 1)]):
        tiny.keep_keys(KeyFolder(tmp_path))
        torch.testing.assert_close(changed := logits_of(tiny, prompt), logits_of(tiny, plain), atol=2e-4, rtol=1e-4)
    assert len(list(tmp_path.glob("*/*"))) == 1 and not torch.allclose(changed, intact, atol=1e-2)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("a flipped bit", "is damaged: its checksum"),
        ("cut short", "is damaged"),
        ("empty", "is damaged"),
        ("another model's", r"is from .*bfloat16.*, not from .*float32"),
        ("another entry's", "of another entry"),
    ],
)
def test_a_wrong_file_is_refused_and_made_again_once_deleted(tiny, tiny_folder, tmp_path, fault, message):
    def read(model, store, text=TEXTS[0]):
        model.forget()
        model.keep_keys(agmr.open_store(tmp_path / store).keys)
        return logits_of(model, prompt_of(model, [text])), next((tmp_path / store).glob("keys/*/*"))

    expected, path = read(tiny, "own")
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    if fault == "another model's":
        content = read(agmr.load_model(tiny_folder, dtype="bfloat16"), "other")[1].read_bytes()
    elif fault == "another entry's":
        content = read(tiny, "other", TEXTS[2])[1].read_bytes()
    path.write_bytes({"cut short": content[:-9], "empty": b""}.get(fault, content))
    with pytest.raises(StoreError, match=f"{path.name} .*{message}.*Delete it"):
        read(tiny, "own")
    assert len(agmr.open_store(tmp_path / "own").check()) == ("damaged" in message)
    path.unlink()
    assert read(tiny, "own")[0].equal(expected)
    tiny.forget()


def test_what_stored_keys_cannot_give_is_refused(tiny, tmp_path):
    prompt = prompt_of(tiny)
    with pytest.raises(InputError, match="no logits"):
        tiny.log_probs(prompt.ids, prompt.segments["s1"])
    hybrid = agmr.load_model(save_case("lfm2", tmp_path)[0], device="cpu")
    for call in (
        lambda: hybrid.keep_keys(None),
        lambda: hybrid.log_probs(prompt.ids, prompt.action),
        lambda: hybrid.score([Reading(prompt.ids, [(prompt.length, 5)])]),
    ):
        with pytest.raises(InputError, match="lfm2 model has recurrent layers"):
            call()
