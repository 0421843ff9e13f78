"""A baseline's episodes are stored without C, and get it when something needs it."""

import numpy as np
import pytest
from helpers import ScriptedModel, scripted_settings
from playwright.sync_api import expect

import agmr
from agmr.app.runtime.episodes import Episodes
from agmr.cache.unmeasured import put_unmeasured
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.agent.unmeasured import is_unmeasured, measured_later, unmeasured_rollout
from agmr.interp.envs.runbook.env import Runbook


def evaluate(methods, model, **changes):
    return agmr.evaluate("runbook", methods, model=model, tasks=2, train_tasks=2, settings=scripted_settings(**changes))


def test_baselines_pay_for_no_c_and_a_later_method_measures_what_they_played(cli):
    model, store = ScriptedModel(), agmr.open_store()
    found = evaluate("none,traj,awm,dc,reflexion,retry", model)
    assert model.episodes == 0 and store.check() == [] and found.methods["traj"].memory_tokens > 0
    (first, *_) = (task.episode for task in store.run(found.run).tasks() if task.method == "dc")
    assert np.isnan(store.get(first).matrix).all()
    both = evaluate("traj,agmr", model)
    assert (
        np.isfinite(store.get(first).matrix).all() and store.get(first).findings and not store.get(first).episode.notes
    )
    assert [scored.method for scored in store.run(found.run).scored()][-2:] == ["traj", "agmr"]
    assert both == agmr.evaluate(
        model=ScriptedModel(), store="all", tasks=2, train_tasks=2, settings=scripted_settings(measure_all=True)
    )
    model.choose = None  # nothing is played again
    evaluate("traj", model, measure_all=True)
    assert not any(is_unmeasured(store.get(summary.id)) for summary in store.episodes()) and store.check() == []


def test_an_episode_without_c_is_exported_but_never_read_as_unattended(cli):
    id_, store = evaluate("traj", ScriptedModel()).rows[0].episode, agmr.open_store()
    assert agmr.usage() == [] and "<svg" in store.get(id_)._repr_html_()
    assert all(agmr.export(id_, kind) for kind in ("json", "csv", "svg", "html", "markdown"))
    code, _, said = cli("explain", id_)
    assert code == 2 and "--measure-all" in said


def test_the_viewer_shows_its_steps_and_says_why_its_cells_are_empty(page, viewer, tmp_path):
    how = {"model": ScriptedModel(), "store": tmp_path, "settings": scripted_settings()}
    result = agmr.open_store(tmp_path).get(agmr.evaluate("runbook", "traj", tasks=1, **how).rows[0].episode)
    page.goto(f"{viewer.url}&episode={result.id}")
    expect(page.locator(".rule").first).to_contain_text(result.segments[0].text)
    expect(page.locator("body")).to_contain_text("C was not measured")
    expect(page.locator("body")).to_contain_text("at step 0")
    expect(page.locator("body")).to_contain_text("Attention was not measured")


@pytest.mark.parametrize("decoding", ["choice", "free"])
def test_c_that_is_measured_later_is_the_rollouts_own(tiny, decoding, tmp_path, monkeypatch):
    spelled = [id_ for ids in tiny.tokenizer.encode([" d", "r", "a", "in"]) for id_ in ids]
    monkeypatch.setattr(tiny, "generate", lambda *_, **__: list(spelled))
    env, agent = Runbook(), Agent(tiny, ((1, 0), (2, 3)), decoding=decoding, max_thought_tokens=4, max_action_tokens=9)
    env.max_steps, playing = 3, (agent, env, env.tasks("train", 1)[0], env.gold_memory("server"))
    at_once, (played, actions) = rollout(*playing), unmeasured_rollout(*playing)
    tiny.forget()
    put_unmeasured(store := agmr.open_store(tmp_path), played, actions)
    later = Episodes(store, lambda work: work(agent, env)).measured(played.id)
    assert (later.id, later.episode) == (at_once.id, at_once.episode)
    assert np.allclose(later.utilization.token_attention, at_once.utilization.token_attention, atol=1e-5)
    assert played.utilization.memory_tokens == at_once.utilization.memory_tokens
    encoded = measured_later(tiny, played, {}).utilization.attention  # without the ids that spelled the word out
    assert np.allclose(encoded, at_once.utilization.attention, atol=1e-5) == (decoding == "choice")
