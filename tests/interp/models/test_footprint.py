import pytest
from transformers import AutoConfig

import agmr
from agmr.interp.errors import NoRoomError
from agmr.interp.models import footprint


def test_a_model_that_cannot_fit_is_refused_before_any_weight_is_read(cli, tmp_path):
    sizes = {"hidden_size": 2**16, "intermediate_size": 2**18, "num_hidden_layers": 20, "num_attention_heads": 64}
    AutoConfig.for_model("llama", **sizes).save_pretrained(tmp_path / "huge")
    code, _, err = cli("heads", "--model", tmp_path / "huge", "--device", "cpu")
    assert code == 2 and "needs about 5514.3 GB" in err and "--dtype bfloat16" in err


def test_a_prompts_estimate_is_what_its_cache_takes(tiny, monkeypatch):
    ids = list(range(100, 1100))
    tiny.engine.clear()
    tiny.log_probs(ids, [len(ids) - 1])
    taken = sum(layer.keys.nbytes + layer.values.nbytes for layer in tiny.engine._cache.layers)
    monkeypatch.setattr(footprint, "_WORTH_A_LOOK", 0)

    def read(free):
        monkeypatch.setattr(footprint, "free_bytes", lambda device: free)
        tiny.engine.clear()
        return tiny.log_probs(ids, [len(ids) - 1])

    assert read(taken) < 0
    with pytest.raises(NoRoomError, match=r"reading 999 more tokens.*--window"):
        read(taken - 1)
    monkeypatch.setenv(footprint.OVERRIDE, "1")
    assert read(0) < 0 and issubclass(NoRoomError, agmr.AgmrError)


@pytest.mark.parametrize(("limit", "room"), [("1000", 700), ("max", None)])
def test_a_containers_limit_counts(tmp_path, limit, room):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    (tmp_path / "memory.stat").write_text("anon 300\nfile 600\n")
    assert footprint._container_room(tmp_path) == (room or footprint.psutil.virtual_memory().total)
