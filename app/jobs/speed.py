"""How long a model takes to read here: from its last run, and before any, from its shape and this CPU."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from agmr.app.setup.settings import PathLike, user_folder
from agmr.cache.files import publish, read_record, seal
from agmr.interp.errors import StoreError
from agmr.interp.records import Head, digest

_ATTENTION_COST = 1.5  # of one of its operations, against one with the weights
_USUAL_DEPTH = 0.8  # the part of a model's layers up to its last retrieval head
_EFFICIENCY = 0.7  # of a forward pass, against a bare product of matrices
_LOADING = 8.0  # seconds, most of them to import torch and transformers
_PROBE_SECONDS = 0.3


@dataclass(frozen=True)
class Shape:
    """A transformer's sizes, by the names in its config.json. The defaults are those of agmr's default model."""

    num_hidden_layers: int = 28
    hidden_size: int = 1024
    intermediate_size: int = 2048
    max_position_embeddings: int = 32768

    @classmethod
    def of(cls, model: PathLike) -> Shape:
        with suppress(OSError, ValueError, TypeError, AttributeError):
            config = json.loads(model_file(model, "config.json").read_bytes())
            config = config.get("text_config") or config
            return cls(**{name: int(config[name]) for name in cls.__dataclass_fields__ if config.get(name)})
        return cls()

    def work(self, passes: Iterable[tuple[int, int]], heads: Sequence[Head] | None) -> float:
        """The operations of passes that each read some tokens behind some cached ones, up to the last head's layer."""
        width = self.hidden_size
        layers = max(layer for layer, _ in heads) + 1 if heads else _USUAL_DEPTH * self.num_hidden_layers
        weights = 2 * (2.5 * width + 3 * self.intermediate_size) * width
        attending = _ATTENTION_COST * 4 * width
        return layers * sum(fresh * (weights + attending * (cached + fresh / 2)) for cached, fresh in passes)


@dataclass(frozen=True)
class Speed:
    operations_per_second: float
    loading: float  # seconds


def model_file(model: PathLike, name: str) -> Path:
    """Where a model's file is, if the model is on this machine."""
    from huggingface_hub import try_to_load_from_cache

    if not Path(model).is_dir():
        with suppress(ValueError):  # it is no id
            if isinstance(found := try_to_load_from_cache(os.fspath(model), name), str):
                return Path(found)
    return Path(model, name)


def keep_speed(model: PathLike, operations_per_second: float, loading: float | None) -> None:
    """A run that was handed a loaded model does not know how long `loading` takes."""
    speed = Speed(operations_per_second, loading or (last.loading if (last := last_speed(model)) else _LOADING))
    with suppress(StoreError):
        publish(_path(model), seal(speed), replace=True)


def last_speed(model: PathLike) -> Speed | None:
    with suppress(StoreError):
        return read_record(Speed, _path(model))
    return None


def cpu_speed() -> Speed:
    """What this CPU does now, busy or not. Loading is slowed as much as this process is kept waiting."""
    matrix, products, start, used = np.ones((768, 768), np.float32), 0, perf_counter(), os.times()
    while (seconds := perf_counter() - start) < _PROBE_SECONDS:
        matrix @ matrix
        products += 1
    running = max(sum(os.times()[:2]) - sum(used[:2]), 0.01)
    return Speed(_EFFICIENCY * products * 2 * len(matrix) ** 3 / seconds, _LOADING * max(1, seconds / running))


def _path(model: PathLike) -> Path:
    """A device and a dtype that the user named have a speed of their own."""
    how = (getattr(model, name, None) for name in ("device", "dtype"))
    return user_folder() / "speeds" / f"{digest(os.fspath(model), *how)}.json"
