"""Logs on disk: a file, an archive, or a folder in which whatever is no log is skipped."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_text
from agmr.interp.importers.logs import read_log_text, read_log_value
from agmr.interp.importers.messages import Log
from agmr.interp.importers.registry import unpacker_for

OnSkip = Callable[[str, str], None]
"""Is told a file's path and why it was skipped."""
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".txt", ".log", ".eval")


def logs_at(path: Path, skipped: OnSkip) -> Iterator[tuple[Path, Log]]:
    """Each conversation with its file."""
    if not path.is_dir() or unpacker_for(path):
        yield from _read(path)
        return
    found, reasons = False, list[str]()

    def skip(file: Path, reason: str) -> None:
        reasons.append(f"{file}: {reason}")
        skipped(str(file), reason)

    for file in _files(path, skip):
        try:
            logs = [(file, log) for _, log in _read(file) if any(m.role == "assistant" for m in log.messages)]
        except InputError as error:
            skip(file, str(error).removeprefix(str(file)).lstrip(",: ").replace("is empty", "it is empty", 1))
            continue
        if not logs:
            skip(file, "it has no turn of the assistant")
        found = found or bool(logs)
        yield from logs
    if not found:
        files = f"Skipped: {len(reasons)}, such as {reasons[0]}" if reasons else "It is empty."
        raise InputError(f"the folder {path} has no file that reads as a log. {files}")


def origin_of(path: Path) -> str:
    """Every conversation of an agent has a folder of the same name, inside one that has the conversation's."""
    return f"{path.resolve().parent.name}/{path.resolve().name}" if path.is_dir() else path.name


def _read(path: Path) -> list[tuple[Path, Log]]:
    name, unpack = origin_of(path), unpacker_for(path)
    logs = read_log_value(unpack(path), name, str(path)) if unpack else read_log_text(read_text(path), name, str(path))
    return [(path, log) for log in logs]


def _files(folder: Path, skip: Callable[[Path, str], None]) -> Iterator[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        return skip(folder, f"cannot read it: {error.strerror}")
    for path in paths:
        if unpacker_for(path) or (path.is_file() and path.suffix.lower() in _SUFFIXES):
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _files(path, skip)
        elif path.is_file():
            skip(path, f"a log's name ends in one of {' '.join(_SUFFIXES)}")
        else:
            skip(path, "it is a link to a folder, or no regular file")
