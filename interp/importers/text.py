"""Bytes to text, and text to JSON values, as people really save them."""

from __future__ import annotations

import codecs
import json
import re
from typing import Any

import chardet

from agmr.interp.errors import InputError

MAX_BYTES = 512 << 20
MAX_DEPTH = 100
# Given every code page, a detector takes a Western file with one accent for Greek, Baltic or Japanese.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251")
_UTF8_AS_1252 = re.compile("[ÂÃ][\xa0-\xbf]|[â-ð][\xa0-\xbf\u0152-\u2122]{2}")
_SPACE = re.compile(r"[\s\ufeff\x1a]*")  # joined files leave a BOM between lines, and DOS a Ctrl-Z at the end
_CUT_WORD = re.compile(r"[\w.+\\-]{0,6}\s*")  # what is left of a number, a `true` or an escape
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def decode(content: bytes, name: str) -> str:
    """The text, with `\\n` line ends, from UTF-8, UTF-16, UTF-32, Windows-1252 or Windows-1251."""
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "ignore").count("\n") + 1
        cause = "is cut off inside a character" if error.end >= len(content) else f"is not valid {encoding}"
        raise InputError(f"{name}, line {line}: the text {cause}. Save it as UTF-8.") from error
    if encoding == "cp1252" and (mixed := _UTF8_AS_1252.search(text)):
        line = text.count("\n", 0, mixed.start()) + 1
        raise InputError(f"{name}, line {line}: this is UTF-8, and other bytes of the file are not. Save it as UTF-8.")
    if "\0" in text:
        raise InputError(
            f"{name}, line {text.count(chr(10), 0, text.index(chr(0))) + 1}: a NUL byte; is this a text file?"
        )
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(content: bytes) -> str:
    """Python's name for the encoding. Plain ASCII, and bytes that fit none, count as UTF-8."""
    found = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    return codecs.lookup(found["encoding"] or "utf-8").name.removesuffix("-sig")


def json_values(text: str, name: str) -> list[tuple[int, Any]]:
    """Each top-level value of JSON or JSONL, with the line that it starts on."""
    decoder, values = json.JSONDecoder(strict=False), []
    line, counted, at = 1, 0, _skip(text, 0)
    while at < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            cut = _CUT_WORD.fullmatch(text, error.pos) or error.msg.startswith("Unterminated")
            cause = "the file ends in the middle of a JSON value; is it cut off?" if cut else f"bad JSON: {error.msg}"
            if text.startswith(("]", "}"), error.pos) and text[: error.pos].rstrip().endswith(","):
                cause = "bad JSON: a comma stands before a closing bracket"
            begun = "" if error.lineno == line else f" (the value begins on line {line})"
            raise InputError(f"{name}, line {error.lineno}, column {error.colno}: {cause}{begun}") from error
        except RecursionError:
            raise InputError(f"{name}, line {line}: JSON nested deeper than the limit of {MAX_DEPTH}") from None
        except ValueError as error:
            raise InputError(f"{name}, line {line}: bad JSON: {error}") from error
        values.append((line, tidy(value, f"{name}, line {line}")))
        at = _skip(text, at)
    return values


def tidy(value: Any, where: str, depth: int = 0) -> Any:
    """Check the nesting, and replace half an emoji, which a logger leaves when it truncates and no tokenizer takes."""
    if depth > MAX_DEPTH:
        raise InputError(f"{where}: JSON nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(value, dict):
        return {tidy(str(key), where): tidy(item, where, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [tidy(item, where, depth + 1) for item in value]
    return _LONE_SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


def embedded_json(value: Any) -> Any:
    """Traces keep JSON inside strings. Anything else comes back as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return tidy(json.loads(value), "")
        except (ValueError, RecursionError):
            pass
    return value


def _skip(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    return match.end() if match else at
