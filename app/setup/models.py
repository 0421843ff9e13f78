"""Load a model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

from agmr.app.setup.settings import DEFAULT_MODEL, EARLIER_MODEL, PathLike, UnnamedModel
from agmr.interp.errors import InputError
from agmr.interp.protocols import Embedder, Model
from agmr.interp.records import Analysis, Head, HeadMethod, ModelInfo

if TYPE_CHECKING:
    from agmr.interp.models.hooked import HookedModel


@dataclass(frozen=True)
class ModelSpec:
    """A model that is not loaded yet, so that bad input is refused first, and a Ray driver need never load it."""

    name: str
    device: str | None = None
    dtype: str | None = None

    def __fspath__(self) -> str:
        return self.name


def load_model(name: PathLike = DEFAULT_MODEL, *, device: str | None = None, dtype: str | None = None) -> HookedModel:
    """A causal Hugging Face model, by id or folder. The device and dtype follow the hardware unless given."""
    from agmr.interp.models.loading import load_hooked

    return load_hooked(str(os.fspath(name)), device=device, dtype=dtype)


def as_model(model: PathLike | Model) -> Model:
    if isinstance(model, ModelSpec):
        return load_model(model.name, device=model.device, dtype=model.dtype)
    return load_model(model) if isinstance(model, str | os.PathLike) else model


def is_unnamed(model: PathLike | Model) -> bool:
    return isinstance(model.name if isinstance(model, ModelSpec) else model, UnnamedModel)


def on_earlier_default(model: PathLike | Model) -> PathLike | Model:
    """The first release's default, if the user named no model."""
    if not is_unnamed(model):
        return model
    return replace(model, name=EARLIER_MODEL) if isinstance(model, ModelSpec) else EARLIER_MODEL


def model_for_heads(model: PathLike | Model, heads: str | Sequence[Head] | None) -> PathLike | Model:
    """Heads' numbers belong to one model. Given with none, they mean the one that they meant in the first release."""
    return model if heads is None or heads in get_args(HeadMethod) else on_earlier_default(model)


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
    if require_hooked(model).is_altered:
        raise InputError("workers load the model themselves, so they cannot have its hooks")
    return ModelSpec(model.info.name, dtype=model.info.dtype)


def require_hooked(model: Model) -> HookedModel:
    from agmr.interp.models.hooked import HookedModel

    if not isinstance(model, HookedModel):
        raise InputError("this needs a model from load_model")
    return model


def model_of(analysis: Analysis, model: PathLike | Model | None) -> Model:
    if analysis.steering:
        raise InputError(
            f"episode {analysis.id} is steered: use the episode that it was made from, which its note names"
        )
    return same_model(analysis.model, model, f"episode {analysis.id}")


def same_model(info: ModelInfo, model: PathLike | Model | None, what: str) -> Model:
    """The model that measured something: another's causes would say nothing about this attention."""
    loaded = load_model(info.name, dtype=info.dtype) if model is None else as_model(model)
    if (loaded.info.name, loaded.info.revision) != (info.name, info.revision):
        raise InputError(
            f"{what} was measured on {info.name} at revision {info.revision[:12]}, "
            f"not on {loaded.info.name} at {loaded.info.revision[:12]}. Measure it again with this model."
        )
    return loaded
