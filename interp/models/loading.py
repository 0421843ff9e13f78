"""Load a model by name or from a folder."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from agmr.interp.errors import AgmrError, InputError
from agmr.interp.models.chat import ChatTokenizer
from agmr.interp.models.footprint import require_weights_fit
from agmr.interp.models.hardware import pick_device, pick_dtype
from agmr.interp.models.hooked import HookedModel
from agmr.interp.models.int8 import INT8, Int8Linear, quantize, require_int8
from agmr.interp.models.layout import attention_layers, short_context
from agmr.interp.records import ModelInfo, digest


def load_hooked(
    name: str,
    *,
    device: str | None = None,
    dtype: str | None = None,
    revision: str | None = None,
    template_args: Mapping[str, Any] | None = None,
) -> HookedModel:
    if revision and Path(name).is_dir():
        raise InputError(f"{name} is a folder, and only a model on the Hugging Face hub has revisions")
    where = pick_device(device)
    if dtype == INT8:
        require_int8(where)
    precision = pick_dtype("float32" if dtype == INT8 else dtype, where)
    with loading(name):
        config = AutoConfig.from_pretrained(name, revision=revision)
        require_decoder(name, config)
        require_weights_fit(name, config, precision, where)
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        ChatTokenizer(tokenizer, template_args)  # refuse a wrong argument before the weights load
        placement = "auto" if where.type == "cuda" and where.index is None else where
        hf = AutoModelForCausalLM.from_pretrained(name, revision=revision, dtype=precision, device_map=placement)
    if dtype == INT8:
        quantize(hf)
    return as_hooked(hf, tokenizer, name, _revision(name, config, revision), template_args)


def as_hooked(
    hf: Any, tokenizer: Any, name: str, revision: str, template_args: Mapping[str, Any] | None = None
) -> HookedModel:
    return HookedModel(hf, tokenizer, describe(hf, tokenizer, name, revision, template_args))


def describe(hf: Any, tokenizer: Any, name: str, revision: str, template_args: Mapping[str, Any] | None) -> ModelInfo:
    text, arguments = hf.config.get_text_config(), ChatTokenizer(tokenizer, template_args).arguments
    layers = attention_layers(text)
    return ModelInfo(
        name=name,
        revision=revision,
        dtype=INT8 if any(isinstance(m, Int8Linear) for m in hf.modules()) else str(hf.dtype).removeprefix("torch."),
        layers=text.num_hidden_layers,
        heads=text.num_attention_heads,
        context=getattr(text, "max_position_embeddings", None) or min(tokenizer.model_max_length, 2**20),
        template=json.dumps(arguments, sort_keys=True) if arguments else "",
        attention_layers=layers if len(layers) < text.num_hidden_layers else (),
        short_context=short_context(text),
    )


def require_decoder(name: str, config: Any) -> None:
    if not (type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and _is_decoder(config)):
        raise InputError(f"{name} is a {config.model_type} model, not a causal language model with attention")


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Load quietly, and turn the many ways to miss a model into one clear error."""
    bars = logging.is_progress_bar_enabled()
    if Path(name).is_dir() or _cached_config(name):
        logging.disable_progress_bar()  # keep the bars for a download
    try:
        yield
    except AgmrError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"cannot load the model {name!r}: {cause} "
            "Give a Hugging Face id that you can download, or a folder with a config, weights and a tokenizer."
        ) from error
    finally:
        if bars:
            logging.enable_progress_bar()


def _is_decoder(config: Any) -> bool:
    """BERT and its kin have a causal head too, but their weights were not trained for it."""
    saved_as = config.architectures or ["ForCausalLM"]
    causal = any(name.endswith(("CausalLM", "LMHeadModel", "ConditionalGeneration")) for name in saved_as)
    text = config.get_text_config()
    attends = hasattr(text, "num_attention_heads") and bool(attention_layers(text))
    return causal and attends and not config.is_encoder_decoder


def _cached_config(name: str, revision: str | None = None) -> Path | None:
    try:
        path = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:
        return None
    return Path(path) if isinstance(path, str) else None


def _revision(name: str, config: Any, revision: str | None) -> str:
    """The hub's commit, or a fingerprint of a folder, so that retrained weights never reuse stored results."""
    if Path(name).is_dir():
        files = sorted(path for path in Path(name).iterdir() if path.is_file())
        return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    cached = _cached_config(name, revision)
    return cached.parent.name if cached else digest(config.to_json_string(), *filter(None, [revision]))
