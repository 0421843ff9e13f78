"""What can be told of a model without its weights: its tokenizer, its shape, and the memory that it will take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from agmr.interp.models.chat import ChatTokenizer
from agmr.interp.models.footprint import _kv_width, free_bytes
from agmr.interp.models.hardware import pick_device, pick_dtype
from agmr.interp.models.int8 import INT8
from agmr.interp.models.layout import attention_layers
from agmr.interp.models.loading import describe, loading, require_decoder
from agmr.interp.records import ModelInfo


@dataclass(frozen=True)
class Outline:
    """Sizes are in bytes. `weights` is None for a quantized checkpoint, whose size does not follow from its shape."""

    info: ModelInfo
    tokenizer: ChatTokenizer
    device: str
    weights: int | None
    per_token: int
    free: int


def outline(
    name: str, device: str | None, dtype: str | None, revision: str | None, template_args: Mapping[str, Any]
) -> Outline:
    where = pick_device(device)
    precision = pick_dtype("float32" if dtype == INT8 else dtype, where)  # int8 is made from float32, once loaded
    with loading(name):
        require_decoder(name, config := AutoConfig.from_pretrained(name, revision=revision))
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        with torch.device("meta"):
            hf = AutoModelForCausalLM.from_config(config, dtype=precision)
    text, quantized = config.get_text_config(), getattr(config, "quantization_config", None)
    return Outline(
        info=describe(hf, tokenizer, name, "", template_args),
        tokenizer=ChatTokenizer(tokenizer, template_args),
        device=where.type,
        weights=None if quantized else sum(parameter.nbytes for parameter in hf.parameters()),
        per_token=2 * sum(_kv_width(text.per_layer_config[n]) for n in attention_layers(text)) * precision.itemsize,
        free=free_bytes(where),
    )
