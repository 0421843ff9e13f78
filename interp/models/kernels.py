"""Float32 linear layers through oneDNN on AMD processors, where torch's default, MKL, has about half the speed."""

from __future__ import annotations

import torch


class TunedLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        # The kernel has no gradient, and takes no empty tensor.
        if torch.is_grad_enabled() or not input.numel() or not _is_cpu_float(input):
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")  # type: ignore[no-any-return]


def tune_for_cpu(model: torch.nn.Module) -> None:
    amd = "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    if amd and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for module in model.modules():
            if type(module) is torch.nn.Linear and _is_cpu_float(module.weight):
                module.__class__ = TunedLinear


def _is_cpu_float(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32
