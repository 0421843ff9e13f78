"""The general path: eager attention through a TransformerBridge, a short chunk at a time.

It serves hook points that the fast path lacks, and architectures whose attention cannot be swapped for the fused one.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import chain
from typing import Any

import torch
from transformer_lens.model_bridge import TransformerBridge

from agmr.interp.errors import InputError
from agmr.interp.models.engine import Bias, Engine, Hooks
from agmr.interp.models.kernels import TunedLinear
from agmr.interp.models.layout import attention_layers
from agmr.interp.records import Head


def twin(hf: Any, attention: str) -> Any:
    """A second module tree over the same weights."""
    offloaded = (getattr(getattr(module, "_hf_hook", None), "weights_map", None) for module in hf.modules())
    other = copy.deepcopy(hf, {id(shared): shared for shared in chain(hf.parameters(), hf.buffers(), offloaded)})
    for module in other.modules():
        if isinstance(module, TunedLinear):
            module.__class__ = torch.nn.Linear  # type: ignore[assignment]
    other.set_attn_implementation(attention)
    return other


def boot_bridge(name: str, hf: Any, tokenizer: Any) -> Any:
    # Booting rewires the model and changes the tokenizer's special tokens, so it gets copies.
    eager = twin(hf, "eager")
    eager.config.architectures = eager.config.architectures or [type(hf).__name__]  # unset until a model is saved
    return TransformerBridge.boot_transformers(
        name, hf_model=eager, tokenizer=copy.deepcopy(tokenizer), device=hf.device, dtype=hf.dtype
    )


class BridgedEngine(Engine):
    chunk = 128

    def __init__(self, bridge: Any) -> None:
        super().__init__(bridge.original_model)
        self._bridge = bridge

    def hooks(self, fwd_hooks: Hooks) -> AbstractContextManager[Any]:
        return self._bridge.hooks(fwd_hooks=list(fwd_hooks))  # type: ignore[no-any-return]

    def computes_patterns(self) -> bool:
        return True

    def attend(
        self, ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]
    ) -> Iterator[torch.Tensor]:
        names = {layer: f"blocks.{layer}.attn.hook_pattern" for layer, _ in heads}
        for groups in [queries] if self.reads_whole else ([group] for group in queries):  # those of one pass
            sums = [(torch.zeros(len(heads), len(ids)), group) for group in groups]
            read = self._through(ids, max(map(max, groups)))
            self._rewind(ids, min(map(min, groups)), self.layers)
            with self.hooks([(names[n], partial(self._add_rows, *one, heads, n)) for one in sums for n in names]):
                list(self._feed(read))
            yield from (rows / len(group) for rows, group in sums)

    def _add_rows(
        self,
        rows: torch.Tensor,
        group: Sequence[int],
        heads: Sequence[Head],
        layer: int,
        pattern: torch.Tensor,
        hook: Any,
    ) -> None:
        start, width = len(self._ids), pattern.shape[-1]
        summed = pattern[0, :, [p - start for p in group if start <= p < width]].float().sum(dim=1).cpu()
        for slot, head in enumerate(heads):
            if head[0] == layer:
                rows[slot, :width] += summed[head[1]]

    def run(
        self, wanted: list[int], bias: Bias | None, masks: Sequence[torch.Tensor] | None, **inputs: Any
    ) -> torch.Tensor:
        with ExitStack() as stack:
            for module in (module for module in self.hf.modules() if module.training):  # the bridge may be the user's
                module.training = False
                stack.callback(setattr, module, "training", True)
            if bias:
                add = partial(_add_bias, bias)
                for block in (self._bridge.blocks[n] for n in attention_layers(self.config)):
                    stack.enter_context(block.attn.register_forward_pre_hook(add, with_kwargs=True))
            return self.hf(**inputs).logits[0, wanted]  # type: ignore[no-any-return]


def _add_bias(bias: Bias, module: Any, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Eager attention adds its mask to the scores. The bridge cannot change the pattern of every architecture."""
    mask = keywords.get("attention_mask")
    if mask is None or not mask.is_floating_point():
        raise InputError("this architecture's attention takes no bias, so it cannot be steered or explained")
    return arguments, keywords | {"attention_mask": mask + bias.matrix().to(mask)}
