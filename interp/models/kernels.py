"""Tuning for CPUs. On AMD's, torch's default for float32 linear layers, MKL, can have half the speed of oneDNN."""

from functools import cache
from typing import Any

import torch

_FEW_ROWS = 32
_LARGE_BLOCK = 31 << 20  # bytes; from 32 MiB on, glibc does not adapt


class TunedLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        # The kernel has no gradient for the weights, and takes no empty tensor.
        if (torch.is_grad_enabled() and self.weight.requires_grad) or not input.numel() or not _is_cpu_float(input):
            return super().forward(input)
        if _has_avx512():
            return _FrozenProduct.apply(input, self.weight, self.bias)  # type: ignore[no-any-return, no-untyped-call]
        if input.requires_grad or input.numel() > _FEW_ROWS * self.in_features:
            return super().forward(input)  # with AVX2 alone, MKL is the faster for many rows
        # oneDNN repacks its second operand at every call, so the few rows go there, and not the weights.
        output = _product(self.weight, input.reshape(-1, self.in_features), None).T.contiguous()
        return (output if self.bias is None else output + self.bias).view(*input.shape[:-1], -1)


class _FrozenProduct(torch.autograd.Function):
    """The kernel, with a gradient for its input alone."""

    @staticmethod
    def forward(context: Any, input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.weight = weight
        return _product(input, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return _product(gradient.contiguous(), context.weight.T, None), None, None


def tune_for_cpu(model: torch.nn.Module) -> None:
    layers = [module for module in model.modules() if type(module) is torch.nn.Linear and _is_cpu_float(module.weight)]
    if layers:
        # Once glibc has freed a block this large, it keeps twice as much for reuse. Otherwise it may return every
        # layer's activations to the system, and fault them in again.
        torch.empty(_LARGE_BLOCK, dtype=torch.uint8)
    amd = layers and "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    if amd and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for layer in layers:
            layer.__class__ = TunedLinear


def _product(rows: torch.Tensor, columns: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, columns, bias, "none", [], "")  # type: ignore[no-any-return]


@cache
def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@cache
def _has_bfloat16() -> bool:
    return _has_avx512() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _is_cpu_float(tensor: torch.Tensor) -> bool:
    native = tensor.dtype == torch.bfloat16 and _has_bfloat16()
    return tensor.is_cpu and (tensor.dtype == torch.float32 or native)
