"""That the benchmarks measure the right thing. No test looks at a time."""

import pytest
from helpers import ScriptedModel

import agmr
from agmr.app.statistics import f1_by_label, mean_interval


def test_capture_has_the_size_asked_for_and_agrees_with_run_with_cache(tiny):
    report = agmr.bench_capture(model=tiny, tokens=600, steps=5, heads="1-0,1-3")
    assert (report.tokens, report.steps, list(report.ways)) == (600, 5, ["agmr", "sdpa", "run_with_cache"])
    assert report.max_relative_error < 1e-4


def test_diagnosis_is_perfect_on_a_scripted_reader_and_falls_when_its_attention_is_flat(tmp_path):
    class Flat(ScriptedModel):
        def attend(self, ids, queries, heads):
            return (rows * 0 + 1 / len(ids) for rows in super().attend(ids, queries, heads))

    sharp, flat = (
        agmr.bench_diagnosis(model=model(), seeds=[1], heads="0-0", store=tmp_path / model.__name__)
        for model in (ScriptedModel, Flat)
    )
    assert (sharp.n, sharp.segment_accuracy, sharp.macro_f1) == (25, 1, 1)
    assert flat.macro_f1 < 0.8


def test_statistics():
    assert f1_by_label(["a", "a", "b"], ["a", "b", "b"]) == {"a": 2 / 3, "b": 2 / 3}
    assert mean_interval([0, 1] * 50) == pytest.approx((0.4, 0.6), abs=0.011)
