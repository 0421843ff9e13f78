"""Models with random weights, for benchmarks: speed and memory follow from the shape alone."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from agmr.interp.errors import InputError
from agmr.interp.models.footprint import require_weights_fit
from agmr.interp.models.hardware import pick_device, pick_dtype
from agmr.interp.models.hooked import HookedModel
from agmr.interp.models.loading import as_hooked, loading
from agmr.interp.records import Head, ModelInfo

RANDOM = "random-"
_FIELDS = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
_SHAPES = {"small": ((4, 256, 1024, 4, 2), 0), "qwen2.5-7b": ((28, 3584, 18944, 28, 4), 152064)}  # with the vocabulary
_CONTEXT = 32768


def random_model(shape: str, tokenizer_of: str, device: str | None = None, dtype: str | None = None) -> HookedModel:
    if shape not in _SHAPES:
        raise InputError(f"unknown shape {shape!r}: choose among {', '.join(_SHAPES)}")
    where, (sizes, words) = pick_device(device), _SHAPES[shape]
    precision = pick_dtype(dtype, where)
    with loading(tokenizer_of):
        tokenizer = AutoTokenizer.from_pretrained(tokenizer_of)
    config = AutoConfig.for_model(
        "qwen2", **dict(zip(_FIELDS, sizes, strict=True)), vocab_size=max(words, len(tokenizer)),
        max_position_embeddings=_CONTEXT, eos_token_id=tokenizer.eos_token_id, pad_token_id=tokenizer.eos_token_id,
        architectures=["Qwen2ForCausalLM"],
    )  # fmt: skip
    require_weights_fit(RANDOM + shape, config, precision, where)
    torch.manual_seed(0)
    with where:
        hf = AutoModelForCausalLM.from_config(config, dtype=precision)
    hf.lm_head.weight.data[len(tokenizer) :] = 0  # so that it writes only tokens that can be read back
    return as_hooked(hf, tokenizer, RANDOM + shape, "seed-0")


def stand_in_heads(info: ModelInfo) -> tuple[Head, ...]:
    """A random model has no retrieval heads. These lie as deep in it as the default model's do in that."""
    depths = (17 / 32, 20 / 32, 20 / 32, 20 / 32, 24 / 32)
    return tuple(dict.fromkeys((int(depth * info.layers), n % info.heads) for n, depth in enumerate(depths)))
