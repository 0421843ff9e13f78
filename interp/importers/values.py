"""Take fields out of parsed JSON. A field of the wrong kind is an InputError, and a missing one is empty."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agmr.interp.errors import InputError

Object = dict[str, Any]


def lowered(value: Object) -> Object:
    return {key.strip().lower(): item for key, item in value.items()}


def first(value: Object, *keys: str) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def text_at(value: Object, *keys: str) -> str:
    return as_text(first(value, *keys))


def word_at(value: Object, key: str) -> str:
    """A keyword, such as a role or a type, in lower case."""
    return text_at(value, key).strip().lower()


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def object_at(value: Object, *keys: str) -> Object:
    """The object under the first of the keys that is there."""
    return next(iter(_objects([found], keys[0], "an object") if (found := first(value, *keys)) else ()), {})


def objects_at(value: Object, *keys: str) -> list[Object]:
    """The list of objects under the first of the keys that is there."""
    return _objects(listed(first(value, *keys) or None), keys[0], "a list of objects")


def dig(value: Any, *path: str) -> Any:
    """An optional detail some objects down, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def has_rows(value: Any, *keys: str) -> bool:
    """Whether this is a list in which some object has all the keys."""
    return isinstance(value, list) and any(isinstance(row, dict) and all(key in row for key in keys) for row in value)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put the place before the cause of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def numbered_rows(rows: list[Any], where: str, noun: str = "entry") -> Iterator[tuple[str, Object]]:
    """Each row with its place for errors."""
    for number, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(f"{where}, {noun} {number}: expected an object, found {shown(row)}")
        yield f"{where}, {noun} {number}", row


def shown(value: Any) -> str:
    return repr(as_text(value)[:40] or "null")


def _objects(items: list[Any], key: str, expected: str) -> list[Object]:
    for item in items:
        if not isinstance(item, dict):
            raise InputError(f"`{key}` should be {expected}, but holds {shown(item)}")
    return items
