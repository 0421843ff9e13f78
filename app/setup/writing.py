"""Write the user's files, whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from agmr.interp.errors import InputError


def write_bytes(path: Path, content: bytes) -> None:
    """Whole or not at all."""
    with staged({path: content}) as finish:
        finish()


@contextmanager
def staged(contents: Mapping[Path, bytes]) -> Iterator[Callable[[], None]]:
    """Write each file's new content beside it, so that a full disk is met before any changes. `finish` swaps them in.

    A file keeps its mode and owner, and a symlink stays one. A pipe or a device has nothing to lose, and is written to.
    """
    temporaries: dict[Path, Path] = {}

    def finish() -> None:
        for path, content in contents.items():
            with _writing(path):
                if path in temporaries:
                    temporaries[path].replace(os.path.realpath(path))
                else:
                    path.write_bytes(content)

    try:
        for path, content in contents.items():
            with _writing(path):
                if path.is_file() or not path.exists():
                    real = Path(os.path.realpath(path))
                    temporaries[path] = real.with_name(f".agmr-{secrets.token_hex(8)}.tmp")
                    _write_like(real, temporaries[path], content)
        yield finish
    finally:
        for temporary in temporaries.values():
            with suppress(OSError):
                temporary.unlink()


def _write_like(real: Path, temporary: Path, content: bytes) -> None:
    with temporary.open("xb") as file:
        if real.exists():
            real.open("ab").close()  # a rename would not ask whether the file is read-only
            with suppress(OSError, AttributeError):  # exFAT has no owners or modes, and Windows no chown
                os.chown(temporary, real.stat().st_uid, real.stat().st_gid)
            with suppress(OSError):
                shutil.copystat(real, temporary)
        file.write(content)
        file.flush()
        os.utime(temporary)
        os.fsync(file.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
