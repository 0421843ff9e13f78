"""The audit's benchmarks at a small size."""

import json

import pytest
from helpers import ScriptedModel, WordEmbedder

import agmr
from agmr.interp.audit.suspects import StepFeatures
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.evidence.rates import Rate
from agmr.interp.repair.rules import RuleReflector
from benchmarks.audit_scaling import bench_audit_scaling
from benchmarks.complibench import domains
from benchmarks.drafts import bench_drafts
from benchmarks.failing_step import bench_failing_step
from benchmarks.judge import bench_judge
from benchmarks.proxy import bench_proxy
from benchmarks.suspects import bench_suspects


def test_agentrx_labels_are_joined_to_their_steps(data, bench, monkeypatch):
    monkeypatch.setenv("AGMR_TEST_DATA", str(data))
    report = json.loads(bench("failing-step", "--json")[1])
    assert (report["runs"], report["by_the_agent"], report["right"]["first tool error"]["hits"]) == (29, 20, 2)
    assert bench_failing_step(runs="airline", count=20).right["reflector"].hits > 15
    monkeypatch.setattr(RuleReflector, "reflect", lambda *_: agmr.Reflection(0))
    assert bench_failing_step(runs="airline", count=20).right["reflector"].hits == 0


def test_ten_times_the_logs_have_ten_times_the_breaches(data, monkeypatch):
    monkeypatch.setenv("AGMR_TEST_DATA", str(data))
    report = bench_audit_scaling(logs=10)
    assert report.breaches[100] == 10 * report.breaches[10] > 0


def test_the_proxy_benchmark_resumes(data, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.proxy.pick_heads", lambda *_: ((1, 0),))
    how = {"agent": tiny, "proxies": [tiny], "data": data / "labelled", "decisions": 4, "store": tmp_path}
    report, read = bench_proxy(**how), tiny.tokens_read
    assert (report.decisions, report.rules, len(report.top3)) == (4, 24, 5)
    assert all(report.top1[way].mean <= report.top3[way].mean for way in report.top3)
    assert bench_proxy(**how).top3["text"].mean == pytest.approx(report.top3["text"].mean)
    assert tiny.tokens_read == read


def test_the_judges_and_the_drafters_benchmarks_score_a_model_that_finds_nothing_as_such(data, scripted, monkeypatch):
    monkeypatch.setenv("AGMR_TEST_DATA", str(data))
    scripted.answer = lambda _: '{"broken": [], "rules": {}, "checks": [], "wrong": {"0": "No."}}'
    endpoint = Endpoint(scripted.url, "m")
    airline = bench_judge(endpoint, 2)["airlines"]
    assert (airline.found.hits, airline.false.hits) == (0, 0) and airline.found.samples and airline.false.samples
    assert "mistakes" not in str(scripted.requests) and "guideline_text" not in str(scripted.requests)
    assert bench_drafts("test", endpoint, None).directives == Rate(0, 298)
    assert bench_drafts("test", None, endpoint).right == Rate(0, 1)


def test_the_probe_is_scored_on_a_domain_that_it_was_not_fitted_to(data, tmp_path, monkeypatch):
    """The one telling feature has opposite signs in the two domains, so only a leak of labels would beat chance."""
    marks = {
        talk.log.messages: [mark == (name == "airlines") for mark in talk.marks]
        for name, talks in domains(5).items()
        for talk in talks
    }

    def features(model, log, heads, store):
        return [StepFeatures("s1", (0, 0, float(mark))) for mark in marks[log.messages]]

    monkeypatch.setattr("benchmarks.suspects.log_features", features)
    monkeypatch.setattr("benchmarks.suspects.pick_heads", lambda *_: ((0, 0),))
    monkeypatch.setattr("benchmarks.suspects._RESAMPLES", 20)
    (model := ScriptedModel()).log_probs = lambda ids, positions: [-1.0]
    report = bench_suspects(count=5, model=model, embedder=WordEmbedder(), store=tmp_path)
    assert [own.auroc["probe"].mean for own in report.domains.values()] == [0, 0]
    assert report.domains["healthcare"].auroc["asked about all rules"].mean == 0.5
    assert all(own.auroc["text"].mean > 0.5 for own in report.domains.values())
