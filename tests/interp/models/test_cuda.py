"""The CUDA path against eager attention on the CPU."""

import numpy as np
import pytest
import torch
from helpers import SAMPLES, eager_matrix
from test_batch import batched, play, short_runbook
from tiny_models import CONFIGS, load_eager, save_tiny
from transformers import AutoModelForCausalLM, AutoTokenizer

import agmr
from agmr.interp.errors import NoRoomError
from agmr.interp.models.loading import as_hooked
from benchmarks.reference import value_norms

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
HEADS = "0-1,1-0,2-3"


def measured(model):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=model, heads=HEADS)
    return result


def assert_equals_eager(model, folder, tolerance):
    result = measured(model)
    expected = eager_matrix(load_eager(folder), result.to_dict(tokens=True))
    np.testing.assert_allclose(result.matrix, expected, atol=tolerance * expected.max())


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05), ("float16", 0.01)])
def test_c_equals_eager_attention(tmp_path, kind, dtype, tolerance):
    model = agmr.load_model(save_tiny(kind, tmp_path), device="cuda", dtype=dtype)
    assert model.hf.device.type == "cuda" and model.info.dtype == dtype
    for chunk in (model.engine.chunk, 50):
        model.engine.chunk = chunk
        model.engine.clear()
        assert_equals_eager(model, tmp_path, tolerance)


def test_a_gpu_and_bfloat16_are_the_defaults(tmp_path):
    model = agmr.load_model(save_tiny("qwen2", tmp_path))
    assert (model.hf.device.type, measured(model).model.dtype) == ("cuda", "bfloat16")


def test_a_model_that_a_device_map_splits(tmp_path):
    upper = ("model.layers.1", "model.layers.2", "model.norm", "lm_head")  # as `device_map="auto"` splits it
    places = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.layers.0"), 0)
    places |= dict.fromkeys(upper, 1 if torch.cuda.device_count() > 1 else "cpu")
    hf = AutoModelForCausalLM.from_pretrained(save_tiny("llama", tmp_path), device_map=places)
    model = as_hooked(hf, AutoTokenizer.from_pretrained(tmp_path), str(tmp_path), "split")
    assert_equals_eager(model, tmp_path, 1e-4)
    tasks = short_runbook().tasks("train", 2)
    alone = [play("free", task, model, short_runbook()).episode for task in tasks]
    assert [analysis.episode for analysis in batched(model, "free", tasks)[1]] == alone


def test_ablations_head_scores_and_samples_equal_the_cpus(tmp_path):
    def results(device):
        model = agmr.load_model(tmp_path / "model", device=device, dtype="float32")
        drops = agmr.ablate(measured(model), model=model).ablation.drops
        with model.without_heads([(0, 1)]):
            silenced = measured(model).matrix
        with model.hooks([("blocks.0.hook_out", lambda state, hook: state * 0.5)]):
            hooked = measured(model).matrix
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AGMR_CACHE", str(tmp_path / device))
            scores = agmr.find_heads(model).scores
        ids = list(range(100, 130))
        return drops, silenced, hooked, scores, value_norms(model, ids), model.generate(ids, max_tokens=5, sample=1)

    save_tiny("llama", tmp_path / "model")
    for found, expected in zip(results("cuda"), results("cpu"), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["llama", "mistral", "gemma2"])
@pytest.mark.parametrize("decoding", ["choice", "free"])
def test_a_batch_plays_what_the_cpu_plays_alone(tmp_path, kind, decoding):
    gpu, cpu = (agmr.load_model(save_tiny(kind, tmp_path), device=name, dtype="float32") for name in ("cuda", "cpu"))
    tasks = short_runbook().tasks("train", 4)
    for task, found in zip(tasks, batched(gpu, decoding, tasks)[1], strict=True):
        alone = play(decoding, task, cpu, short_runbook())
        assert found.episode == alone.episode
        np.testing.assert_allclose(found.utilization.attention, alone.utilization.attention, rtol=1e-3, atol=1e-6)


def test_a_model_too_large_for_the_gpu_is_refused(tmp_path):
    config = load_eager(save_tiny("llama", tmp_path)).config
    config.intermediate_size = 1 << 34
    config.save_pretrained(tmp_path)
    with pytest.raises(NoRoomError, match=r"the cuda has .* GB free"):
        agmr.load_model(tmp_path)
