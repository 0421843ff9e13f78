"""Masking through `score` reads only what follows the segment, a chunk at a time, on every kind of engine."""

from contextlib import ExitStack

import numpy as np
import pytest
from tiny_models import save_case, save_tiny

import agmr
from agmr.interp.context.external import marked
from agmr.interp.records import Reading

CHUNK = 50
SPANS = (range(20, 40), range(160, 180))
IDS = list(range(100, 320))
PICKS = [(219, 7), (210, 8), (219, 9)]


@pytest.fixture(params=["llama", "gptj", "lfm2", "qwen3_5_text", "external", "lane", "int8"])
def case(request, tmp_path):
    kind = request.param
    if kind in ("lfm2", "qwen3_5_text"):
        folder, _ = save_case(kind, tmp_path)
    else:
        folder = save_tiny("gptj" if kind == "gptj" else "llama", tmp_path)
    model = agmr.load_model(folder, device="cpu", dtype="int8" if kind == "int8" else None)
    model.engine.chunk = CHUNK
    with ExitStack() as stack:
        if kind == "lane":
            (model,) = stack.enter_context(model.lanes(1))
        yield model, marked(IDS, SPANS) if kind == "external" else IDS


def test_a_mask_reuses_the_prefix_and_reads_in_chunks(case):
    model, ids = case
    readings, sizes = [Reading(ids, PICKS, SPANS)], []
    with model.engine.hf.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: sizes.append(given[0].numel())
    ):
        (whole,) = model.score(readings)
        before = model.tokens_read
        (masked,) = model.score(readings, [0, -np.inf])
    assert 0 < model.tokens_read - before <= len(ids) - SPANS[1].start // CHUNK * CHUNK
    assert max(sizes) <= CHUNK
    assert np.abs(masked - whole).max() > 1e-5


def test_earlier_biases_leave_no_trace_in_a_hybrids_cache(tmp_path):
    model = agmr.load_model(save_case("lfm2", tmp_path)[0], device="cpu")
    model.engine.chunk = CHUNK
    calls = [([Reading(IDS, PICKS, SPANS, reach)], bias) for bias in ([3, 0], [3, -np.inf]) for reach in (0, 205, 100)]
    warm = [model.score(*call)[0] for call in calls]
    for call, found in zip(calls, warm, strict=True):
        model.forget()
        np.testing.assert_allclose(found, model.score(*call)[0], atol=1e-5)
    assert len({found.tobytes() for found in warm}) == len(calls)
