"""The log formats. A new one is a new file in `formats/`, with a function under one of these decorators."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agmr.interp.importers import formats
from agmr.interp.importers.values import Object

if TYPE_CHECKING:
    from agmr.interp.importers.messages import Log

Reader = Callable[[Any, str, str], Iterable["Log"]]
"""From parsed JSON or text, the log's name and its place for errors, to the conversations in it."""
Dialect = Callable[[Object], list[Any] | None]
"""From a message or a block of one to those that `messages.py` reads, or None if it is not of this dialect."""
Unpacker = Callable[[Path], Any]
"""From an archive or a folder that is one log to its parsed JSON."""
_formats: list[tuple[bool, Callable[[Any], bool], Reader]] = []
_dialects: list[Dialect] = []
_bundles: list[tuple[Callable[[Path], bool], Unpacker]] = []


def log_format(recognises: Callable[[Any], bool], generic: bool = False) -> Callable[[Reader], Reader]:
    """A `generic` format is tried after all those that have marks of their own."""

    def register(read: Reader) -> Reader:
        _formats.append((generic, recognises, read))
        _formats.sort(key=lambda entry: entry[0])
        return read

    return register


def dialect(translate: Dialect) -> Dialect:
    """A dialect is understood wherever messages stand: in a bare list, a request or a trace."""
    _dialects.append(translate)
    return translate


def log_bundle(recognises: Callable[[Path], bool]) -> Callable[[Unpacker], Unpacker]:
    def register(unpack: Unpacker) -> Unpacker:
        _bundles.append((recognises, unpack))
        return unpack

    return register


def reader_for(value: Any) -> Reader | None:
    _import_formats()
    return next((read for _, recognises, read in _formats if recognises(value)), None)


def translated(value: Any) -> list[Any]:
    _import_formats()
    for translate in _dialects if isinstance(value, dict) else ():
        if (items := translate(value)) is not None:
            return items
    return [value]


def unpacker_for(path: Path) -> Unpacker | None:
    _import_formats()
    return next((unpack for recognises, unpack in _bundles if recognises(path)), None)


@cache
def _import_formats() -> None:
    for module in pkgutil.iter_modules(formats.__path__):
        import_module(f"{formats.__name__}.{module.name}")
