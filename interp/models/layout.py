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
    kinds = getattr(config, "layer_types", None) or ["attention"] * config.num_hidden_layers
    return tuple(n for n, kind in enumerate(kinds) if kind not in _NO_ATTENTION)


def is_recurrent(config: Any) -> bool:
    """Whether some layer carries a state from token to token, which cannot be rewound as keys and values can."""
    kinds = getattr(config, "layer_types", None) or ()
    return any(kind in _NO_ATTENTION or kind.startswith("hybrid") for kind in kinds)


def resumes(config: Any) -> bool:
    """Whether a prompt may be read in chunks, and its start reused."""
    return not is_recurrent(config) or config.model_type.startswith(_RESUMING)


def sharing_layers(config: Any) -> int:
    """How many of the top layers use a lower layer's keys and values, as Gemma 4's do."""
    return int(getattr(config, "num_kv_shared_layers", None) or 0)


def short_context(config: Any) -> int:
    """LongRoPE encodes every position differently once a sequence is longer than this. 0 for any other model."""
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = [own for own in (rope, *rope.values()) if isinstance(own, dict) and own.get("rope_type") == "longrope"]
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
        for module in (own for own in hf.modules() if "rope_type" in vars(own)):
            stack.enter_context(module.register_forward_pre_hook(add, with_kwargs=True))
            stack.enter_context(module.register_forward_hook(drop))
        yield
