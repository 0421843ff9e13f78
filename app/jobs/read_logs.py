"""Read users' logs, from files, folders or Python values. No model is needed."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agmr.app.setup.settings import PathLike
from agmr.interp.errors import ArgumentError, InputError
from agmr.interp.importers.episodes import MemoryChoice, to_episode
from agmr.interp.importers.folders import OnSkip as OnSkip
from agmr.interp.importers.folders import logs_at
from agmr.interp.importers.logs import origin_of, read_log_value
from agmr.interp.importers.rule_files import read_rule_files
from agmr.interp.importers.text import tidy
from agmr.interp.records import Episode

Logs = PathLike | Sequence[Any] | Mapping[str, Any]
Files = PathLike | Sequence[PathLike] | None


def warn_skipped(file: str, reason: str) -> None:
    logging.getLogger(__name__).warning("skipped %s: %s", file, reason)


def read_logs(
    path_or_messages: Logs,
    *,
    memory: PathLike | Sequence[PathLike] | None = None,
    insert_memory: bool = False,
    memory_messages: Sequence[int] = (),
    memory_tools: Sequence[str] = (),
    episode: str | None = None,
    skipped: OnSkip = warn_skipped,
) -> list[Episode]:
    """The episodes in a file, a folder, a list of those, or a log's parsed JSON, such as a list of messages.

    The memory is the system prompt, unless `memory` names the agent's rule files, `memory_messages` some messages by
    number, or `memory_tools` the tools whose results are retrieved chunks. `skipped(file, reason)` is told of each file
    in a folder that is empty, damaged or no log; such a file is an error when it is named itself. `episode` picks one
    conversation by its name.
    """
    choice = memory_choice(memory, insert_memory, memory_messages, memory_tools)
    found = [log for _, log in each_log(path_or_messages, choice, skipped)]
    if not (named := [log for log in found if episode in (None, log.task.id)]) and found:
        raise InputError(f"no conversation is named {episode!r}; the first is {found[0].task.id!r}")
    return named


def memory_choice(
    memory: PathLike | Sequence[PathLike] | None,
    insert: bool = False,
    messages: Sequence[int] = (),
    tools: Sequence[str] = (),
) -> MemoryChoice:
    if insert and not memory:
        raise InputError("--insert-memory needs a file: give --memory FILE")
    return MemoryChoice(read_rule_files(named_paths(memory)), insert, messages, tools)


def each_log(
    given: Logs, choice: MemoryChoice, skipped: OnSkip, *, empty: OnSkip | None = None
) -> Iterator[tuple[str, Episode]]:
    """Each episode with its file's path, reading one file at a time.

    `skipped` is told of each file in a folder that may be a log and was not read. `empty`, by default the same
    function, is told of those that surely hold nothing to judge.
    """
    if not (paths := named_paths(given)):
        try:
            logs = read_log_value(tidy(_plain(given), "messages"), "messages")
        except TypeError as error:
            raise ArgumentError(f"a log is a path or JSON values, such as a list of messages: {error}") from error
        yield from (("messages", to_episode(log, "messages", choice)) for log in logs)
    for path in paths:
        for file, log in logs_at(Path(path), skipped, empty or skipped):
            yield str(file), to_episode(log, origin_of(file), choice)


def named_paths(given: Logs | None) -> tuple[str, ...]:
    """A path or several. A log's own values name none."""
    paths = [given] if isinstance(given, str | os.PathLike) else given or ()
    are_paths = not isinstance(paths, Mapping) and all(isinstance(path, str | os.PathLike) for path in paths)
    return tuple(str(os.fspath(path)) for path in paths) if are_paths else ()


def _plain(value: Any) -> Any:
    """A client's own message objects sit in users' lists beside dictionaries."""
    return (
        [item.model_dump() if hasattr(item, "model_dump") else item for item in value]
        if isinstance(value, list)
        else value
    )
