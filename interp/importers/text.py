"""Bytes to text, and text to JSON values, as people really save them."""

import codecs
import json
import re
from typing import Any

from agmr.interp.errors import InputError

MAX_BYTES = 512 << 20
MAX_DEPTH = 100
_NON_ASCII = re.compile(rb"[\x80-\xff]")
# Two or more letters, not all ASCII. The second byte of an East Asian character may be any of these.
_FOREIGN_WORD = re.compile(rb"(?<![0-9@-\xff])(?=[0-9@-\xff]{2})[0-9@-\x7f]*+[\x80-\xff][0-9@-\xff]*")
_SAMPLE_BYTES = 1 << 20
_SPACE = re.compile(r"[\s\ufeff\x1a]*")  # joined files leave a BOM between lines, and DOS a Ctrl-Z at the end
_CUT_WORD = re.compile(r"[\w.+\\-]{0,6}\s*")  # what is left of a number, a `true` or an escape
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Caveat(str):
    """A note that part of a file was unread or guessed. It begins with the file's name."""


class Guess(Caveat):
    """A note that a file's encoding was guessed, so that what is not ASCII in it may be garbled."""


class CutOffError(InputError):
    """A file ends in the middle of a line. `whole_lines` is the text before that line."""

    def __init__(self, message: str, whole_lines: str = "") -> None:
        super().__init__(message)
        self.whole_lines = whole_lines


def encoding_of(content: bytes) -> str:
    """Python's name for the encoding. Plain ASCII, and bytes that are no text, count as UTF-8."""
    import chardet  # slow to import, and the hook needs this module

    found = chardet.detect(_sample(content), encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=MAX_BYTES)
    return codecs.lookup(found["encoding"] or "utf-8").name.removesuffix("-sig").replace("ascii", "utf-8")


def is_guess(encoding: str) -> bool:
    """Whether an encoding is one of those that only statistics tell apart."""
    return not codecs.lookup(encoding).name.startswith(("ascii", "utf-"))


def guess_notes(name: str, encoding: str, text: str) -> list[Caveat]:
    """One note if the reading of `text` rests on a guess, or else none."""
    note = f"{name} is not UTF-8, and its encoding was guessed to be {encoding}. Save it as UTF-8."
    return [Guess(note)] if is_guess(encoding) and not text.isascii() else []


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    """The text, with `\\n` line ends. `encoding` is that of `encoding_of`, if the caller has it already."""
    encoding = encoding or encoding_of(content)
    if is_guess(encoding) and _is_damaged_utf8(content):
        encoding = "utf-8"  # whose error names the line
    try:
        text = _with_plain_lines(content.decode(encoding))
    except UnicodeDecodeError as error:
        before = _with_plain_lines(content[: error.start].decode(encoding, "ignore"))
        place = f"{name}, line {line_at(before, len(before))}"
        if error.end >= len(content):
            cause = f"{place}: the text is cut off inside a character. Save it as UTF-8."
            raise CutOffError(cause, before[: before.rfind("\n") + 1]) from error
        raise InputError(f"{place}: the text is not valid {encoding}. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{name}, line {line_at(text, text.index(chr(0)))}: a NUL byte; is this a text file?")
    return text


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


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
            message = f"{name}, line {error.lineno}, column {error.colno}: {cause}{begun}"
            if cut and "\n" not in text[at:].rstrip():
                raise CutOffError(message, text[:at]) from error
            raise InputError(message) from error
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
    return _LONE_SURROGATE.sub("\ufffd", value) if isinstance(value, str) and not value.isascii() else value


def embedded_json(value: Any) -> Any:
    """Traces keep JSON inside strings. Anything else comes back as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return tidy(json.loads(value), "")
        except (ValueError, RecursionError):
            pass
    return value


def _sample(content: bytes) -> bytes:
    """The words that tell encodings apart. Shown the English around them, a detector says Windows-1252 of anything."""
    if b"\0" in content or content.startswith((codecs.BOM_LE, codecs.BOM_BE)):  # these bytes form no words
        return content
    start = max(0, first.start() - 100) if (first := _NON_ASCII.search(content)) else len(content)
    window = content[start : start + _SAMPLE_BYTES]
    foreign = b" ".join([word for word in window.split() if not word.isascii()])  # far less for the pattern to read
    return b" ".join(_FOREIGN_WORD.findall(foreign)) or window


def _is_damaged_utf8(content: bytes) -> bool:
    """UTF-8 with some stray bytes, as joined files have. Any one encoding would garble it."""
    words = _sample(content).split()
    valid = sum(word.decode("utf-8", "ignore").encode() == word and not word.isascii() for word in words)
    return content.startswith(codecs.BOM_UTF8) or valid * 3 >= len(words)


def _with_plain_lines(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _skip(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    return match.end() if match else at
