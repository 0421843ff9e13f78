"""When a public function fails, name the argument that does not fit its signature, if one does not.

Nothing is checked before a call or after one that works, so whatever acts like the annotated type is accepted.
"""

import builtins
import inspect
import numbers
import os
import re
import reprlib
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from difflib import get_close_matches
from functools import wraps
from types import UnionType
from typing import Any, Literal, Protocol, TypeVar, Union, cast, get_args, get_origin

import numpy as np

from agmr.interp.errors import AgmrError, ArgumentError

F = TypeVar("F", bound=Callable[..., Any])
_ALIKE: dict[Any, Any] = {
    int: numbers.Integral,
    float: numbers.Real,
    bool: (numbers.Integral, np.bool_),
    str: (str, os.PathLike),
    **dict.fromkeys((list, tuple, Sequence), (Sequence, np.ndarray)),
}


class _Unimported(Protocol):
    """Stands for a class that a module imports only for its annotations."""


def checked(function: F) -> F:
    """Of a context manager only the entry is checked, so an error in the user's block stays theirs."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with _blaming(function, arguments, keywords):
            return function(*arguments, **keywords)

    @contextmanager
    @wraps(function)
    def enter(*arguments: Any, **keywords: Any) -> Iterator[Any]:
        with ExitStack() as block:
            with _blaming(function, arguments, keywords):
                entered = block.enter_context(function(*arguments, **keywords))
            yield entered

    is_block = inspect.isgeneratorfunction(inspect.unwrap(function)) and not inspect.isgeneratorfunction(function)
    return cast(F, enter if is_block else call)


@contextmanager
def _blaming(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except AgmrError:
        raise
    except Exception as error:
        if fault := _fault_in_call(inspect.unwrap(function), arguments, keywords):
            raise ArgumentError(f"{function.__qualname__.removesuffix('.__init__')}: {fault}") from error
        raise


def _fault_in_call(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> str:
    signature = inspect.signature(function)
    names = [name for name in signature.parameters if name != "self"]
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        if unknown := next((name for name in keywords if name not in names), None):
            near = get_close_matches(unknown, names, 1)
            return f"there is no argument {unknown!r}. " + (
                f"Use {near[0]!r}?" if near else f"It takes {', '.join(names)}"
            )
        bare = [
            signature.parameters[name].replace(annotation=signature.empty, default=signature.empty) for name in names
        ]
        return f"{error}. It takes {inspect.Signature(bare)}"
    return _first(_named_fault(name, given[name], function) for name in names if name in given)


def _named_fault(name: str, value: Any, function: Any, owner: str = "") -> str:
    """What is wrong with the value of a function's parameter, or with a field of a record in that value."""
    written = function.__annotations__.get(name, Any)
    known = ChainMap(function.__globals__, vars(builtins), defaultdict(lambda: _Unimported))
    try:
        hint = eval(written, {}, known) if isinstance(written, str) else written  # agmr's own annotation
    except TypeError:
        return ""
    if not _fits(value, hint):
        wanted = written if isinstance(written, str) else re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(written))
        return f"`{owner}{name}` must be {wanted}, and is the {type(value).__name__} {reprlib.repr(value)}"
    records = [item for item in (value if isinstance(value, list | tuple) else [value]) if _is_plain_record(item)]
    return _first(
        _named_fault(field, item, inspect.unwrap(type(record).__init__), f"{owner}{name}.")
        for record in records
        for field, item in vars(record).items()
    )


def _is_plain_record(value: Any) -> bool:
    """One of agmr's that users make themselves, such as Settings or an Edit. Results compare by identity."""
    kind = type(value)
    return is_dataclass(kind) and kind.__module__.startswith("agmr.") and "__eq__" in vars(kind)


def _fits(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return isinstance(value, str) and value in parts
    if (
        kind is Any or not isinstance(kind, type) or hasattr(type(value), "__getattr__")
    ):  # a proxy may pass for anything
        return True
    if Protocol in kind.__bases__:
        return callable(value) or type(value).__module__ != "builtins"
    if not isinstance(value, _ALIKE.get(kind, kind)):
        return False
    if kind is Callable and parts and isinstance(parts[0], list):  # type: ignore[comparison-overlap]
        return _takes(value, len(parts[0]))
    if not parts or not issubclass(kind, Iterable) or not isinstance(value, Collection) or kind is np.ndarray:
        return True
    if isinstance(value, Mapping) and len(parts) == 2:
        return all(_fits(key, parts[0]) and _fits(item, parts[1]) for key, item in value.items())
    if kind is tuple and ... not in parts:
        return len(value) == len(parts) and all(map(_fits, value, parts))
    return all(_fits(item, parts[0]) for item in value)


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)  # some built-in functions have no signature
    return True


def _first(faults: Iterable[str]) -> str:
    return next(filter(None, faults), "")
