"""Write the user's files, whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from agmr.interp.errors import InputError


def write_bytes(path: Path, content: bytes, scratch: Path | None = None) -> None:
    with staged({path: content}, scratch) as finish:
        finish()


@contextmanager
def staged(contents: Mapping[Path, bytes], scratch: Path | None = None) -> Iterator[Callable[[], None]]:
    """Write each new content to a temporary file, so that a full disk is met before any change. `finish` swaps them in.

    Temporary files go into `scratch`, or else beside their files. A file keeps its mode, its owner and its links.
    A pipe or a device has nothing to lose, and is written to.
    """
    temporaries: dict[Path, Path] = {}

    def finish() -> None:
        for path, content in contents.items():
            with _writing(path):
                if path in temporaries:
                    _swap(temporaries[path], Path(os.path.realpath(path)), content)
                else:
                    path.write_bytes(content)

    with ExitStack() as stack:
        for path, content in contents.items():
            with _writing(path):
                if path.is_file() or not path.exists():
                    real = Path(os.path.realpath(path))
                    sweep(real.parent)
                    temporaries[path] = stack.enter_context(_temporary(real, content, scratch or real.parent))
        yield finish


def sweep(folder: Path) -> None:
    """Remove the temporary files that killed processes left."""
    for path in folder.glob(".agmr-*.tmp"):
        writer = path.name.split("-")[1]
        if not (writer.isdecimal() and psutil.pid_exists(int(writer))):
            with suppress(OSError):
                path.unlink()


@contextmanager
def _temporary(real: Path, content: bytes, folder: Path) -> Iterator[Path]:
    temporary = folder / f".agmr-{os.getpid()}-{secrets.token_hex(8)}.tmp"
    try:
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
        yield temporary
    finally:
        with suppress(OSError):
            temporary.unlink()


def _swap(temporary: Path, real: Path, content: bytes) -> None:
    if real.exists() and real.stat().st_nlink > 1:  # a rename would leave the file's other names with the old content
        temporary.unlink()  # which frees the room that it has shown to be there
        with real.open("r+b") as file:
            file.write(content)
            file.truncate()
            os.fsync(file.fileno())
        return
    try:
        temporary.replace(real)
    except OSError as error:
        if error.errno != errno.EXDEV or temporary.parent == real.parent:
            raise
        write_bytes(real, content)  # the scratch folder is on another file system


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
