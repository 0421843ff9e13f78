"""The plain ways to run a model, which the benchmarks measure the fast path against."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from agmr.interp.errors import InputError
from agmr.interp.models.bridged import twin
from agmr.interp.models.hooked import HookedModel
from agmr.interp.records import Floats, Head


def bare_forward(model: HookedModel) -> Callable[[Sequence[int]], float]:
    """The cheapest whole pass that transformers offers: SDPA, no KV cache, and the last token's logits only."""
    try:
        hf = twin(model.hf, "sdpa")
    except ValueError as error:
        raise InputError(f"{model.info.name} has no SDPA attention to compare with") from error

    @torch.no_grad()
    def forward(ids: Sequence[int]) -> float:
        # Reading a value waits for a GPU to finish.
        return float(hf(torch.tensor([ids], device=hf.device), use_cache=False, logits_to_keep=1).logits.max())

    return forward


@torch.no_grad()
def cached_rows(
    model: HookedModel, ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]
) -> list[Floats]:
    """Each query group's mean row over the heads, from one `run_with_cache` that keeps the attention patterns."""
    _, cache = model.bridge.run_with_cache(
        torch.tensor([ids], device=model.hf.device), names_filter=lambda name: name.endswith("hook_pattern")
    )
    patterns = torch.stack([cache[f"blocks.{layer}.attn.hook_pattern"][0, head].float().cpu() for layer, head in heads])
    return [patterns[:, list(group)].mean(dim=(0, 1)).numpy() for group in queries]
