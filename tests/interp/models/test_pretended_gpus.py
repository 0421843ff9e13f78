"""One GPU, two, and MPS, pretended on the CPU. test_cuda.py has the real thing."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from pretended import placed, pretending
from test_batch import batched, short_runbook
from tiny_models import load_eager, save_tiny

from agmr.interp.context.external import marked
from agmr.interp.errors import NoRoomError
from agmr.interp.models import footprint
from agmr.interp.models.loading import as_hooked
from agmr.interp.records import Reading

IDS, SPANS = list(range(100, 300)), (range(20, 40), range(160, 180))
READINGS = [Reading(IDS, [(199, 7), (190, 8)], SPANS), Reading([*IDS[:185], 5, 6], [(186, 6)], SPANS)]
MACHINES = {"one GPU": ["cuda:0"], "two GPUs": ["cuda:0", "cuda:1"], "MPS": ["mps"]}


@pytest.fixture(autouse=True)
def _room(monkeypatch):
    monkeypatch.setattr(footprint, "free_bytes", lambda device: 1 << 40)


@contextmanager
def loaded(folder, tokenizer, devices=()):
    hf = load_eager(folder)
    with pretending() if devices else nullcontext():
        yield as_hooked(placed(hf, devices) if devices else hf, tokenizer, str(folder), "1")


def work(model):
    """One of each kind of pass."""
    model.engine.chunk = 80
    yield from model.attend(IDS, [[150, 151], [199]], [(0, 1), (2, 3)])
    yield model.log_probs(IDS, [190, 199], {30: -np.inf})
    yield model.log_probs(marked(IDS, SPANS), [199])
    yield model.generate(IDS, max_tokens=3, sample=1)
    yield model.choose(IDS, [[5, 2], [6, 2]], sample=1)
    yield from model.score(READINGS, [1, -np.inf])
    yield model.gradient(READINGS, np.ones((1, 3), "f"))
    with model.without_heads([(0, 1), (1, 1)]):
        yield model.log_probs(IDS, [199])
    with model.hooks([("blocks.1.attn.hook_pattern", lambda pattern, hook: pattern.flip(1))]):
        yield from model.attend(IDS, [[150]], [(1, 0), (2, 3)])
        yield model.gradient(READINGS[:1], np.ones((1, 2), "f"))
    for analysis in batched(model, "choice", short_runbook().tasks("train", 2))[1]:
        yield analysis.utilization.attention


@pytest.fixture(scope="module", params=["qwen2", "gemma2"])  # the second has windows, soft caps and tied embeddings
def on_the_cpu(request, tiny, tmp_path_factory):
    folder = save_tiny(request.param, tmp_path_factory.mktemp("model"))
    with loaded(folder, tiny.tokenizer.hf) as model:
        return folder, list(work(model))


@pytest.mark.parametrize("machine", MACHINES)
def test_every_kind_of_pass_gives_what_the_cpu_gives(on_the_cpu, tiny, machine):
    folder, expected = on_the_cpu
    with loaded(folder, tiny.tokenizer.hf, MACHINES[machine]) as model:
        assert len({weight.device for weight in model.hf.parameters() if not weight.is_cpu}) == len(MACHINES[machine])
        found = list(work(model))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "fault",
    [
        lambda: torch.ones(2, device="cuda:0") + torch.ones(2),
        lambda: torch.ones(2, device="cuda:1")[torch.tensor([0], device="cuda:0")],
        lambda: (torch.ones(2).to("cuda")[:1] * 2).numpy(),
        lambda: torch.ones(2, device="mps").double(),
    ],
)
def test_the_pretence_fails_where_a_gpu_would(fault):
    with pretending(), pytest.raises((RuntimeError, TypeError), match=r"same device|to numpy|no float64"):
        fault()


@pytest.mark.parametrize("kind", ["qwen2", "gemma2"])
def test_a_gradient_keeps_what_was_estimated(tiny, tmp_path, monkeypatch, kind):
    """With the heads of Qwen2.5-7B. What is counted is what autograd keeps for one chunk, less the weights."""
    shape = {"num_attention_heads": 28, "num_key_value_heads": 4, "head_dim": 8, "hidden_size": 56}
    folder, estimates, kept, peak = save_tiny(kind, tmp_path, **shape), [], {}, [0]
    reading = Reading(list(range(100, 1124)), [(1023, 7)], [range(767, 800)])

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        peak[0] = max(peak[0], sum(size for at, size in kept.items() if at not in weights))
        return tensor

    with loaded(folder, tiny.tokenizer.hf, ["cuda"]) as model:
        weights = {weight.untyped_storage().data_ptr() for weight in model.hf.parameters()}
        with monkeypatch.context() as spying, torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            spying.setattr(footprint, "_require", lambda need, *_: estimates.append(need))
            model.gradient([reading], np.ones((1, 1), "f"))
        assert 0.5 < peak[0] / sum(estimates) <= 1
        scores = 3 * 28 * 256 * 1023 * 4  # bytes: every layer's and head's, for a chunk
        assert kind == "gemma2" or peak[0] < scores / 2
        monkeypatch.setattr(footprint, "_WORTH_A_LOOK", 0)
        monkeypatch.setattr(footprint, "free_bytes", lambda device: peak[0] // 2)
        with pytest.raises(NoRoomError, match="influence on 1,023 tokens"):
            model.gradient([reading], np.ones((1, 1), "f"))
