"""JSON values as typed records."""

from __future__ import annotations

from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from agmr.interp.errors import InputError


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def validated(kind: Any, value: Any, where: str) -> Any:
    """A user's value. The error names the first field that is wrong."""
    try:
        return adapter(kind).validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        place = f", at {'.'.join(map(str, fault['loc']))}" if fault["loc"] else ""
        raise InputError(f"{where}{place}: {fault['msg']}") from None
