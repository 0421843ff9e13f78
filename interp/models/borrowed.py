"""A model that the user has loaded: agmr reads its weights where they are, and leaves it as it was."""

import hashlib
import secrets
from collections.abc import Mapping
from typing import Any

import torch
from transformer_lens.model_bridge import TransformerBridge
from transformers import AutoTokenizer, GenerationMixin, PreTrainedModel, PreTrainedTokenizerBase

from agmr.interp.errors import InputError
from agmr.interp.models.bridged import twin
from agmr.interp.models.diversion import diverter
from agmr.interp.models.hooked import HookedModel
from agmr.interp.models.loading import describe, loading, require_decoder
from agmr.interp.records import LOADED, digest

_ROW = 8192  # bytes
_LISTENERS = ("transformers.", "agmr.")  # their hooks change nothing
_ADAPTER_STATE = ("scaling", "_active_adapter", "_disable_adapters", "merged_adapters")  # PEFT's, beside its weights
_NOT_THE_MODEL = ("_name_or_path", "transformers_version", "use_cache", "dtype", "architectures", "pad_token_id")


class BorrowedModel(HookedModel):
    """`source` is the user's own object. Its revision is a fingerprint of the weights, taken again before each job."""

    def __init__(self, source: Any, tokenizer: Any = None, template_args: Mapping[str, Any] | None = None) -> None:
        self.source, self._template_args, self._token = source, template_args, secrets.token_hex(8)
        self._bridge = source if isinstance(source, TransformerBridge) else None
        self.original = source.original_model if self._bridge is not None else _causal_model(source)
        self._name = str(self.original.config.name_or_path or type(self.original).__name__)
        require_decoder(self._name, self.original.config)
        self._hf_tokenizer = _tokenizer(source, tokenizer, self.original.config.name_or_path)
        self._followed: tuple[str, torch.device] | None = None  # the revision and device at the last refresh
        self.refresh()

    @property
    def callables(self) -> set[Any]:
        return {self.hf, self.original}

    def refresh(self) -> None:
        """Follow the user's model, if it has been trained, edited or moved since."""
        if self._followed and self.is_altered:
            return
        if diverter(self.original):
            raise InputError(
                "this model is inside a block of hooks: give the `load_model` result that opened the block"
            )
        revision = LOADED + self._fingerprint()
        if self._followed != (revision, self.original.device):
            self._followed = (revision, self.original.device)
            vars(self).pop("bridge", None)
            hf = self.original if self._bridge is not None else twin(self.original, "eager")
            info = describe(hf, self._hf_tokenizer, self._name, revision, self._template_args)
            super().__init__(hf, self._hf_tokenizer, info, self._bridge)

    def _fingerprint(self) -> str:
        hf, tokenizer = self.original, self._hf_tokenizer
        config = {name: value for name, value in hf.config.to_dict().items() if name not in _NOT_THE_MODEL}
        adapters = [repr([vars(module).get(name) for name in _ADAPTER_STATE]) for module in hf.modules()]
        words = (tokenizer.chat_template, sorted(tokenizer.get_vocab().items()))
        weights = [_checksum(tensor) for tensor in hf.parameters()]
        # What a hook does cannot be hashed, nor can some weights. Such a model shares results with no other.
        hooks = _hook_numbers(self.source)
        unknown = (self._token, hooks) if hooks or None in weights else ()
        return digest(repr(sorted(config.items())), adapters, words, weights, unknown)


def _causal_model(source: Any) -> Any:
    """The transformers model itself, inside any wrapper of PEFT's, torch.compile's or DDP's."""
    if getattr(getattr(source, "active_peft_config", None), "is_prompt_learning", False):
        raise InputError("this PEFT model adds tokens that are in no prompt, so its attention cannot be traced")
    modules = source.modules() if isinstance(source, torch.nn.Module) else ()
    for module in modules:
        if isinstance(module, PreTrainedModel) and isinstance(module, GenerationMixin):
            return module
    raise InputError(
        f"a {type(source).__name__} is no causal language model: give a transformers model that can generate, "
        "a TransformerBridge, a Hugging Face id or a folder"
    )


def _tokenizer(source: Any, given: Any, name: str) -> Any:
    tokenizer = given if given is not None else getattr(source, "tokenizer", None)
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a multimodal model's processor holds one
    if tokenizer is None and name:
        with loading(name):
            tokenizer = AutoTokenizer.from_pretrained(name)
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise InputError("give this model's transformers tokenizer too: load_model(model, tokenizer=tokenizer)")
    return tokenizer


def _checksum(tensor: torch.Tensor) -> str | None:
    """A hash of the row and column sums of the raw bytes, which are taken on the tensor's device, at memory's speed."""
    if tensor.is_meta or type(tensor.data) is not torch.Tensor:
        return None  # offloaded, sharded or packed
    raw = tensor.data.reshape(-1).view(torch.uint8)
    raw = raw.clone() if raw.storage_offset() % 8 else raw
    whole = len(raw) // _ROW * _ROW
    rows = raw[:whole].view(torch.int64).view(-1, _ROW // 8)
    parts = (rows.sum(dim=0), rows.sum(dim=1), raw[whole:])
    return hashlib.sha256(b"".join(part.cpu().numpy().tobytes() for part in parts)).hexdigest()


def _hook_numbers(source: Any) -> list[int]:
    """torch numbers each hook that is added."""
    if isinstance(source, TransformerBridge):
        return [handle.hook.id for point in source.hook_dict.values() for handle in point.fwd_hooks]
    hooks = (pair for part in source.modules() for pair in (part._forward_hooks | part._forward_pre_hooks).items())
    return [number for number, hook in hooks if not str(getattr(hook, "__module__", "")).startswith(_LISTENERS)]
