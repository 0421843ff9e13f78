"""Pretended GPUs. Everything is computed on the CPU, and each tensor's storage is labelled with a device.

It fails where torch would: on mixed devices, on `.numpy()` off the CPU, and on float64 on MPS. It knows no kernel, but
for the rule by which CUDA's attention falls back to the one that keeps every score.
"""

import threading
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from accelerate import dispatch_model
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
_PROPERTIES = {
    torch.Tensor.device: lambda device: device,
    torch.Tensor.is_cpu: lambda device: device.type == "cpu",
    torch.Tensor.is_cuda: lambda device: device.type == "cuda",
    torch.Tensor.is_mps: lambda device: device.type == "mps",
}


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "pretended", CPU)


def _labelled(result, device, given=()):
    for tensor in filter(torch.is_tensor, tree_leaves(result)):
        if device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("MPS has no float64")
        if not any(tensor.untyped_storage() is other.untyped_storage() for other in given):
            tensor.untyped_storage().pretended = device
    return result


def _indexed(name):
    device = torch.device("cuda", name) if isinstance(name, int) else torch.device(name)
    return device if device.type == "cpu" else torch.device(device.type, device.index or 0)


def _moved(tensor, *arguments, **how):
    device, dtype = how.get("device"), how.get("dtype")
    for argument in arguments:
        if torch.is_tensor(argument):
            device, dtype = device_of(argument), argument.dtype
        elif isinstance(argument, torch.dtype):
            dtype = argument
        elif not isinstance(argument, bool):
            device = argument
    device = device_of(tensor) if device is None else _indexed(device)
    return _labelled(tensor.to(dtype or tensor.dtype, copy=device != device_of(tensor)), device)


class Pretending(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), how=None):
        how, name = dict(how or {}), getattr(function, "__name__", "")
        if name == "__get__" and function.__self__ in _PROPERTIES:
            return _PROPERTIES[function.__self__](device_of(arguments[0]))
        if function in (torch.Tensor.to, torch.Tensor.cpu):
            return _moved(*arguments, **how | ({"device": CPU} if name == "cpu" else {}))
        tensors = list(filter(torch.is_tensor, tree_leaves((arguments, how))))
        if name in ("__get__", "__set__", "_parse_to", "_has_compatible_shallow_copy_type", "device"):
            return function(*arguments, **how)
        if how.get("device") is not None:
            made = function(*arguments, **how | {"device": CPU})
            return _moved(made, how["device"])
        if name in ("numpy", "__array__") and device_of(tensors[0]) != CPU:
            raise TypeError(f"can't convert a {device_of(tensors[0])} tensor to numpy")
        if function is torch.autograd.grad:
            tensors = tree_leaves(arguments[1])
        elif name == "copy_":
            tensors = tensors[:1]
        elif name in ("__getitem__", "__setitem__"):  # an index may be on the CPU, and a value anywhere
            indexes = filter(torch.is_tensor, tree_leaves(arguments[1]))
            tensors = [tensors[0], *(index for index in indexes if device_of(index) != CPU)]
        devices = {device_of(tensor) for tensor in tensors if tensor.ndim or device_of(tensor) != CPU}
        if len(devices) > 1:
            raise RuntimeError(f"{name} expected all tensors to be on the same device, but found {devices}")
        device = next(iter(devices), CPU)
        with sdpa_kernel(SDPBackend.MATH) if _unfused(name, device, arguments, how) else nullcontext():
            return _labelled(function(*arguments, **how), device, tensors)


def _unfused(name, device, arguments, how):
    """CUDA's flash attention takes no mask and no float32, and its memory-efficient one no grouped heads."""
    if name != "scaled_dot_product_attention" or device.type != "cuda":
        return False
    query, key, _, mask = (*arguments, how.get("attn_mask"))[:4]
    return query.shape[1] != key.shape[1] and (mask is not None or query.dtype == torch.float32)


@contextmanager
def pretending():
    def run(thread, original=threading.Thread.run):
        with Pretending():
            original(thread)

    with Pretending(), patch("threading.Thread.run", run):
        yield


def placed(hf, devices):
    """On one device, or spread as `device_map="auto"` does it: the upper layers and the final norm on the last."""
    first, last = _indexed(devices[0]), _indexed(devices[-1])
    places = {"model.embed_tokens": first, "model.layers.0": first, "model.layers.1": last, "model.layers.2": last}
    places |= {"model.norm": last, "model.rotary_emb": last}
    places["lm_head"] = first if hf.config.tie_word_embeddings else last
    for name, device in places.items():
        module = hf.get_submodule(name)
        for tensor in (*module.parameters(), *module.buffers()):
            tensor.data = tensor.data.clone().to(device)  # loaded weights may share one storage
    with patch("accelerate.big_modeling.check_cuda_p2p_ib_support"):
        return hf if first == last else dispatch_model(hf, {name: str(d) for name, d in places.items()}, str(first))
