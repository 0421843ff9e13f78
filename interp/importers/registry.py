"""The log formats. A new one is a new file in `formats/`, with one function under `@log_format`."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import Any

from agmr.interp.importers import formats
from agmr.interp.importers.messages import Log

Reader = Callable[[Any, str, str], Iterable[Log]]
"""From parsed JSON or text, the log's name and its place for errors, to the conversations in it."""
_formats: list[tuple[bool, Callable[[Any], bool], Reader]] = []


def log_format(recognises: Callable[[Any], bool], generic: bool = False) -> Callable[[Reader], Reader]:
    """A `generic` format is tried after all those that have marks of their own."""

    def register(read: Reader) -> Reader:
        _formats.append((generic, recognises, read))
        _formats.sort(key=lambda entry: entry[0])
        return read

    return register


def reader_for(value: Any) -> Reader | None:
    _import_formats()
    return next((read for _, recognises, read in _formats if recognises(value)), None)


@cache
def _import_formats() -> None:
    for module in pkgutil.iter_modules(formats.__path__):
        import_module(f"{formats.__name__}.{module.name}")
