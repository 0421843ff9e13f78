"""Load a model."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

from agmr.app.setup.settings import DEFAULT_MODEL, PathLike
from agmr.interp.agent.unmeasured import UNMEASURED, is_unmeasured
from agmr.interp.errors import InputError
from agmr.interp.protocols import Embedder, Model
from agmr.interp.records import LOADED, Analysis, ModelInfo

if TYPE_CHECKING:
    from torch.nn import Module

    from agmr.interp.endpoint.token_server import TokenServer
    from agmr.interp.models.hooked import HookedModel


@dataclass(frozen=True)
class ModelSpec:
    """A model that is not loaded yet, so that bad input is refused first, and a Ray driver need never load it."""

    name: str
    device: str | None = None
    dtype: str | None = None
    revision: str | None = None
    template_args: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, info: ModelInfo) -> ModelSpec:
        """How to load a model again: at the same commit, if it came from the hub."""
        commit = info.revision if re.fullmatch("[0-9a-f]{40}", info.revision) else None
        return cls(info.name, None, info.dtype, commit, json.loads(info.template or "{}"))

    def __fspath__(self) -> str:
        return self.name


def load_model(
    name: PathLike | Module = DEFAULT_MODEL,
    *,
    device: str | None = None,
    dtype: str | None = None,
    revision: str | None = None,
    template_args: Mapping[str, Any] | None = None,
    tokenizer: Any = None,
) -> HookedModel:
    """A causal Hugging Face model, by id or folder. The device and dtype follow the hardware unless given.

    `revision` is a branch, tag or commit on the hub. `template_args` go to the chat template.

    It also takes a transformers model that you have loaded, with its `tokenizer`, or a TransformerBridge. The weights
    are not copied, and your model is left as it was.
    """
    if isinstance(name, str | os.PathLike):
        from agmr.interp.models.loading import load_hooked

        if tokenizer is not None:
            raise InputError("a tokenizer goes with a model that is already loaded; an id or a folder brings its own")
        path = str(os.fspath(name))
        return load_hooked(path, device=device, dtype=dtype, revision=revision, template_args=template_args)
    from agmr.interp.models.borrowed import BorrowedModel
    from agmr.interp.models.diversion import diverter

    if device or dtype or revision:
        raise InputError("a model that is already loaded keeps its own device, dtype and revision")
    hooked: HookedModel | None = None if template_args else diverter(name)  # its calls have that model's hooks
    return hooked or BorrowedModel(name, tokenizer, template_args)


def as_model(model: PathLike | Model) -> Model:
    if isinstance(model, ModelSpec):
        return load_model(**vars(model))
    if isinstance(model, str | os.PathLike) or not hasattr(model, "info"):  # the user's own transformers model, too
        return load_model(cast("Module", model))
    if hasattr(model, "refresh"):
        model.refresh()
    return model


def in_form(model: PathLike | Model, asked: str | None, default: str | None = None) -> PathLike | Model:
    """The form is an argument of the model's template, so it is stored with each result, and is part of its key."""
    if not (form := asked or default):
        return model
    if isinstance(model, str | os.PathLike):
        spec = as_spec(model)
        return replace(spec, template_args={"form": form, **spec.template_args} | ({"form": asked} if asked else {}))
    loaded = as_model(model)
    return require_hooked(loaded).in_form(form) if asked or hasattr(loaded, "in_form") else loaded


def as_embedder(embedder: str | Embedder) -> Embedder:
    if not isinstance(embedder, str):
        return embedder
    from agmr.interp.models.embedder import SentenceEmbedder

    return SentenceEmbedder(embedder)


def as_spec(model: PathLike | Model) -> ModelSpec:
    """How another process loads the same model."""
    if isinstance(model, ModelSpec):
        return model
    if isinstance(model, str | os.PathLike):
        return ModelSpec(os.fspath(model))
    if as_model(model).info.revision.startswith(LOADED):
        raise InputError("workers load the model themselves: save it with save_pretrained, and name that folder")
    if require_hooked(model).is_altered:
        raise InputError("workers load the model themselves, so they cannot have its hooks")
    return ModelSpec.of(model.info)


def served(model: Model, server: TokenServer) -> Model:
    from agmr.interp.agent.served import ServedModel

    if (hooked := require_hooked(model)).is_altered:
        raise InputError("the agent's server has its own copy of the model, so it cannot have this one's hooks")
    return cast(Model, ServedModel(hooked, server))


def require_hooked(model: Model) -> HookedModel:
    from agmr.interp.models.hooked import HookedModel

    if not isinstance(model, HookedModel):
        raise InputError("this needs a model from load_model")
    return model


def require_unsteered(analysis: Analysis) -> None:
    if analysis.steering:
        raise InputError(
            f"episode {analysis.id} is steered: use the episode that it was made from, which its note names"
        )


def model_of(analysis: Analysis, model: PathLike | Model | None) -> Model:
    require_unsteered(analysis)
    if is_unmeasured(analysis):
        raise InputError(f"episode {analysis.id}: {UNMEASURED}")
    return same_model(analysis.model, model, f"episode {analysis.id}")


def same_model(info: ModelInfo, model: PathLike | Model | None, what: str) -> Model:
    """The model that measured something: another's causes would say nothing about this attention."""
    loaded = _loaded_again(info, what) if model is None else as_model(model)
    if (loaded.info.name, loaded.info.revision) != (info.name, info.revision):
        raise InputError(
            f"{what} was measured on {info.name} at revision {info.revision[:12]}, "
            f"not on {loaded.info.name} at {loaded.info.revision[:12]}. Measure it again with this model."
        )
    if info.template and loaded.info.template != info.template:
        raise InputError(f"{what} was measured with the template arguments {info.template}, not {loaded.info.template}")
    return loaded


def _loaded_again(info: ModelInfo, what: str) -> Model:
    """A model that the user had loaded can be had again by its name, unless they changed its weights."""
    spec = ModelSpec.of(info)
    if not info.revision.startswith(LOADED):
        return as_model(spec)
    with suppress(InputError):
        named = load_model(**vars(spec))
        again = load_model(named.hf, tokenizer=named.tokenizer.hf, template_args=spec.template_args)
        if again.info.revision == info.revision:
            return again
    raise InputError(f"{what} was measured on your own copy of {info.name}: in Python, give that one as model=")
