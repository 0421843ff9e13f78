"""Tiny random models, each with the feature that makes its architecture's attention special."""

import json
from contextlib import contextmanager
from unittest.mock import patch

import torch
from helpers import SAMPLES, SMALL_MODEL
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

_SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
_GROUPED = {**_SIZES, "intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": 2048}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 10000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama": {**_GROUPED, "rope_parameters": _LLAMA3_ROPE},
    "qwen2": _GROUPED,
    "qwen3": {**_GROUPED, "head_dim": 16},
    "mistral": {**_GROUPED, "sliding_window": 150},
    "gemma2": {
        **_GROUPED,
        "head_dim": 8,
        "sliding_window": 150,
        "attn_logit_softcapping": 2.0,
        "query_pre_attn_scalar": 5,
    },
    "granitemoehybrid": {  # the default model's: every layer has attention, and four multipliers scale it
        **_GROUPED,
        "layer_types": ["attention"] * 3,
        "position_embedding_type": "rope",
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
        "shared_intermediate_size": 48,
        "mamba_n_heads": 4,
        "attention_multiplier": 0.2,
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.7,
        "logits_scaling": 1.5,
    },
    "gpt2": {**_SIZES, "n_positions": 2048, "scale_attn_by_inverse_layer_idx": True},
    # These two have no swappable attention, so they go through the bridge.
    "bloom": _SIZES,
    "gptj": {**_SIZES, "rotary_dim": 4},
}


def save_tiny(kind, folder, **changes):
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    # Large weights make attention far from uniform, so that a wrong formula cannot pass.
    config = AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), initializer_range=0.2, **ids, **CONFIGS[kind] | changes
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_case(name, folder):
    """A tiny model from a config among the sample cases."""
    (path,) = (SAMPLES / "cases").glob(f"*/{name}.config.json")
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.for_model(**json.loads(path.read_text()))).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMALL_MODEL).save_pretrained(folder)
    return folder, path.with_name("run.json")


def load_eager(name):
    return AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager", dtype=torch.float32).eval()


@contextmanager
def masked_softmax(positions):
    """Every eager attention ends in a softmax over [..., query, key]. Hide these keys there, and nowhere else."""
    softmax, hidden = torch.nn.functional.softmax, torch.tensor(list(positions), dtype=torch.long)
    with patch("torch.nn.functional.softmax", lambda x, *a, **k: softmax(x.index_fill(-1, hidden, -1e30), *a, **k)):
        yield
