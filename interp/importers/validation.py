"""Check what users give: JSON values as typed records, and servers' addresses."""

from functools import cache
from typing import Any
from urllib.parse import urlsplit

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


def is_plain_url(url: str) -> bool:
    """Whether it is an HTTP address with no place for a secret: it will stand in messages and in the store."""
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018  this checks it
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and "@" not in parts.netloc and not parts.query
