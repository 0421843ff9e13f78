"""The keys and values of external entries: one safetensors file for each model and entry."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from agmr.cache.files import publish, reading, seal, unseal
from agmr.interp.errors import NewerFormatError, StoreError
from agmr.interp.records import ModelInfo, digest

_ADVICE = "Delete it, and its entry is encoded again."


@dataclass(frozen=True)
class _KeysRecord:
    """A file's metadata. `key` stands for the tokens that were encoded."""

    model: ModelInfo
    key: str
    checksum: str


@dataclass(frozen=True)
class KeyFolder:
    path: Path

    def get(self, model: ModelInfo, key: str) -> np.ndarray | None:
        if not (path := self.file(model, key)).exists():
            return None
        record, states = read_keys(path)
        if record.model != model:
            raise StoreError(f"{path} is from {_named(record.model)}, not from {_named(model)}. {_ADVICE}")
        if record.key != key:
            raise StoreError(f"{path} has the keys and values of another entry. {_ADVICE}")
        return states

    def put(self, model: ModelInfo, key: str, states: np.ndarray) -> None:
        record = seal(_KeysRecord(model, key, _checksum(states))).decode()
        publish(self.file(model, key), save({"states": states}, metadata={"record": record}))

    def file(self, model: ModelInfo, key: str) -> Path:
        return self.path / digest(model.identity) / f"{key}.safetensors"


def read_keys(path: Path) -> tuple[_KeysRecord, np.ndarray]:
    try:
        with reading(path):
            return _read(path)
    except NewerFormatError:
        raise
    except StoreError as error:
        raise StoreError(f"{error}. {_ADVICE}") from error


def _read(path: Path) -> tuple[_KeysRecord, np.ndarray]:
    try:
        with safe_open(path, "np") as file:
            record = unseal(_KeysRecord, file.metadata()["record"].encode())
            states = file.get_tensor("states")
    except SafetensorError as error:
        raise ValueError(str(error)) from error
    if _checksum(states) != record.checksum:
        raise ValueError("its checksum does not match")
    return record, states


def _checksum(states: np.ndarray) -> str:
    return digest(states.dtype.str, states.shape, hashlib.sha256(states.data).hexdigest())


def _named(model: ModelInfo) -> str:
    return f"{model.name} ({model.dtype}, revision {model.revision[:12]})"
