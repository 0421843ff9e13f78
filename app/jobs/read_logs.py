"""Read users' logs, from files, folders or Python values. No model is needed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agmr.app.setup.settings import PathLike
from agmr.interp.errors import InputError
from agmr.interp.importers.episodes import MemoryChoice, MemoryFile, to_episode
from agmr.interp.importers.files import read_text
from agmr.interp.importers.logs import read_log_text, read_log_value
from agmr.interp.importers.memories import memory_text
from agmr.interp.importers.messages import Log
from agmr.interp.importers.text import tidy
from agmr.interp.records import Episode

Logs = PathLike | Sequence[Any] | Mapping[str, Any]
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".txt", ".log")


def read_logs(
    path_or_messages: Logs,
    *,
    memory: PathLike | None = None,
    insert_memory: bool = False,
    memory_messages: Sequence[int] = (),
    memory_tools: Sequence[str] = (),
) -> list[Episode]:
    """The episodes in a file, a folder, a list of those, or a log's parsed JSON, such as a list of messages.

    The memory is the system prompt, unless `memory` names a file that the prompt holds, `memory_messages` some
    messages by number, or `memory_tools` the tools whose results are retrieved chunks.
    """
    if insert_memory and memory is None:
        raise InputError("--insert-memory needs a file: give --memory FILE")
    file = None if memory is None else MemoryFile(str(memory), memory_text(read_text(Path(memory)), str(memory)))
    choice = MemoryChoice(file, insert_memory, memory_messages, memory_tools)
    return [to_episode(log, origin, choice) for origin, log in _logs(path_or_messages)]


def _logs(given: Logs) -> Iterator[tuple[str, Log]]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(paths, Mapping) or not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        yield from (("messages", log) for log in read_log_value(tidy(_plain(given), "messages"), "messages"))
        return
    for path in (file for named in paths for file in _files(Path(named))):
        for log in read_log_text(read_text(path), str(path)):
            yield path.name, replace(log, name=path.name + log.name.removeprefix(str(path)))


def _plain(value: Any) -> Any:
    """A client's own message objects sit in users' lists beside dictionaries."""
    return (
        [item.model_dump() if hasattr(item, "model_dump") else item for item in value]
        if isinstance(value, list)
        else value
    )


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    files = sorted(file for file in visible if file.is_file() and file.suffix.lower() in _SUFFIXES)
    if not files:
        raise InputError(f"the folder {path} has no file that ends in {', '.join(_SUFFIXES)}")
    return files
