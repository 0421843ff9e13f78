"""8-bit weights on a CPU."""

import numpy as np
import pytest
import torch
from helpers import SAMPLES, SMALL_MODEL
from tiny_models import save_tiny

import agmr
from agmr.interp.errors import InputError
from benchmarks.long_logs import bench_int8


def test_int8_is_close_to_float32_under_a_key_of_its_own(model):
    quantized = agmr.load_model(SMALL_MODEL, device="cpu", dtype="int8")
    assert quantized.hf.model.layers[0].mlp.up_proj.weight.qdata.dtype == torch.int8
    exact, quick = (agmr.analyze(SAMPLES / "desk.json", model=m, heads="18-3,20-1")[0] for m in (model, quantized))
    assert quick.model.dtype == "int8" and quick.id != exact.id
    assert 0 < np.abs(quick.scaled("share") - exact.scaled("share")).max() < 0.15


def test_a_stored_int8_result_is_checked_in_int8(cli, tiny_folder):
    assert cli("analyze", SAMPLES / "desk.json", "--model", tiny_folder, "--heads", "1-0", "--dtype", "int8")[0] == 0
    (summary,) = agmr.open_store().episodes()
    stored = agmr.open_store().get(summary.id)
    found = agmr.ablate(stored, segments=["s0"]).ablation.log_probs
    by_dtype = {d: agmr.ablate(stored, model=agmr.load_model(tiny_folder, dtype=d)) for d in ("int8", "float32")}
    assert np.allclose(found, by_dtype["int8"].ablation.log_probs)
    assert not np.allclose(found, by_dtype["float32"].ablation.log_probs)
    assert bench_int8(SAMPLES / "desk.json", model=tiny_folder, heads="1-0").logs[0].moved > 0


def test_int8_is_refused_where_it_would_do_nothing(tiny_folder, tmp_path):
    with pytest.raises(InputError, match="int8 is for a CPU"):
        agmr.load_model(tiny_folder, device="meta", dtype="int8")
    with pytest.raises(InputError, match="no linear layers"):
        agmr.load_model(save_tiny("gpt2", tmp_path), device="cpu", dtype="int8")
