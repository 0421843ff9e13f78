"""Bytes to text, and text to JSON values, as people really save them."""

from __future__ import annotations

import codecs
import json
import re
from typing import Any

from agmr.interp.errors import InputError

MAX_BYTES = 512 << 20
MAX_DEPTH = 100
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SPACE = re.compile(r"[\s\ufeff\x1a]*")  # joined files leave a BOM between lines, and DOS a Ctrl-Z at the end
_CUT_WORD = re.compile(r"[\w.+\\-]{0,6}\s*")  # what is left of a number, a `true` or an escape
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def decode(content: bytes, name: str) -> str:
    """The text, with `\\n` line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "ignore").count("\n") + 1
        cause = "is cut off inside a character" if error.end >= len(content) else f"is not valid {encoding}"
        raise InputError(f"{name}, line {line}: the text {cause}. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(
            f"{name}, line {text.count(chr(10), 0, text.index(chr(0))) + 1}: a NUL byte; is this a text file?"
        )
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(content: bytes) -> str:
    for bom, encoding in _BOMS:
        if content.startswith(bom):
            return encoding
    head = content[:200]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return encoding
    # High bytes that never form one UTF-8 character come from a Windows editor. A mixture is ambiguous, and fails.
    return "cp1252" if content.decode("utf-8", "ignore").isascii() else "utf-8"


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
