"""Read users' logs, from files, folders or Python values. No model is needed."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agmr.app.setup.settings import PathLike
from agmr.interp.errors import InputError
from agmr.interp.importers.episodes import MemoryChoice, to_episode
from agmr.interp.importers.folders import OnSkip as OnSkip
from agmr.interp.importers.folders import logs_at
from agmr.interp.importers.logs import read_log_value
from agmr.interp.importers.messages import Log
from agmr.interp.importers.rule_files import read_rule_files
from agmr.interp.importers.text import tidy
from agmr.interp.records import Episode

Logs = PathLike | Sequence[Any] | Mapping[str, Any]


def warn_skipped(file: str, reason: str) -> None:
    logging.getLogger(__name__).warning("skipped %s: %s", file, reason)


def read_logs(
    path_or_messages: Logs,
    *,
    memory: PathLike | Sequence[PathLike] | None = None,
    insert_memory: bool = False,
    memory_messages: Sequence[int] = (),
    memory_tools: Sequence[str] = (),
    skipped: OnSkip = warn_skipped,
) -> list[Episode]:
    """The episodes in a file, a folder, a list of those, or a log's parsed JSON, such as a list of messages.

    The memory is the system prompt, unless `memory` names the agent's rule files, `memory_messages` some messages by
    number, or `memory_tools` the tools whose results are retrieved chunks. `skipped(file, reason)` is told of each file
    in a folder that is empty, damaged or no log; such a file is an error when it is named itself.
    """
    paths = [memory] if isinstance(memory, str | os.PathLike) else memory or ()
    if insert_memory and not paths:
        raise InputError("--insert-memory needs a file: give --memory FILE")
    choice = MemoryChoice(read_rule_files(map(str, paths)), insert_memory, memory_messages, memory_tools)
    return [to_episode(log, origin, choice) for origin, log in _logs(path_or_messages, skipped)]


def _logs(given: Logs, skipped: OnSkip) -> Iterator[tuple[str, Log]]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(paths, Mapping) or not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        yield from (("messages", log) for log in read_log_value(tidy(_plain(given), "messages"), "messages"))
        return
    for path in paths:
        yield from logs_at(Path(path), skipped)


def _plain(value: Any) -> Any:
    """A client's own message objects sit in users' lists beside dictionaries."""
    return (
        [item.model_dump() if hasattr(item, "model_dump") else item for item in value]
        if isinstance(value, list)
        else value
    )
