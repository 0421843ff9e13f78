"""Live hooks, biases on segments and their gradients, against transformers' eager attention."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny_models import CONFIGS, load_eager, save_tiny

import agmr
from agmr.interp.models.fused import FusedEngine
from agmr.interp.records import Reading

SPANS = (range(5, 30), range(30, 31), range(70, 140))
TRUNK = list(range(100, 290))
# Three branches, of which two fork again, and a reading that is a prefix of the others.
SEQUENCES = [TRUNK + tail for tail in ([7, 8, 9, 10], [7, 8, 11, 12, 13], list(range(20, 45)))] + [TRUNK[:160]]


@pytest.fixture(scope="module", params=CONFIGS)
def pair(request, tmp_path_factory):
    folder = save_tiny(request.param, tmp_path_factory.mktemp(request.param))
    model = agmr.load_model(folder, device="cpu")
    model.engine.chunk = 64  # so that short prompts cross chunks
    return model, load_eager(folder).double()


def readings(reach):
    return [
        Reading(
            ids, [(p, ids[p]) for p in (len(ids) - 3, len(ids) - 1)], SPANS, len(ids) - 4 if reach == "action" else 0
        )
        for ids in SEQUENCES
    ]


@contextmanager
def biased_softmax(reading, bias):
    """Every eager attention ends in a softmax over [..., query, key]. Add the bias there, in double precision."""
    added, softmax = torch.zeros(len(reading.ids), len(reading.ids), dtype=torch.double), torch.nn.functional.softmax
    for span, value in zip(reading.spans, bias, strict=True):
        added[reading.reach :, span.start : span.stop] = value
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.nn.functional, "softmax", lambda scores, dim, **_: softmax(scores.double() + added, dim))
        yield


def eager_picks(eager, reading, bias):
    with torch.no_grad(), biased_softmax(reading, bias):
        keep = torch.tensor([p - 1 for p, _ in reading.picks])
        logits = eager(torch.tensor([reading.ids]), logits_to_keep=keep).logits[0]
    return logits.log_softmax(-1)[[0, 1], [token for _, token in reading.picks]].numpy()


@pytest.mark.parametrize("reach", ["all", "action"])
def test_biased_readings_in_one_pass_equal_eager_ones(pair, reach):
    model, eager = pair
    seen = set()
    for bias in ([0, 0, 0], [0, 0, -np.inf], [0, 0, -1], [0, 0, -2], [2, -1, 0], [0, 0, 0]):
        expected = [eager_picks(eager, reading, bias) for reading in readings(reach)]
        np.testing.assert_allclose(model.score(readings(reach), bias), expected, atol=3e-4)
        seen.add(round(float(np.sum(expected)), 3))
    assert len(seen) == 5


@pytest.mark.parametrize("reach", ["all", "action"])
def test_influence_equals_finite_differences_on_eager_attention(pair, reach):
    model, eager = pair
    weights = np.array([[1, -0.5], [-1, 2], [0.3, 1], [1, 1]], np.float32)

    def total(bias):
        return sum(w @ eager_picks(eager, reading, bias) for w, reading in zip(weights, readings(reach), strict=True))

    expected = [(total(0.01 * step) - total(-0.01 * step)) / 0.02 for step in np.eye(3)]
    assert np.abs(expected).max() > 0.05
    model.forget()
    for _ in ("cold", "warm"):
        np.testing.assert_allclose(
            model.gradient(readings(reach), weights.reshape(1, 8))[0], expected, atol=2e-3, rtol=2e-3
        )
    apart = model.gradient(readings(reach), weights.ravel() * np.eye(4, dtype=np.float32).repeat(2, axis=1))
    np.testing.assert_allclose(apart.sum(axis=0), expected, atol=2e-3, rtol=2e-3)
    np.testing.assert_allclose(apart[3], model.gradient(readings(reach)[3:], weights[3:])[0], atol=1e-4)
    assert all(parameter.requires_grad and parameter.grad is None for parameter in model.hf.parameters())


def test_steered_rows_and_log_probabilities_equal_eager_ones(pair):
    model, eager = pair
    reading = readings("all")[0]
    for bias in ([2, 0, -np.inf], [0, 0, 1], [0, 0, 0]):
        with torch.no_grad(), biased_softmax(reading, bias):
            expected = eager(torch.tensor([reading.ids]), output_attentions=True, logits_to_keep=1).attentions[1][
                0, 2, 190
            ]
        with model.steered({j: value for span, value in zip(SPANS, bias, strict=True) for j in span}):
            (rows,) = model.attend(reading.ids, [[190]], [(1, 2)])
            found = model.log_probs(reading.ids, [p for p, _ in reading.picks])
        np.testing.assert_allclose(rows[0], expected, atol=1e-5)
        np.testing.assert_allclose(found, eager_picks(eager, reading, bias), atol=3e-4)


def test_shared_and_unchanged_tokens_are_read_once(tiny):
    def cost(call, *arguments):
        before = tiny.tokens_read
        call(readings("all"), *arguments)
        return tiny.tokens_read - before

    tiny.forget()
    nodes = len(TRUNK) + 3 + 2 + 24
    assert cost(tiny.score) == nodes
    assert cost(tiny.gradient, np.ones((1, 8), np.float32)) == 2 * (nodes - 5)
    assert cost(tiny.score, [0, 0, 1]) == nodes - 70


def test_a_hook_on_the_fast_path_changes_what_follows_as_on_the_bridge(tiny):
    def blind(pattern, hook):
        pattern = pattern.index_fill(-1, torch.arange(5, 30), 0)
        return pattern / pattern.sum(-1, keepdim=True)

    def measured():
        (rows,) = tiny.attend(TRUNK, [[150, 151]], [(1, 0), (2, 1)])
        reading = Reading(TRUNK, [(180, TRUNK[180])], SPANS)
        return (
            rows,
            tiny.log_probs(TRUNK, [180]),
            tiny.score([reading])[0],
            tiny.gradient([reading], np.ones((1, 1), "f")),
        )

    name, plain = "blocks.1.attn.hook_pattern", measured()
    with tiny.hooks([(name, blind)]):
        assert isinstance(tiny.engine, FusedEngine)
        fast = measured()
    with tiny.hooks([(lambda own: own == name, blind)]):
        assert not isinstance(tiny.engine, FusedEngine)
        bridged = measured()
    assert fast[0][0, 5:30].sum() == 0 and abs(fast[1] - plain[1]) > 0.01
    for found, expected in (*zip(fast, bridged, strict=True), *zip(measured(), plain, strict=True)):
        np.testing.assert_allclose(found, expected, atol=2e-4)


def test_readings_that_each_hide_a_segment_share_one_pass_and_equal_eager_ones(pair):
    model, eager = pair
    whole, masks = readings("action")[2], np.where(np.eye(3), -np.inf, 0)
    hiding = [replace(whole, hidden=span) for span in SPANS]
    model.forget()
    before, found = model.tokens_read, model.score([whole, *hiding])
    assert model.tokens_read - before == len(whole.ids) - 1 + 3 * 3
    expected = [eager_picks(eager, whole, bias) for bias in (np.zeros(3), *masks)]
    np.testing.assert_allclose(found, expected, atol=3e-4)
    assert np.abs(expected[3] - expected[0]).max() > 0.01
    np.testing.assert_allclose(
        model.score(hiding[2:], [2, 0, 0])[0], eager_picks(eager, whole, [2, 0, -np.inf]), atol=3e-4
    )
