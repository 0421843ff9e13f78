"""What a model's config says about its layers and positions."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_NO_ATTENTION = {"conv", "linear_attention", "mamba", "moe", "mlp"}
# Recurrent models whose code in transformers goes on exactly from a stored state. Jamba's and Bamba's does not.
_RESUMING = ("lfm2", "qwen3_5", "granitemoehybrid", "falcon_h1")


def attention_layers(config: Any) -> tuple[int, ...]:
    """A hybrid model's other layers are recurrent or convolutional, and have no attention pattern."""
    return tuple(n for n, kind in enumerate(_layer_kinds(config)) if kind not in _NO_ATTENTION)


def is_recurrent(config: Any) -> bool:
    """Whether some layer carries a state from token to token, which cannot be rewound as keys and values can."""
    return any(kind in _NO_ATTENTION or kind.startswith("hybrid") for kind in _layer_kinds(config))


def sliding_windows(config: Any) -> list[int | None] | None:
    """Each layer's window, or None where several sequences cannot share a forward pass."""
    kinds = _layer_kinds(config)
    by_length = any(name in str(getattr(config, "rope_parameters", "")) for name in ("dynamic", "longrope"))
    if by_length or sharing_layers(config) or set(kinds) - {"sliding_attention", "full_attention", "attention"}:
        return None
    return [getattr(config, "sliding_window", None) if kind == "sliding_attention" else None for kind in kinds]


def _layer_kinds(config: Any) -> list[str]:
    usual = "sliding_attention" if getattr(config, "sliding_window", None) else "attention"
    return list(getattr(config, "layer_types", None) or [usual] * config.num_hidden_layers)


def resumes(config: Any) -> bool:
    """Whether a prompt may be read in chunks, and its start reused."""
    return not is_recurrent(config) or config.model_type.startswith(_RESUMING)


def sharing_layers(config: Any) -> int:
    """How many of the top layers use a lower layer's keys and values, as Gemma 4's do."""
    return int(getattr(config, "num_kv_shared_layers", None) or 0)


def short_context(config: Any) -> int:
    """LongRoPE encodes every position differently once a sequence is longer than this. 0 for any other model."""
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = [one for one in (rope, *rope.values()) if isinstance(one, dict) and one.get("rope_type") == "longrope"]
    return int(kinds[0]["original_max_position_embeddings"]) if kinds else 0


@contextmanager
def long_rope(hf: Any, position: int) -> Iterator[None]:
    """LongRoPE goes by the last position in a call. Add a late one to each chunk, and drop its embedding."""

    def add(module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        ids = keywords["position_ids"] if "position_ids" in keywords else arguments[1]
        ids = torch.nn.functional.pad(ids, (0, 1), value=position)
        if "position_ids" in keywords:
            return arguments, keywords | {"position_ids": ids}
        return (arguments[0], ids, *arguments[2:]), keywords

    def drop(module: Any, arguments: Any, output: tuple[torch.Tensor, ...]) -> Any:
        return tuple(part[..., :-1, :] for part in output)

    with ExitStack() as stack:
        for module in (module for module in hf.modules() if "rope_type" in vars(module)):
            stack.enter_context(module.register_forward_pre_hook(add, with_kwargs=True))
            stack.enter_context(module.register_forward_hook(drop))
        yield
