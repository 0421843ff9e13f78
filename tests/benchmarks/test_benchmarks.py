"""That the benchmarks measure the right thing. No test looks at a time."""

import json

import numpy as np
import pytest
import torch
from helpers import SAMPLES, ScriptedModel
from scipy.stats import spearmanr
from tiny_models import load_eager

from agmr.app.results.statistics import mean_interval
from benchmarks.ablation import bench_ablation
from benchmarks.capture import bench_capture
from benchmarks.diagnosis import bench_diagnosis, f1_by_label
from benchmarks.faithfulness import agreement, bench_faithfulness
from benchmarks.reference import value_norms
from benchmarks.replays import alfworld_pairs
from benchmarks.retrieval import bench_retrieval
from benchmarks.reuse import bench_reuse
from benchmarks.startup import slow_imports
from benchmarks.viewer import bench_viewer


def test_capture_has_the_size_asked_for_and_agrees_with_every_other_tool(tiny):
    report = bench_capture(model=tiny, tokens=600, steps=5, heads="1-0,1-3")
    assert list(report.ways) == ["agmr", "sdpa", "run_with_cache", "output_attentions", "at2"]
    assert (report.tokens, report.steps) == (600, 5) and report.max_relative_error < 1e-4


def test_memory_is_measured_on_a_random_shape_and_checked(bench, tiny_folder):
    flags = ("--model", tiny_folder, "--shape", "small", "--tokens", 900, "--tokens", 1800, "--json")
    code, out, _ = bench("memory", *flags)
    report = json.loads(out)
    assert code == 0 and report["model"] == "random-small" and list(report["lengths"]) == ["900", "1800"]
    assert report["max_relative_error"] < 1e-4
    assert "two lengths" in bench("memory", "--tokens", 900)[2]


def test_the_ablation_benchmark_gets_one_matrix_both_ways(tiny):
    report = bench_ablation(model=tiny, tokens=300, steps=4, segments=3)
    assert report.tokens == 300 and report.max_error < 1e-3 < report.max_drop


def test_every_shared_prefix_is_read_once(tiny):
    logs, rerun = bench_reuse(model=tiny, logs=6, heads="1-0").jobs.values()
    assert logs.saved == logs.shared > logs.tokens / 2 and rerun.saved == rerun.shared > 50
    assert max(logs.max_relative_error, rerun.max_relative_error) < 1e-4


def test_help_imports_no_slow_library(bench):
    assert json.loads(bench("startup", "--repeats", 1, "--json")[1])["slow_imports"] == []
    assert slow_imports("-c", "import agmr.cache.store") == ("numpy", "pydantic", "h5py")


def test_diagnosis_is_perfect_on_a_scripted_reader_and_falls_when_its_attention_is_flat(tmp_path):
    class Flat(ScriptedModel):
        def attend(self, ids, queries, heads):
            return (rows * 0 + 1 / len(ids) for rows in super().attend(ids, queries, heads))

    sharp, flat = (
        bench_diagnosis(model=model(), seeds=[1], heads="0-0", store=tmp_path / model.__name__)
        for model in (ScriptedModel, Flat)
    )
    assert (sharp.n, sharp.segment_accuracy, sharp.macro_f1) == (25, 1, 1)
    assert flat.macro_f1 < 0.8 < flat.feedback_accuracy == sharp.feedback_accuracy


def test_statistics():
    assert f1_by_label(["a", "a", "b"], ["a", "b", "b"]) == {"a": 2 / 3, "b": 2 / 3}
    assert mean_interval([0, 1] * 50) == pytest.approx((0.4, 0.6), abs=0.011)
    one_memory_in_ten = [100] * 4 + [0] * 36
    assert mean_interval(one_memory_in_ten) == (2.5, 20)
    assert mean_interval(one_memory_in_ten, [str(n // 4) for n in range(40)]) == (0, 30)


def test_agreement_shares_ties_and_matches_scipy():
    drops = np.array([0.1, 3.0, 1.0, -0.5])
    scores = np.array([2.0, 9.0, 1.0, 0.0])
    assert agreement(scores, drops) == pytest.approx((1, 3, 4.1, spearmanr(scores, drops)[0]))
    assert agreement(np.array([1.0, 1.0, 0.0, 0.0]), drops)[:3] == pytest.approx((0.5, 1.55, 3.35))
    assert agreement(np.zeros(4), drops) == pytest.approx((0.25, 0.9, 2.7, 0))


def test_faithfulness_runs_on_the_public_data_and_resumes(tiny, data, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.faithfulness.MATTERS", 0.01)  # little matters to a random model
    trajectories = data / "logs" / "react_alfworld_3prompts.json"
    pairs = alfworld_pairs(trajectories)
    assert len({pair.task.id for pair in pairs}) == 36 and pairs[0].memory.task == "put some spraybottle on toilet."
    how = {"trajectories": trajectories, "logs": [SAMPLES / "desk.json"], "episodes": 1, "store": tmp_path}
    report = bench_faithfulness(model=tiny, **how)
    found = report.sets["trajectories"]
    assert 0 < found.steps <= 12 and found.chance == pytest.approx(1 / 6) and report.sets["logs"].steps
    assert found.methods["all-head mean"].top1_gain.interval == (0, 0)
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("ablations/*")}
    assert bench_faithfulness(model=tiny, **how) == report
    assert len(stamps) == 2 and all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())


def test_value_norms_are_those_of_each_heads_own_values(tiny, tiny_folder):
    ids = list(range(100, 130))
    values = load_eager(tiny_folder)(torch.tensor([ids])).past_key_values.layers[1].values[0].detach()
    np.testing.assert_allclose(value_norms(tiny, ids)[1], values.norm(dim=-1)[[0, 0, 1, 1]], rtol=1e-4)


def test_the_viewer_benchmark_reaches_every_answer(chromium):
    report = bench_viewer(episodes=30, size=60, rules=40, repeats=1)
    assert (report.small.drawn, report.large.drawn) == ((5, 5), (40, 60))
    assert report.small.inspected == report.large.inspected == 5
    assert (report.large.scaled, report.large.outside) == (3, 0)


@pytest.mark.parametrize("decoding", ["choice", "free"])
def test_the_rollouts_benchmark_plays_what_generate_plays(bench, tiny_folder, decoding):
    flags = ("--model", tiny_folder, "--heads", "1-0", "--episodes", 3, "--steps", 2, "--decoding", decoding, "--json")
    code, out, _ = bench("rollouts", *flags)
    report = json.loads(out)
    assert code == 0 and report["same_episodes"] and report["episodes"] == 3 and len(report["ways"]) == 4


def test_the_retrieval_benchmark_finds_what_it_asks_for():
    report = bench_retrieval(entries=500, queries=5)
    assert {name: read.found for name, read in report.policies.items()} == {"vector": 1, "bm25": 1, "hybrid": 1}
