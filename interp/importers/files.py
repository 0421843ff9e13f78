"""Read and write the user's own files."""

from __future__ import annotations

from pathlib import Path

from agmr.interp.errors import InputError
from agmr.interp.importers.text import MAX_BYTES, decode


def read_text(path: Path, *, limited: bool = True) -> str:
    """A benchmark's own data may be of any size."""
    return decode(read_bytes(path, limited=limited), str(path))


def read_bytes(path: Path, *, limited: bool = True) -> bytes:
    try:
        if not limited:
            return path.read_bytes()
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if too_large or len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    return content


def write_bytes(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
