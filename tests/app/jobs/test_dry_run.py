"""`eval --dry-run`: its checks fail where the run would, and its estimates hold what a run then takes."""

import json
from pathlib import Path

import pytest
from helpers import ScriptedModel, WordEmbedder, scripted_settings
from servers import mending
from test_loop import Door

import agmr


@pytest.mark.parametrize("method", ["none", "traj", "awm", "dc", "reflexion", "retry", "agmr", "agmr-strict"])
def test_the_estimates_hold_what_a_run_takes(method, scripted, tmp_path):
    scripted.answer = mending
    settings = scripted_settings(retries=2, **scripted.arguments)
    how = {"model": ScriptedModel(), "store": tmp_path / "store", "tasks": 2, "train_tasks": 2, "settings": settings}
    found = agmr.evaluate("runbook", method, dry_run=True, **how)
    assert not found.failed and len(scripted.requests) == 1 and not how["store"].exists()
    agmr.evaluate("runbook", method, **how)
    store, work = agmr.open_store(how["store"]), found.methods[method]
    lengths = [store.get(summary.id).utilization.prompt_tokens[-1] for summary in store.episodes()]
    assert work.episodes[0] <= len(lengths) <= work.episodes[1] <= 6 * len(lengths)
    assert 0.7 * work.tokens[0] <= sum(lengths) <= 1.1 * work.tokens[1]
    assert work.requests / 3 <= len(scripted.requests) - 1 <= work.requests


@pytest.fixture
def dry(cli, tiny_folder, monkeypatch):
    monkeypatch.setattr("agmr.app.jobs.dry_run.as_embedder", lambda name: WordEmbedder())
    monkeypatch.setattr("agmr.interp.models.loading.load_hooked", None)

    def run(*flags):
        code, out, _ = cli("eval", "--dry-run", "--model", tiny_folder, "--json", *flags)
        checks = json.loads(out)["checks"]
        return code, {part: found["status"] for part, found in checks.items() if found["status"] != "ok"}

    return run


def test_a_ready_run_passes_without_weights_or_a_store(dry, cli, tiny_folder):
    assert dry() == (0, {}) and not Path(".agmr").exists()
    shown = cli("eval", "--dry-run", "--model", tiny_folder, "--tasks", 10, "--train-tasks", 5)[1]
    assert "15 to 30" in shown and "25 to 45" in shown and "8 KV caches" in shown


def test_every_fault_is_reported_at_once(dry, scripted):
    scripted.replies = [401]
    code, found = dry("--env-option", "colour=red", "--heads", "9-9", "--refiner", "no_such:Refiner", *scripted.flags)
    assert code == 2 and found == {
        **dict.fromkeys(("environment", "model", "parts of the loop", "endpoint"), "failed"),
        **dict.fromkeys(("context", "memory"), "not checked"),
    }
    assert dry("--refiner", "llm") == (2, {"endpoint": "failed"})
    assert dry("--endpoint", "batch:replies", "--tasks", 100_000) == (
        0,
        {"endpoint": "not checked", "environment": "warning"},
    )


def test_the_memory_counts_the_weights_and_each_episodes_cache(dry, tiny, tiny_folder, monkeypatch):
    size = agmr.evaluate(model=tiny_folder, settings=scripted_settings(), dry_run=True).episode
    weights, cached = sum(p.nbytes for p in tiny.hf.parameters()), tiny.hf(tiny.hf.dummy_inputs["input_ids"][:1, :1])
    per_token = sum(layer.keys.nbytes + layer.values.nbytes for layer in cached.past_key_values.layers)
    monkeypatch.setattr("agmr.interp.models.outline.free_bytes", lambda _: weights + 8 * per_token * size.length[0])
    assert [dry("--batch", batch) for batch in (1, 8, 9)] == [
        (0, {}),
        (0, {"memory": "warning"}),
        (2, {"memory": "failed"}),
    ]


@pytest.mark.parametrize(
    ("changes", "part"),
    [({"step": lambda self, action: 1 / 0}, "environment"), ({"instructions": "Go on. " * 40_000}, "context")],
)
def test_an_environment_is_played_for_a_few_steps(changes, part):
    env = type("Broken", (Door,), changes)()
    assert agmr.evaluate(env, model=ScriptedModel(), settings=scripted_settings(), dry_run=True).failed == [part]
