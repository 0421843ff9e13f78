"""8-bit linear layers for a CPU, through torchao."""

from importlib.util import find_spec
from typing import Any

import torch

from agmr.interp.errors import InputError, install_advice

INT8 = "int8"


class Int8Linear(torch.nn.Linear):
    """Its weights report themselves as float32. Being a subclass keeps it from the kernels for real float32 ones."""


def require_int8(device: torch.device) -> None:
    if device.type != "cpu":
        raise InputError(f"int8 is for a CPU, and the device is {device.type}: add --device cpu, or use bfloat16")
    if not find_spec("torchao"):
        raise InputError(f"int8 needs torchao. {install_advice(INT8)}")


def quantize(hf: Any) -> None:
    """Weights get a scale for each output, and activations one for each token.

    Embeddings, attention and the output layer stay in float32.
    """
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_
    from torchao.utils import should_reduce_range

    layers = [m for m in hf.modules() if type(m) is torch.nn.Linear and m is not hf.get_output_embeddings()]
    if not layers:
        raise InputError(f"a {hf.config.model_type} model has no linear layers that int8 could apply to")
    for layer in layers:
        layer.__class__ = Int8Linear
    config = Int8DynamicActivationInt8WeightConfig(
        set_inductor_config=False, reduce_range=should_reduce_range(hf.device)
    )
    quantize_(hf, config, filter_fn=lambda module, name: isinstance(module, Int8Linear))
