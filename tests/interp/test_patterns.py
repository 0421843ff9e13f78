"""C's scales, and the patterns that are read from it."""

import numpy as np
import pytest
from helpers import SAMPLES, ScriptedModel

import agmr
from agmr.interp.errors import InputError
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.patterns import classify
from agmr.interp.records import Analysis, Episode, Reflection, Task, Utilization


def analysis_of(attention, reward=0.0, arrival=(0, 0, 0)):
    attention = np.array(attention, np.float32)
    attention = attention if attention.ndim == 3 else attention[None]
    heads, _, steps = attention.shape
    blank = np.zeros((heads, 4, steps))
    u = Utilization(
        tuple((0, n) for n in range(heads)), "action", attention, blank, blank,
        np.arange(1, steps + 1) * 10, np.array(arrival), np.array([0, 0, 1, 2]), ("a", "b", "c", "d"), 4,
    )  # fmt: skip
    episode = Episode(Task("t", ""), agmr.from_steps("m", "", [("x", "")] * 3), (), (), (), reward)
    return Analysis("id", episode, ScriptedModel.info, u)


def test_the_formula_and_its_scales():
    u = analysis_of(
        [[[0.2, 0.1], [0.1, 0.1], [0, 0.2]], [[0.4, 0.1], [0.1, 0.1], [0, 0]]], arrival=(0, 0, 1)
    ).utilization
    np.testing.assert_allclose(utilization_matrix(u), [[3, 2], [1, 2], [np.nan, 2]], rtol=1e-6)
    np.testing.assert_allclose(utilization_matrix(u, "per-token")[:, 1], [1, 2, 2], rtol=1e-6)
    np.testing.assert_allclose(utilization_matrix(u, "share")[:2, 0], [0.75, 0.25], rtol=1e-6)
    np.testing.assert_allclose(utilization_matrix(u, heads=[(0, 1)])[0], [4, 2], rtol=1e-6)
    with pytest.raises(InputError, match="5-5 was not measured"):
        utilization_matrix(u, heads=[(5, 5)])
    with pytest.raises(InputError, match="unknown scale"):
        utilization_matrix(u, "log")


def test_the_split_covers_all_attention_and_shows_the_sink_apart(model):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=model, heads="20-3,12-1")
    u = result.utilization
    np.testing.assert_allclose(u.split.sum(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(u.split[:, 2], u.attention.sum(axis=1), atol=1e-6)
    np.testing.assert_allclose(u.token_attention[:, u.token_segment == 1].sum(axis=1), u.attention[:, 1], atol=1e-6)
    assert u.split[:, 0].mean() > 0.2
    assert "".join(np.array(u.tokens)[u.token_segment == 1]) == "- Renew a book at most twice."


@pytest.mark.parametrize(
    ("column", "reflection", "pattern", "segments"),
    [
        ([0.1, 0.8, 0.1], Reflection(0, ("s1",), ("s0",)), "attended-but-wrong", ("s1",)),
        ([0.05, 0.1, 0.8], Reflection(0, ("s1",), ("s0",)), "missed", ("s1",)),
        ([0.6, 0.35, 0.05], Reflection(0, ("s1",), ("s0",)), "distracted", ("s0", "s1")),
        ([0.1, 0.8, 0.1], Reflection(0, wanted="go"), "absent", ()),
        ([0.5, 0, 0.5], Reflection(0, ("s1",)), "unreachable", ("s1",)),
        ([0.1, 0.8, 0.1], Reflection(0), "inconclusive", ()),
        ([0.1, 0.8, 0.1], Reflection(), "inconclusive", ()),
    ],
)
def test_a_failures_pattern_follows_from_c(column, reflection, pattern, segments):
    finding = classify(analysis_of(np.array(column)[:, None]), reflection)
    assert (finding.pattern, finding.segments) == (pattern, segments)


def test_a_segment_that_had_not_arrived_is_absent_and_not_missed():
    finding = classify(analysis_of([[0.5, 0.1], [0.5, 0.1], [0, 0.8]], arrival=(0, 0, 1)), Reflection(0, ("s2",)))
    assert finding.pattern == "absent"


def test_redundant_needs_a_low_mean_and_a_low_maximum():
    attention = np.full((3, 20), 0.001)
    attention[0], attention[1, 7] = 0.9, 0.9  # s1 matters once; s2 never
    candidates = Reflection(irrelevant=("s0", "s1", "s2"))
    assert classify(analysis_of(attention, 1.0), candidates).segments == ("s2",)
    assert classify(analysis_of(attention, 1.0), Reflection(irrelevant=("s1",))) is None
    assert classify(analysis_of(attention, None), candidates) is None
