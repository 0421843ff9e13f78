"""`--form plain`: the instructions, the memory and the episode as one text."""

import json

import numpy as np
import pytest
import torch
from helpers import scripted_settings
from tiny_models import load_eager

import agmr
from agmr.interp.context.prompt import episode_prompts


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
    assert model.tokenizer.decode(prompt.ids[1:]) == "\n".join([system, "", task, *turns[:3]])
    rows = load_eager(tiny_folder)(torch.tensor([prompt.ids]), output_attentions=True).attentions[1][0, 0].detach()
    row = rows[prompt.queries("action")].mean(0)
    expected = [prompt.length * row[prompt.segments[segment.id]].sum() for segment in result.segments]
    np.testing.assert_allclose(result.matrix[:, 1], expected, rtol=1e-3)
    explained = agmr.explain(result.id, 1, store=tmp_path)  # which loads the model again, in the episode's form
    assert explained.margin == pytest.approx(model.log_probs(prompt.ids, prompt.action).sum(), abs=1e-3)


def test_chat_is_the_models_own_form_and_no_other_is_taken_for_it(tiny, tiny_folder, tmp_path):
    assert agmr.load_model(tiny_folder, template_args={"form": "chat"}).info == tiny.info
    with pytest.raises(agmr.AgmrError, match="loaded in another form"):
        agmr.run(model=tiny, store=tmp_path, settings=scripted_settings(form="plain"))
    with pytest.raises(agmr.AgmrError, match="chat or plain"):
        agmr.load_model(tiny_folder, template_args={"form": "prose"})
