"""Durable writes: a file is whole or absent, whenever the process dies or the disk fills."""

import json
import logging
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from time import time
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from agmr.cache.earlier import upgraded
from agmr.cache.privacy import make_folder
from agmr.interp.errors import InputError, NewerFormatError, StoreError
from agmr.interp.importers.validation import adapter
from agmr.interp.records import digest

FORMAT = 1
T = TypeVar("T")
_LAST: dict[Path, int] = {}
_NAME = re.compile(r"\w[\w.@-]{0,150}", re.ASCII)


def safe_name(name: str, what: str) -> str:
    """A name that stays inside its folder on every system."""
    if not _NAME.fullmatch(name) or name.endswith("."):
        raise InputError(f"{name!r} cannot name {what}: use up to 150 ASCII letters, digits and . _ @ -")
    return name


def publish(path: Path, content: bytes, *, replace: bool = False) -> bool:
    """Write a file atomically. Without `replace` the first writer wins, and the others get False."""
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        make_folder(path.parent)
        with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            temporary.replace(path)
        elif not _claim(temporary, path):
            return False
        _sync_folder(path.parent)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}. What was stored before is intact.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
    return True


def _claim(temporary: Path, path: Path) -> bool:
    try:
        os.link(temporary, path)
    except FileExistsError:
        return False
    except OSError:  # exFAT and many shares have no hard links. The system frees a lock when its holder dies
        with FileLock(path.with_name(".lock"), poll_interval=0.002):
            if path.exists():
                return False
            temporary.replace(path)
    return True


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a lock file, which the system frees when its holder dies. It raises filelock's Timeout."""
    lock = FileLock(path, timeout=timeout)
    try:
        make_folder(path.parent)
        lock.acquire()
    except Timeout:
        raise
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}. Nothing was changed.") from error
    try:
        yield
    finally:
        lock.release()


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@cache
def _writer() -> str:
    return f"agmr {version('agmr')}"


def seal(record: Any) -> bytes:
    """A record as JSON, with the format version, its provenance and a checksum."""
    kind: Any = type(record)
    data = adapter(kind).dump_python(record, mode="json")
    envelope = {"format": FORMAT, "writer": _writer(), "created": time(), "data": data}
    return json.dumps({**envelope, "checksum": digest(envelope)}).encode()


def unseal(kind: type[T], content: bytes) -> T:
    record: T = _unseal_dated(kind, content)[1]
    return record


def _unseal_dated(kind: Any, content: bytes) -> tuple[float, Any]:
    envelope = json.loads(content)
    require_format(envelope["format"])
    if envelope.pop("checksum") != digest(envelope):
        raise ValueError("its checksum does not match")
    return envelope["created"], adapter(kind).validate_python(upgraded(envelope["data"]))


def require_format(found: int) -> None:
    if found > FORMAT:
        raise NewerFormatError(f"it has store format {found}, and this agmr reads up to {FORMAT}. Upgrade agmr.")


def read_record(kind: type[T], path: Path) -> T:
    with reading(path):
        return unseal(kind, path.read_bytes())


def read_dated(kind: Any, path: Path) -> tuple[float, Any]:
    """A record, after the time at which it was written."""
    with reading(path):
        return _unseal_dated(kind, path.read_bytes())


def append(folder: Path, record: Any) -> int:
    """Add a record to a log of numbered files, and return its number."""
    number, content = last_number(folder) + 1, seal(record)
    while not publish(numbered(folder, number), content):
        number += 1
    return number


def last_number(folder: Path) -> int:
    """That of a log's last record, or 0. A log only grows, so it is listed once and then followed."""
    number = _LAST.get(key := folder.absolute(), 0)
    if not numbered(folder, number).exists():
        number = max((int(path.stem) for path in log_paths(folder)), default=0)
    while numbered(folder, number + 1).exists():
        number += 1
    _LAST[key] = number
    return number


def numbered(folder: Path, number: int) -> Path:
    return folder / f"{number:06d}.json"


def log_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 6 + ".json"))


@contextmanager
def skipping(tell: Callable[[str], object]) -> Iterator[None]:
    """Go on past a file that does not open, and `tell` why."""
    try:
        yield
    except StoreError as error:
        tell(str(error))


def each_that_opens(read: Callable[[str], T], names: Iterable[str]) -> Iterator[T]:
    for name in names:
        with skipping(lambda why: logging.getLogger(__name__).warning("skipped: %s", why)):
            yield read(name)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    try:
        yield
    except StoreError as error:
        raise type(error)(f"cannot read {path}: {error}") from error
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, AttributeError) as error:
        raise StoreError(f"{path} is damaged: {(str(error) or type(error).__name__).splitlines()[0]}") from error
