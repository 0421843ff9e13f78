"""The log formats. A new one is a new file in `formats/`, with a function under one of these decorators."""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from agmr.interp.importers import formats
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.values import Object

Reader = Callable[[Any, str, str], Iterable[Log]]
"""From parsed JSON or text, the log's name and its place for errors, to the conversations in it."""
Dialect = Callable[[Object], list[Any] | None]
"""From a message or a block of one to those that `messages.py` reads, or None if it is not of this dialect."""
Parse = Callable[[bytes, str], list[Any]]
"""From the bytes of a file, and its place for errors, to its JSON values."""
Unpacker = Callable[[Path, Parse], Any]
"""From an archive or a folder that is one log to its parsed JSON."""


@dataclass
class Formats:
    readers: list[tuple[bool, Callable[[Any], bool], Reader]] = field(default_factory=list)
    dialects: list[Dialect] = field(default_factory=list)
    bundles: list[tuple[Callable[[Path], list[Path]], Unpacker]] = field(default_factory=list)
    side_files: list[Callable[[Path], bool]] = field(default_factory=list)
    suffixes: set[str] = field(default_factory=lambda: {".json", ".jsonl", ".ndjson"})

    def reader_for(self, value: Any) -> Reader | None:
        return next((read for _, recognises, read in self.readers if recognises(value)), None)

    def bundle_at(self, path: Path) -> tuple[list[Path], Unpacker | None]:
        """The files of the bundle at this path, and what reads it."""
        return next(((files, unpack) for files_of, unpack in self.bundles if (files := files_of(path))), ([], None))


_registered = Formats()


@cache
def known_formats() -> Formats:
    for module in pkgutil.iter_modules(formats.__path__):
        import_module(f"{formats.__name__}.{module.name}")
    return _registered


def log_format(
    recognises: Callable[[Any], bool], generic: bool = False, suffixes: Iterable[str] = ()
) -> Callable[[Reader], Reader]:
    """A `generic` format is tried after all the others. Folders are searched for JSON, and for these `suffixes`."""

    def register(read: Reader) -> Reader:
        _registered.readers.append((generic, recognises, read))
        _registered.readers.sort(key=lambda entry: entry[0])
        _registered.suffixes.update(suffixes)
        return read

    return register


def dialect(translate: Dialect) -> Dialect:
    """A dialect is understood wherever messages stand: in a bare list, a request or a trace."""
    _registered.dialects.append(translate)
    return translate


def log_bundle(files_of: Callable[[Path], list[Path]]) -> Callable[[Unpacker], Unpacker]:
    """`files_of` gives the files that the log at a path consists of, or none if there is no such log."""

    def register(unpack: Unpacker) -> Unpacker:
        _registered.bundles.append((files_of, unpack))
        return unpack

    return register


def side_file(recognises: Callable[[Path], bool]) -> Callable[[Path], bool]:
    """A file that an agent keeps beside its logs, and that holds none of its turns."""
    _registered.side_files.append(recognises)
    return recognises


def translated(value: Any) -> list[Any]:
    for translate in known_formats().dialects if isinstance(value, dict) else ():
        if (items := translate(value)) is not None:
            return items
    return [value]
