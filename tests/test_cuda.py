"""The CUDA path against eager attention on the CPU."""

import numpy as np
import pytest
import torch
from helpers import SAMPLES, eager_matrix
from test_batch import batched, play, short_runbook
from tiny_models import load_eager, save_tiny

import agmr

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("kind", ["llama", "qwen2", "gemma2"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.15)])
def test_c_equals_eager_attention(tmp_path, kind, dtype, tolerance):
    model = agmr.load_model(save_tiny(kind, tmp_path), device="cuda", dtype=dtype)
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=model, heads="0-1,1-0,2-3")
    assert model.hf.device.type == "cuda" and result.model.dtype == dtype
    expected = eager_matrix(load_eager(tmp_path), result.to_dict(tokens=True))
    np.testing.assert_allclose(result.matrix, expected, atol=tolerance * expected.max())


def test_a_batch_equals_one_episode_at_a_time(tiny_folder):
    model, tasks = agmr.load_model(tiny_folder, device="cuda", dtype="float32"), short_runbook().tasks("train", 4)
    alone = [play("choice", task, model, short_runbook()).episode for task in tasks]
    assert [analysis.episode for analysis in batched(model, "choice", tasks)[1]] == alone
