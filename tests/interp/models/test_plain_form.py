"""`--form plain`: the instructions, the memory and the episode as one text."""

import json

import numpy as np
import pytest
import torch
from helpers import scripted_settings
from tiny_models import load_eager
from transformers import AutoTokenizer

import agmr
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.models.chat import ChatTokenizer
from agmr.interp.records import Message


@pytest.mark.parametrize("decoding", ["choice", "free"])
def test_the_episode_reads_on_from_the_memory_and_every_measure_reads_the_same_text(tiny_folder, tmp_path, decoding):
    settings = scripted_settings(heads="1-0", form="plain", decoding=decoding, thought_tokens=0)
    (result,) = agmr.run("runbook", model=tiny_folder, store=tmp_path, tasks=1, settings=settings)
    episode, model = result.episode, agmr.load_model(tiny_folder, template_args={"form": "plain"})
    assert json.loads(result.model.template) == {"form": "plain"} and result.model.identity == model.info.identity
    system, task, *turns = (message.content for message in episode.messages)
    assert all(turn.startswith("Action:") for turn in turns[::2])
    if decoding == "free":  # a random model's tokens are not those that its text would be cut into
        return
    prompt = episode_prompts(model, episode)[1]
    assert model.tokenizer.decode(prompt.ids).removeprefix(model.tokenizer.hf.bos_token) == "\n".join(
        [system, "", task, *turns[:3]]
    )
    rows = load_eager(tiny_folder)(torch.tensor([prompt.ids]), output_attentions=True).attentions[1][0, 0].detach()
    row = rows[prompt.queries("action")].mean(0)
    expected = [prompt.length * row[prompt.segments[segment.id]].sum() for segment in result.segments]
    np.testing.assert_allclose(result.matrix[:, 1], expected, rtol=1e-3)
    explained = agmr.explain(result.id, 1, store=tmp_path)  # which loads the model again, in the episode's form
    assert explained.margin == pytest.approx(model.log_probs(prompt.ids, prompt.action).sum(), abs=1e-3)


def test_the_form_is_the_users_or_else_the_environments_and_a_loaded_model_keeps_its_own(tiny, tiny_folder, tmp_path):
    def form(model, env, **changes):
        settings = scripted_settings(heads="1-0", **changes)
        return json.loads(
            agmr.run(env, model=model, store=tmp_path, tasks=1, settings=settings)[0].model.template or "{}"
        )

    plain = type("Plain", (Runbook,), {"form": "plain"})()
    for model in (tiny, tiny_folder):
        assert form(model, plain) == form(model, Runbook(), form="plain") == {"form": "plain"}
        assert form(model, plain, form="chat") == form(model, Runbook()) == {}
    assert agmr.load_model(tiny_folder, template_args={"form": "chat"}).info == tiny.info
    with pytest.raises(agmr.AgmrError, match="chat or plain"):
        agmr.load_model(tiny_folder, template_args={"form": "prose"})


@pytest.mark.parametrize("adds", [False, True])
def test_the_text_starts_with_a_bos_token_only_if_the_tokenizer_adds_one(tiny_folder, adds):
    tokenizer = AutoTokenizer.from_pretrained(tiny_folder, add_bos_token=adds)
    plain = ChatTokenizer(tokenizer, {"form": "plain"})
    ids, _ = plain.encode_with_offsets(plain.render([Message("user", "Hello.")]))
    assert ids == tokenizer("Hello.\n")["input_ids"] and (ids[0] == tokenizer.bos_token_id) == adds
