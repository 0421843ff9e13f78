"""Estimate memory before it is needed, so that a job that cannot fit is refused and not killed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import AutoModelForCausalLM

from agmr.interp.errors import NoRoomError
from agmr.interp.models.layout import attention_layers, sharing_layers

OVERRIDE = "AGMR_IGNORE_MEMORY"
_WORTH_A_LOOK = 64 << 20  # bytes


def free_bytes(device: torch.device) -> int:
    """`cuda` with no index stands for all GPUs."""
    if device.type == "cuda":
        indexes = range(torch.cuda.device_count()) if device.index is None else [device.index]
        cached = (torch.cuda.memory_reserved(n) - torch.cuda.memory_allocated(n) for n in indexes)
        return sum(torch.cuda.mem_get_info(n)[0] for n in indexes) + sum(cached)
    return min(psutil.virtual_memory().available, _container_room(Path("/sys/fs/cgroup")))


def require_weights_fit(name: str, config: Any, dtype: torch.dtype, device: torch.device) -> None:
    if getattr(config, "quantization_config", None):
        return  # its size does not follow from its shape
    with torch.device("meta"):
        weights = sum(parameter.numel() for parameter in AutoModelForCausalLM.from_config(config).parameters())
    advice = "Use a smaller model (--model)" + (
        ", or --dtype bfloat16 for half of that." if dtype.itemsize > 2 else "."
    )
    _require(weights * dtype.itemsize, device, f"{name} in {str(dtype).removeprefix('torch.')}", advice)


def require_cache_fits(hf: Any, tokens: int, layers: int) -> None:
    """Keys and values are all that grows with a prompt."""
    if tokens <= 1:  # decoding
        return
    config = hf.config.get_text_config()
    stored = min(layers, config.num_hidden_layers - sharing_layers(config))
    widths = (_kv_width(config.per_layer_config[n]) for n in attention_layers(config) if n < stored)
    need = 2 * sum(widths) * tokens * hf.dtype.itemsize
    advice = "Use a smaller --batch or model, or cut a log with --window."
    _require(need, _home(hf), f"reading {tokens:,} more tokens", advice)


def require_pass_fits(hf: Any, tokens: int, patterns: bool) -> None:
    """A pass that is not cut into chunks holds one layer's activations, and its `patterns` three times in float32."""
    config = hf.config.get_text_config()
    need = tokens * (_activations(config) * hf.dtype.itemsize + 12 * config.num_attention_heads * tokens * patterns)
    advice = (
        "Your hooks see the whole prompt at once. Hook only `hook_z`, which needs no pattern, or use a shorter one."
    )
    _require(need, hf.device, f"one pass over {tokens:,} tokens", advice)


def require_gradient_fits(hf: Any, queries: int, keys: int, totals: int, patterns: bool) -> None:
    """A backward pass keeps, in every layer, what its `queries` computed and their view of the `keys`.

    It also has float32 gradients for the keys and values of `totals` tokens.
    """
    config, size = hf.config.get_text_config(), hf.dtype.itemsize
    need = config.num_hidden_layers * queries * _activations(config) * size
    for layer in (config.per_layer_config[n] for n in attention_layers(config)):
        heads = layer.num_attention_heads
        mask = 0 if hf.device.type == "cpu" else heads // _kv_heads(layer) * size  # repeated for heads that share keys
        scores = 12 * heads if patterns or hf.device.type == "mps" else mask  # MPS has no fused backward pass
        need += queries * keys * scores + 2 * _kv_width(layer) * (2 * keys * size + 4 * totals)
    _require(need, _home(hf), f"influence on {keys:,} tokens", "Use a smaller model, or cut a log with --window.")


def _activations(config: Any) -> int:
    """About how many numbers a layer computes for a token."""
    width = getattr(config, "intermediate_size", None)
    return int(4 * (width if isinstance(width, int) else 4 * config.hidden_size) + 14 * config.hidden_size)


def _home(hf: Any) -> torch.device:
    """The model's device, or all of its kind if it is spread over several."""
    spread = len(set(getattr(hf, "hf_device_map", {}).values())) > 1
    return torch.device(hf.device.type if spread else hf.device)


def _kv_width(layer: Any) -> int:
    return int(_kv_heads(layer) * (getattr(layer, "head_dim", None) or layer.hidden_size // layer.num_attention_heads))


def _kv_heads(layer: Any) -> int:
    return int(getattr(layer, "num_key_value_heads", None) or layer.num_attention_heads)


def _require(need: int, device: torch.device, what: str, advice: str) -> None:
    if need > _WORTH_A_LOOK and not os.environ.get(OVERRIDE) and need > (free := free_bytes(device)):
        raise NoRoomError(
            f"{what} needs about {need / 1e9:.1f} GB, and the {device.type} has {free / 1e9:.1f} GB free. {advice} "
            f"To try all the same, set {OVERRIDE}=1."
        )


def _container_room(cgroup: Path) -> int:
    """A container's limit does not show in the machine's figures. Cached files count as free."""
    with suppress(OSError, ValueError, KeyError):
        used = dict(map(str.split, (cgroup / "memory.stat").read_text().splitlines()))["anon"]
        return int((cgroup / "memory.max").read_text()) - int(used)
    return psutil.virtual_memory().total
