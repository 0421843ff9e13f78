"""The plain ways to run a model, which the benchmarks measure the fast path against."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import DynamicCache

from agmr.interp.errors import InputError
from agmr.interp.models.bridged import twin
from agmr.interp.models.hooked import HookedModel
from agmr.interp.prompt import shared_prefix
from agmr.interp.records import Floats, Head


def bare_forward(model: HookedModel) -> Callable[[Sequence[int]], float]:
    """The cheapest whole pass that transformers offers: SDPA, no KV cache, and the last token's logits only."""
    hf = _with_sdpa(model)

    @torch.no_grad()
    def forward(ids: Sequence[int]) -> float:
        # Reading a value waits for a GPU to finish.
        return float(hf(torch.tensor([ids], device=hf.device), use_cache=False, logits_to_keep=1).logits.max())

    return forward


class Generating(HookedModel):
    """Decodes greedily with transformers' `generate`, and keeps the KV cache from call to call."""

    def __init__(self, model: HookedModel) -> None:
        vars(self).update(vars(model))
        self._plain, self._cache, self._ids = _with_sdpa(model), DynamicCache(), list[int]()

    def choose(self, ids: Sequence[int], options: Sequence[Sequence[int]], sample: int = 0) -> int:
        def alive(written: list[int]) -> list[int]:
            return [n for n, option in enumerate(options) if list(option[: len(written)]) == written]

        def allowed(_: int, whole: torch.Tensor) -> list[int]:
            written = whole[len(ids) :].tolist()
            return [options[n][len(written)] for n in alive(written)]

        # It stops as soon as one option is left, as ours does.
        limit = max(map(len, options))
        return alive(self._write(ids, limit, lambda own: len(alive(own)) == 1, prefix_allowed_tokens_fn=allowed))[0]

    def generate(self, ids: Sequence[int], *, max_tokens: int, stop: str = "", sample: int = 0) -> list[int]:
        written = self._write(ids, max_tokens, lambda own: bool(stop and re.search(stop, self.tokenizer.decode(own))))
        return [token for token in written if token not in self._ends]

    def _write(self, ids: Sequence[int], limit: int, enough: Callable[[list[int]], bool], **how: Any) -> list[int]:
        def stopping(whole: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([enough(whole[0, len(ids) :].tolist())], device=whole.device)

        self._cache.crop(shared_prefix(self._ids, ids[:-1]) - len(self._ids))
        prompt = torch.tensor([ids], device=self._plain.device)
        whole = self._plain.generate(
            prompt, attention_mask=torch.ones_like(prompt), past_key_values=self._cache, max_new_tokens=limit,
            do_sample=False, repetition_penalty=1.0, stopping_criteria=[stopping], **how,
        )[0].tolist()  # fmt: skip
        self._ids = whole[:-1]
        return list(whole[len(ids) :])


def _with_sdpa(model: HookedModel) -> Any:
    try:
        return twin(model.hf, "sdpa")
    except ValueError as error:
        raise InputError(f"{model.info.name} has no SDPA attention to compare with") from error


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
