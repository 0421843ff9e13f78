"""The device and dtype that suit this machine."""

import torch

from agmr.interp.errors import InputError

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def pick_device(name: str | None) -> torch.device:
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name or best)
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"the device {name!r} is not available here; the best one is {best!r}") from error
    return device


def pick_dtype(name: str | None, device: torch.device) -> torch.dtype:
    """A CPU gets float32: without native bfloat16, that is several times faster."""
    if name is not None:
        if name not in _DTYPES:
            raise InputError(f"unknown dtype {name!r}: choose among {', '.join(_DTYPES)}, or int8 for real weights")
        return _DTYPES[name]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.float16 if device.type == "mps" else torch.float32
