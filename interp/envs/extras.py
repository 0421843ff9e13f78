"""What the environments that are extras have in common."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

from agmr.interp.errors import EnvError, InputError, install_advice
from agmr.interp.importers.files import read_text
from agmr.interp.importers.text import json_values
from agmr.interp.importers.validation import validated

T = TypeVar("T")


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wrap the imports of an extra."""
    try:
        yield
    except ImportError as error:
        raise EnvError(f"{name} is an extra. {install_advice(name.lower())}") from error


def in_turns(queues: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each queue, then the second of each, and so on."""
    return (entry for round_ in zip_longest(*queues) for entry in round_ if entry is not None)


def read_json(path: Path, shape: Any) -> Any:
    values = json_values(read_text(path, limited=False), str(path))
    if len(values) != 1:
        raise InputError(f"{path} must hold one JSON value, and has {len(values)}")
    return validated(shape, values[0][1], str(path))
