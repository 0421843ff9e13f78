"""The plain ways to run a model, which the benchmarks measure the fast path against."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from typing import Any

import torch
from transformers import DynamicCache

from agmr.interp.context.prompt import require_fit, shared_prefix
from agmr.interp.errors import InputError
from agmr.interp.models.bridged import twin
from agmr.interp.models.hooked import HookedModel
from agmr.interp.models.layout import sharing_layers
from agmr.interp.records import Floats, Head

Patterns = Mapping[int, torch.Tensor]  # by layer: [1, head, query from the first wanted one on, key]
RowReader = Callable[[Sequence[int], Sequence[range]], list[Floats]]
"""Given ids and groups of query positions, each group's mean row over the heads."""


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
        return alive(self._write(ids, limit, lambda new: len(alive(new)) == 1, prefix_allowed_tokens_fn=allowed))[0]

    def generate(self, ids: Sequence[int], *, max_tokens: int, stop: str = "", sample: int = 0) -> list[int]:
        written = self._write(ids, max_tokens, lambda new: bool(stop and re.search(stop, self.tokenizer.decode(new))))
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


def masked_log_prob(model: HookedModel) -> Callable[[Sequence[int], range, Collection[int]], float]:
    """An action's log-probability with some tokens hidden, from a whole SDPA pass."""
    hf = _with_sdpa(model)

    @torch.no_grad()
    def log_prob(ids: Sequence[int], action: range, masked: Collection[int]) -> float:
        tokens = torch.tensor([ids[: action.stop]], device=hf.device)
        mask = torch.ones_like(tokens)
        mask[0, list(masked)] = 0
        logits = hf(tokens, attention_mask=mask, use_cache=False, logits_to_keep=len(action) + 1).logits[0, :-1]
        return float(logits.float().log_softmax(dim=-1)[range(len(action)), tokens[0, action.start :]].sum())

    return log_prob


def value_norms(model: HookedModel, ids: Sequence[int]) -> Floats:
    """The length of what each head can take from each token, as [layer, head, position]."""
    require_fit(len(ids), model.info)
    if model.engine.is_recurrent or sharing_layers(model.engine.config):
        raise InputError("value norms need a model in which every layer has values of its own")
    model.engine.reach(len(ids))
    norms = torch.stack([values[0].float().norm(dim=-1).cpu() for values in model.engine.extended([], ids)[1::2]])
    return norms.repeat_interleave(model.info.heads // norms.shape[1], dim=1).numpy()


def row_readers(model: HookedModel, heads: Sequence[Head]) -> dict[str, RowReader]:
    """Other tools' ways to the heads' rows, each kept to what it must compute."""
    eager, layers = twin(model.hf, "eager"), {layer for layer, _ in heads}

    def cached(tokens: torch.Tensor, first: int) -> Patterns:
        names = {layer: f"blocks.{layer}.attn.hook_pattern" for layer in layers}
        _, cache = model.bridge.run_with_cache(tokens, names_filter=list(names.values()), stop_at_layer=max(layers) + 1)
        return {layer: cache[name][:, :, first:] for layer, name in names.items()}

    def output(tokens: torch.Tensor, first: int) -> Patterns:
        attentions = eager(tokens, use_cache=False, logits_to_keep=1, output_attentions=True).attentions
        return {layer: attentions[layer][:, :, first:] for layer in layers}

    ways = {"run_with_cache": cached, "output_attentions": output}
    if (kind := model.hf.config.model_type) in ("llama", "qwen2") and (at2 := _at2()):
        plain = _with_sdpa(model)

        def extracted(tokens: torch.Tensor, first: int) -> Patterns:
            states = plain(tokens, use_cache=False, logits_to_keep=1, output_hidden_states=True).hidden_states
            how = (*at2.get_position_ids_and_attention_mask(plain, states), first + 1, None, kind)
            return {layer: at2.get_layer_attention_weights(plain, states, layer, *how) for layer in layers}

        ways["at2"] = extracted
    return {name: partial(_mean_rows, model, heads, way) for name, way in ways.items()}


def tail_reader(model: HookedModel, heads: Sequence[Head]) -> RowReader:
    """SDPA up to the first query and eager attention from there, which fits where no full matrix would."""
    plain, eager = _with_sdpa(model), twin(model.hf, "eager")

    def tail(tokens: torch.Tensor, first: int) -> Patterns:
        cache = plain(tokens[:, :first], use_cache=True, logits_to_keep=1).past_key_values
        return dict(enumerate(eager(tokens[:, first:], past_key_values=cache, output_attentions=True).attentions))

    return partial(_mean_rows, model, heads, tail)


@torch.no_grad()
def _mean_rows(
    model: HookedModel,
    heads: Sequence[Head],
    way: Callable[[torch.Tensor, int], Patterns],
    ids: Sequence[int],
    queries: Sequence[range],
) -> list[Floats]:
    first = min(group.start for group in queries)
    patterns = way(torch.tensor([ids], device=model.hf.device), first)
    rows = torch.stack([patterns[layer][0, head].float() for layer, head in heads]).mean(dim=0)
    return [rows[group.start - first : group.stop - first].mean(dim=0).cpu().numpy() for group in queries]


def _at2() -> Any:
    """AT2's attention module, if it is installed. Importing its whole package would download NLTK's data."""
    package = find_spec("at2")
    if package is None or package.origin is None:
        return None
    return SimpleNamespace(**run_path(str(Path(package.origin).parent / "attribution" / "attention.py")))
