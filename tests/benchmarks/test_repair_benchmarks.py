"""That the benchmarks of `explain` and of the search measure what they say."""

import pytest
from helpers import SAMPLES, VotingModel, WordEmbedder, write_topics

import agmr
from agmr.app.runtime.guided import table_cases
from agmr.interp.envs.dataset import Dataset
from agmr.interp.evidence.rates import Rate
from benchmarks.explain import bench_explain
from benchmarks.explain_cost import bench_explain_cost
from benchmarks.repair import bench_repair, calibrated


def test_the_search_benchmark_scores_held_out_rows_halves_and_resumes(tiny, data, tmp_path):
    how = {"data": data / "labelled", "seeds": [0], "kinds": ["rulebook"], "budget": 6000, "store": tmp_path}
    how |= {"methods": ["traj", "guided", "guided-half"], "settings": agmr.Settings(embedder=WordEmbedder())}
    report = bench_repair(model=tiny, **how)
    unedited, guided, half = report.rows
    assert 0.4 * unedited.tokens < half.tokens <= unedited.tokens / 2
    assert report.lead["traj"].mean == pytest.approx(guided.accuracy - unedited.accuracy)
    assert all((row.accuracy * 72 / 100) == pytest.approx(round(row.accuracy * 72 / 100)) for row in report.rows)
    read = tiny.tokens_read
    assert bench_repair(model=tiny, **how) == report and tiny.tokens_read == read


def test_calibration_undoes_a_bias_among_the_answers_and_nothing_else(tmp_path):
    def right(*extra):
        env = Dataset(**write_topics(tmp_path, *extra))
        return calibrated(
            VotingModel(), *(table_cases(env, tmp_path / "data.csv", split) for split in ("train", "test"))
        )

    assert right("- loud date -> fruit") == 12
    assert right("- owl -> tool", "- the owl -> tool") == 11


def test_explain_is_set_against_removing_every_segment(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("agmr.interp.evidence.deciding.DECIDES", 0)  # little matters to a random model
    report = bench_explain(log=SAMPLES / "desk.json", tokens=999, model=tiny, store=tmp_path)
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0")
    drops = agmr.ablate(result, model=tiny, method="remove").ablation.drops
    truth = {step: result.segments[column.argmax()].id for step, column in enumerate(drops.T) if column.max() >= 0}
    right = sum(agmr.explain(result, step, model=tiny).decides == id_ for step, id_ in truth.items())
    assert report.declared == Rate(right, len(truth)) and report.cost > 0
    read = tiny.tokens_read
    assert bench_explain(log=SAMPLES / "desk.json", tokens=999, model=tiny, store=tmp_path) == report
    assert tiny.tokens_read == read


def test_the_cost_benchmark_gets_the_same_removals_both_ways(tiny):
    report = bench_explain_cost(model=tiny, tokens=400, segments=12)
    assert report.speedup > 0 and report.max_error < 1e-3
