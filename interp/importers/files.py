"""Read the user's own files."""

import logging
import sys
from io import BytesIO
from pathlib import Path

from agmr.interp.errors import InputError
from agmr.interp.importers.text import MAX_BYTES, decode, encoding_of, guess_notes

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIECE = 1 << 16


def read_text(path: Path, *, limited: bool = True) -> str:
    """A guessed encoding gets a warning. A benchmark's data may be of any size, and so is not `limited`."""
    content = read_bytes(path, limited=limited)
    text = decode(content, str(path), encoding := encoding_of(content))
    for note in guess_notes(str(path), encoding, text):
        logging.getLogger(__name__).warning("%s", note)
    return text


def read_bytes(path: Path, *, limited: bool = True) -> bytes:
    """A `.zst` file is unpacked, and the limit holds for what comes out."""
    try:
        if not limited:
            return path.read_bytes()
        require_size(path.stat().st_size, path)
        content = BytesIO()
        with zstd.open(path) if path.suffix.lower() == ".zst" else path.open("rb") as file:
            # In pieces, since a pipe's size is not known, and one read up to the limit would reserve that much memory.
            while piece := file.read(_PIECE):
                require_size(content.tell() + content.write(piece), path)
        return content.getvalue()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (zstd.ZstdError, EOFError) as error:
        raise InputError(f"{path}: cannot unpack it as Zstandard: {error}") from error


def require_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB; split it")
