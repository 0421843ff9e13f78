"""Episodes and head scores as HDF5 files that plain h5py reads. docs/store.md gives the layout."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from io import BytesIO
from pathlib import Path
from time import time
from typing import Any, Literal

import h5py
import numpy as np

from agmr.cache.files import FORMAT, reading, require_format, seal, unseal
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.records import (
    Ablation,
    AblationMethod,
    Analysis,
    Control,
    Episode,
    Head,
    HeadMethod,
    HeadScores,
    Influence,
    ModelInfo,
    Pattern,
    Query,
    Reach,
    Steering,
    Utilization,
)

_ARRAYS = ("attention", "token_attention", "split", "prompt_tokens", "arrival", "token_segment")


@dataclass(frozen=True)
class Summary:
    """An episode's header, which reads without the rest."""

    id: str
    created: float
    origin: str
    task: str
    description: str
    model: str
    proxy: bool
    memory: str
    memory_version: str
    memory_tokens: int
    steps: int
    reward: float | None
    patterns: tuple[Pattern, ...] = ()  # filled in by the store, from the episode's findings


@dataclass(frozen=True)
class _EpisodeRecord:
    episode: Episode
    model: ModelInfo
    heads: tuple[Head, ...]
    query: Query
    tokens: tuple[str, ...]
    steering: Steering = ()


@dataclass(frozen=True)
class _HeadsRecord:
    model: ModelInfo
    method: HeadMethod | Literal["imported"]
    query: Query
    supervision: str
    pairs: int
    controls: tuple[Control, ...]


@dataclass(frozen=True)
class _AblationRecord:
    method: AblationMethod


@dataclass(frozen=True)
class _InfluenceRecord:
    reach: Reach
    wanted: tuple[str, ...]


def encode_episode(analysis: Analysis) -> bytes:
    episode, u = analysis.episode, analysis.utilization
    summary = Summary(
        id=analysis.id,
        created=time(),
        origin=episode.origin,
        task=episode.task.id,
        description=episode.task.description[:300],
        model=analysis.model.name,
        proxy=analysis.proxy,
        memory=episode.memory.name,
        memory_version=episode.memory.version,
        memory_tokens=u.memory_tokens,
        steps=len(episode.steps),
        reward=episode.reward,
    )
    record = _EpisodeRecord(episode, analysis.model, u.heads, u.query, u.tokens, analysis.steering)
    arrays = {name: getattr(u, name) for name in _ARRAYS}
    return _encode({"summary": _text(summary), "record": _text(record), "C": utilization_matrix(u), **arrays})


def read_summary(path: Path) -> Summary:
    with _open(path) as file:
        return unseal(Summary, file["summary"][()].tobytes())


def read_episode(path: Path) -> Analysis:
    with _open(path) as file:
        summary = unseal(Summary, file["summary"][()].tobytes())
        record = unseal(_EpisodeRecord, file["record"][()].tobytes())
        file["C"][()]  # derived, and only there for other readers, but its checksum must hold too
        utilization = Utilization(
            heads=record.heads,
            query=record.query,
            tokens=record.tokens,
            memory_tokens=summary.memory_tokens,
            **{name: file[name][()] for name in _ARRAYS},
        )
    return Analysis(summary.id, record.episode, record.model, utilization, steering=record.steering)


def encode_heads(heads: HeadScores) -> bytes:
    record = _HeadsRecord(**{field.name: getattr(heads, field.name) for field in fields(_HeadsRecord)})
    return _encode({"record": _text(record), "scores": heads.scores, "resamples": heads.resamples})


def read_heads(path: Path) -> HeadScores:
    with _open(path) as file:
        record = unseal(_HeadsRecord, file["record"][()].tobytes())
        return HeadScores(file["scores"][()], file["resamples"][()], **vars(record))


def encode_ablation(ablation: Ablation) -> bytes:
    record = _text(_AblationRecord(ablation.method))
    return _encode({"record": record, "drops": ablation.drops, "log_probs": ablation.log_probs})


def read_ablation(path: Path) -> Ablation:
    with _open(path) as file:
        record = unseal(_AblationRecord, file["record"][()].tobytes())
        return Ablation(record.method, file["drops"][()], file["log_probs"][()])


def encode_influence(influence: Influence) -> bytes:
    record = _text(_InfluenceRecord(influence.reach, influence.wanted))
    return _encode({"record": record, "influence": influence.values, "margins": influence.margins})


def read_influence(path: Path) -> Influence:
    with _open(path) as file:
        record = unseal(_InfluenceRecord, file["record"][()].tobytes())
        return Influence(record.reach, file["influence"][()], file["margins"][()], record.wanted)


def _text(record: object) -> Any:
    """JSON as bytes, because HDF5 strings refuse NUL."""
    return np.frombuffer(seal(record), np.uint8)


def _encode(datasets: Mapping[str, Any]) -> bytes:
    # Built in memory: h5py can crash the process when it meets a full disk itself.
    buffer = BytesIO()
    with h5py.File(buffer, "w", libver="v110") as file:  # from 1.10 on, HDF5 checksums its own metadata
        file.attrs["format"] = FORMAT
        for name, data in datasets.items():
            checked = {"fletcher32": True, "compression": "gzip"} if data.size else {}
            file.create_dataset(name, data=data, **checked)
    return buffer.getvalue()


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    with reading(path), h5py.File(path, "r", locking=False) as file:
        require_format(int(file.attrs["format"]))
        yield file
