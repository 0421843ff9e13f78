"""Take fields out of parsed JSON. A field of the wrong kind is an InputError, and a missing one is empty."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from agmr.interp.errors import InputError

Object = dict[str, Any]


class ListedObject(Object):
    """An object of a list, with its place for errors."""

    def __init__(self, value: Any, place: str) -> None:
        if not isinstance(value, dict):
            raise InputError(f"{place}: expected an object, found {shown(value)}")
        super().__init__(value)
        self.place = place


def lowered(value: Object) -> Object:
    return {key.strip().lower(): item for key, item in value.items()}


def first(value: Object, *keys: str) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def text_at(value: Object, *keys: str) -> str:
    return as_text(first(value, *keys))


def first_text(rows: Iterable[Object], key: str) -> str:
    """The field's text in the first row that has some."""
    return next((row[key] for row in rows if row.get(key) and isinstance(row[key], str)), "")


def word_at(value: Any, key: str) -> str:
    """A keyword, such as a role or a type, in lower case."""
    return as_text(dig(value, key)).strip().lower()


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def object_at(value: Object, *keys: str) -> Object:
    """The object under the first of the keys that is there."""
    if not isinstance(found := first(value, *keys) or {}, dict):
        raise InputError(f"`{keys[0]}` should be an object, but holds {shown(found)}")
    return found


def objects_at(value: Object, *keys: str) -> list[Object]:
    """The list of objects under the first of the keys that is there."""
    return [*rows_in(first(value, *keys) or None, f"`{keys[0]}`")]


def rows_in(value: Any, where: str, noun: str = "entry") -> list[ListedObject]:
    """A list of objects, or a lone one."""
    return [ListedObject(item, f"{where}, {noun} {number}") for number, item in enumerate(listed(value))]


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


def shown(value: Any) -> str:
    return repr(as_text(value)[:40] or "null")
