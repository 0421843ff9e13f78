"""Attention from queries, keys and values: explicit rows for reading, and fused outputs for everything else."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch.nn import functional
from torch.nn.functional import pad

_SPLIT_FROM = 64  # queries
_SPARE_WIDTH = 8  # fused kernels want a head's width to be a multiple of this
_BIAS_QUERY = 16.0  # so that a bias divided by it and by the scaling still fits float16


def scaled_dot_product_attention(*arguments: Any, **how: Any) -> torch.Tensor:
    """torch's, kept off its cuDNN back end for this call alone (pytorch issues 155958, 193893 and 196678)."""
    enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        return functional.scaled_dot_product_attention(*arguments, **how)
    finally:
        torch.backends.cuda.enable_cudnn_sdp(enabled)


def softmax_rows(
    query: torch.Tensor, keys: torch.Tensor, visible: torch.Tensor, scaling: float, softcap: float | None
) -> torch.Tensor:
    """Attention as [head, query, key]. It is in float32 whatever the model's dtype: bfloat16 reorders close heads.

    `visible` is either boolean, or what to add to the scores.
    """
    grouped = query.float().reshape(len(keys), -1, query.shape[-1])
    scores = (grouped @ keys.float().mT).reshape(*query.shape[:2], -1) * scaling
    if softcap:
        scores = torch.tanh(scores / softcap) * softcap
    return (scores + additive(visible)).softmax(dim=-1)


def patterns(
    query: torch.Tensor, key: torch.Tensor, mask: torch.Tensor, scaling: float, softcap: float | None
) -> torch.Tensor:
    """Attention as [batch, head, query, key]."""
    sequences = zip(query, key, mask[:, 0].expand(len(query), query.shape[2], -1), strict=True)
    return torch.stack([softmax_rows(*sequence, scaling, softcap) for sequence in sequences])


def additive(mask: torch.Tensor) -> torch.Tensor:
    """A mask as what to add to the scores."""
    return torch.where(mask, 0.0, -torch.inf) if mask.dtype == torch.bool else mask


def causal_mask(query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    """For queries that are the last positions, as [1, 1, query, key]."""
    length, width = query.shape[2], key.shape[2]
    return torch.ones(length, width, dtype=torch.bool, device=query.device).tril(width - length)[None, None]


def weighted_values(pattern: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """z from an explicit pattern of [batch, head, query, key]."""
    values = value.repeat_interleave(pattern.shape[1] // value.shape[1], dim=1)
    return (pattern.to(value.dtype) @ values).transpose(1, 2)


def biased_outputs(
    states: Sequence[torch.Tensor], mask: torch.Tensor, reached: torch.Tensor, bias: torch.Tensor, scaling: float
) -> torch.Tensor:
    """z with `bias` [key] added to the scores of the `reached` [query] rows, and a gradient for that bias.

    Fused attention has no gradient for its mask, so the bias rides on one more dimension of the queries and keys.
    """

    def widened(state: torch.Tensor, column: torch.Tensor) -> torch.Tensor:
        spare = pad(column[:, None].to(state), (0, _SPARE_WIDTH - 1))
        return torch.cat([state, spare.expand(*state.shape[:2], -1, -1)], dim=-1)

    columns = (reached * _BIAS_QUERY, bias / (_BIAS_QUERY * scaling), torch.zeros_like(bias))
    query, key, value = map(widened, states, columns)
    return _grouped(query, key, value, mask, scaling)[..., :-_SPARE_WIDTH]


def head_outputs(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    scaling: float,
    softcap: float | None,
) -> torch.Tensor:
    """z, as [batch, query, head, d_head]. With no mask, the queries are the last positions, and see all before them."""
    (_, heads, length, size), (_, shared, width, _) = query.shape, key.shape
    mask = None if mask is None else mask.to(query.device)  # a model may be spread over several
    if mask is None and length == width and not softcap:
        if not query.is_cpu:  # as in `_grouped`; a causal kernel needs a row for each query, so the keys are copied
            key, value = (state.repeat_interleave(heads // shared, dim=1) for state in (key, value))
        z = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scaling, enable_gqa=True)
        return z.transpose(1, 2)
    if mask is None and is_split(query) and not softcap and value.shape[-1] == size:
        return _past_and_own(query, key, value, scaling).transpose(1, 2)
    if mask is None and (length > 1 or softcap):
        mask = causal_mask(query, key)
    if mask is not None and softcap:  # SDPA cannot cap its scores
        return weighted_values(patterns(query, key, mask, scaling, softcap), value)
    return _grouped(query, key, value, mask, scaling)


def _grouped(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None, scaling: float
) -> torch.Tensor:
    """z. Heads that share keys go in as more rows of one head, so the keys are not copied for each.

    On CUDA, `enable_gqa` with a mask or in float32 leaves only the kernel that keeps every score.
    """
    (batch, heads, length, size), (_, shared, width, _) = query.shape, key.shape
    if mask is not None and mask.is_floating_point():
        mask = mask.to(query)
        if query.is_cpu:  # its fused kernel takes both, which saves repeating the mask
            return scaled_dot_product_attention(query, key, value, mask, scale=scaling, enable_gqa=True).transpose(1, 2)
    visible = None if mask is None else mask.expand(batch, 1, length, width).repeat(1, 1, heads // shared, 1)
    z = scaled_dot_product_attention(query.reshape(batch, shared, -1, size), key, value, visible, scale=scaling)
    return z.reshape(batch, heads, length, -1).transpose(1, 2)


def is_split(query: torch.Tensor) -> bool:
    """Whether these queries are faster with no mask."""
    fits = query.shape[2] >= _SPLIT_FROM and query.is_cpu and query.dtype == torch.float32
    return fits and not query.requires_grad and can_split()


@cache
def can_split() -> bool:
    """Whether torch's private CPU operator is there, and agrees with public SDPA, which otherwise does its work."""
    query, key, value = torch.randn(3, 1, 2, 6, 8, generator=torch.Generator().manual_seed(0), device="cpu")
    expected = scaled_dot_product_attention(query, key, value, is_causal=True, scale=1)[:, :, 3:]
    try:
        return torch.allclose(_past_and_own(query[:, :, 3:], key, value, 1), expected, atol=1e-5)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return False


def _past_and_own(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scaling: float) -> torch.Tensor:
    """A chunk attends to all of the past, and causally to itself. Their softmax denominators weigh the two parts."""
    flash, past = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu, key.shape[2] - query.shape[2]
    own_part, own_weight = flash(query, key[:, :, past:], value[:, :, past:], is_causal=True, scale=scaling)
    earlier, weight = flash(query, key[:, :, :past], value[:, :, :past], scale=scaling)
    return torch.lerp(own_part, earlier, torch.sigmoid(weight - own_weight)[..., None])
