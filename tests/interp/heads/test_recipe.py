"""The paper's recipe: mined supervision, its controls, and where the loop's gain is lost."""

import json
from dataclasses import replace

import pytest
from helpers import SMALL_MODEL, ScriptedModel, scripted_settings

import agmr
from agmr.interp.context.trajectory import from_steps, replayed
from agmr.interp.errors import InputError
from agmr.interp.heads.pairs import read_pairs, write_pair
from agmr.interp.records import Task
from agmr.interp.repair.key_steps import KeyStep, key_step_by_rules
from agmr.interp.repair.refiner import LocalRefiner
from benchmarks import controls
from benchmarks.controls import bench_controls
from benchmarks.losses import bench_following, bench_losses

CLEAN = {"faults": False}


def episode(*actions):
    memory = from_steps("tea", "Make tea in pot 1.", [(a, "ok") for a in ("stir pot 1", "add leaves", "stir pot 1")])
    return replayed("Brew.", memory, Task("tea", "Make tea in pot 4."), [(action, "ok") for action in actions])


def test_the_key_step_is_where_the_episodes_part_and_a_segment_has_the_words():
    failure = episode("stir pot 4", "add salt")
    assert key_step_by_rules(episode("stir pot 4", "add leaves"), failure) == KeyStep(step=1, segment="s1")
    assert key_step_by_rules(episode("stir pot 4", "whistle", "add leaves"), failure) == KeyStep(step=2, segment="s1")
    assert key_step_by_rules(episode("stir pot 4", "whistle"), failure) is None


def test_a_pair_says_which_of_two_equal_lines_is_its_key():
    played = episode("stir pot 4", "add leaves", "stir pot 4")
    line = write_pair(played, 2, "s2")
    (example,) = read_pairs(line, "pairs")
    assert replace(example.episode.placements[0], segment="s2", tail=0) == replace(played.placements[2], tail=0)
    assert example.episode.messages == played.messages[:-1]
    for changed, said in (({"at": [0, 1]}, "does not stand"), ({"at": None}, "does not stand")):
        with pytest.raises(InputError, match=said):
            read_pairs(json.dumps(json.loads(line) | changed), "pairs")
    with pytest.raises(InputError, match="stands 2 times"):
        read_pairs(json.dumps({k: v for k, v in json.loads(line).items() if k != "at"}), "pairs")


def test_only_tasks_that_memory_decided_are_mined(tmp_path):
    def mine(**options):
        settings = scripted_settings(env_options=options)
        return agmr.mine_supervision("runbook", out, model=ScriptedModel(), store=tmp_path, tasks=5, settings=settings)

    out = tmp_path / "pairs.jsonl"
    assert 0 < mine().pairs < mine(**CLEAN).pairs == 5
    for pair in map(json.loads, out.read_text().splitlines()):
        assert pair["key"].split()[:2] == pair["action"].split()[:2]
    before, cold = out.read_text(), scripted_settings(seed_memory=False)
    with pytest.raises(InputError, match="0 succeeded with memory"):
        agmr.mine_supervision("runbook", out, model=ScriptedModel(), store=tmp_path, tasks=2, settings=cold)
    assert out.read_text() == before


def test_a_language_model_can_name_the_key_step(tmp_path, scripted):
    scripted.replies += ['{"step": 99, "segment": "s3"}', '{"step": 3, "segment": "s3"}']
    settings = scripted_settings(env_options=CLEAN, reflector="llm", endpoint=scripted.url, endpoint_model="any")
    agmr.mine_supervision("runbook", tmp_path / "p", model=ScriptedModel(), store=tmp_path, tasks=1, settings=settings)
    assert len(json.loads((tmp_path / "p").read_text())["messages"]) == 2 + 2 * 3
    assert "Without memory:" in scripted.requests[0]["messages"][-1]["content"] and len(scripted.requests) == 2


def test_mined_pairs_score_a_real_models_heads(tmp_path, model, cli):
    settings = scripted_settings(env_options=CLEAN)
    agmr.mine_supervision("runbook", "p.jsonl", model=ScriptedModel(), store=tmp_path, tasks=3, settings=settings)
    heads = agmr.find_heads(model, query="last", supervision="p.jsonl")
    assert heads.pairs == 3 and heads.scores.max() > 10 * heads.scores.mean()
    code, _, err = cli("mine", "-o", "nowhere/p.jsonl", "--model", SMALL_MODEL)
    assert code == 2 and "folder does not exist" in err


def test_the_controls_play_under_their_masks_and_resume(tmp_path, tiny, monkeypatch):
    seen, act = [], controls.act

    def watched(agent, env, task, memory):
        seen.append((agent.model.is_altered, len(agent.model.engine.steering)))
        return act(agent, env, task, memory)

    monkeypatch.setattr(controls, "act", watched)
    how = {"tasks": 1, "draws": 1, "model": tiny, "store": tmp_path}
    report = bench_controls(**how, settings=scripted_settings(heads="1-0", env_options=CLEAN))
    assert len(report.reward) == 6 and report.change["intact"].mean == 0
    assert [(altered, bool(masked)) for altered, masked in seen] == [(True, False)] * 2 + [(True, True)] * 2
    assert bench_controls(**how, settings=scripted_settings(heads="1-0", env_options=CLEAN)) == report
    assert len(seen) == 4 and not tiny.is_altered
    with pytest.raises(InputError, match="others to set them against"):
        bench_controls(**how, settings=scripted_settings(heads="all", env_options=CLEAN))


def test_the_losses_are_laid_at_the_stage_that_is_broken(tmp_path):
    class Idle(LocalRefiner):
        def propose(self, analysis, finding, attempt):
            return []

    class Clueless:
        def reflect(self, episode):
            return agmr.Reflection()

    def rewards(**parts):
        how = {"tasks": 5, "model": ScriptedModel(), "store": tmp_path, "settings": scripted_settings(**parts)}
        return [own.mean for own in bench_losses("runbook", **how).reward.values()]

    first, forced, edited, own_path = rewards()
    assert first == 0 < min(forced, edited) and own_path == 100
    assert rewards(refiner=Idle()) == [0, forced, 0, 100]
    assert rewards(reflector=Clueless()) == [0, 0, 0, 100]
    with pytest.raises(InputError, match="no gain is lost"):
        rewards(env_options=CLEAN)
    with pytest.raises(InputError, match="has no own_path"):
        bench_losses("runbook-long", model=ScriptedModel(), store=tmp_path, settings=scripted_settings())


def test_an_agent_that_copies_follows_its_own_path_and_not_a_faulty_one(tmp_path):
    report = bench_following("runbook", tasks=5, model=ScriptedModel(), store=tmp_path, settings=scripted_settings())
    assert report.solved["own"] == 5 and report.reward["own"].mean == 100
    assert report.reward["retrieved"].mean == 20 * report.solved["retrieved"] < 100
