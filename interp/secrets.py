"""Mask API keys and other credentials in what leaves the store. The patterns are Kingfisher's, which scans offline."""

import logging
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

T = TypeVar("T")
_WORTH_SCANNING = re.compile(r"[\w+/=-]{20}|:\S+@")  # loading the patterns takes a moment, which most output is spared
_JSON_ESCAPE = re.compile(r"\\+[nrt\"]")  # a tool call's arguments are JSON, and its `\n` would join a key's first word
# Kingfisher knows each provider's whole key. These find one that a shortened log cut, or whose provider it lacks.
_UNLISTED = re.compile(
    r"\b((?:sk-|gh[pousr]_|github_pat_|AIza)(?=[\w-]*[\dA-Z])[\w-]{20,}|A[KS]IA[A-Z\d]{16}\b)"
    r"|(?i:(?:key|token|secret|password)[\"' ]*[=:][\"' ]*|bearer )"
    r"((?=[\w+/-]*\d)(?=[\w+/-]*[a-zA-Z])(?=[\w+/-]*[^\W_]{12})[^\W_][\w+/-]{19,}=*)(?![\w.(])"
)


class Secrets:
    """Masks values, and remembers each secret, so that it is counted once and can be put back into a reply."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        self._reported = 0

    def __len__(self) -> int:
        return len(self._masks)

    @property
    def found(self) -> list[str]:
        return list(self._masks)

    def masked(self, value: T) -> T:
        """A text, or a record, list or dictionary, with a mask such as `[masked secret 1]` for each secret in it."""
        texts = list[str]()

        def collect(text: str) -> str:
            texts.append(text)
            return text

        _with_texts(value, collect)
        for secret in _find("\n".join(dict.fromkeys(texts))):
            self._masks.setdefault(secret, f"[masked secret {len(self) + 1}]")
        return _replaced(value, self._masks)

    def include(self, other: "Secrets") -> None:
        """Count what another has masked."""
        self._masks = other._masks | self._masks

    def restored(self, value: T) -> T:
        return _replaced(value, {mask: secret for secret, mask in self._masks.items()})

    def report(self) -> None:
        """Say how many were masked since the last report."""
        if count := len(self) - self._reported:
            logging.getLogger(__name__).warning("Masked %d secret%s, such as API keys.", count, "s" * (count > 1))
        self._reported = len(self)


def masked(value: T) -> T:
    """The value without its secrets, whose number is logged."""
    secrets = Secrets()
    value = secrets.masked(value)
    secrets.report()
    return value


def _find(text: str) -> list[str]:
    """In the order of the text. A secret that is only ever a part of another is not listed."""
    if not _WORTH_SCANNING.search(text):
        return []
    text = "\n".join(dict.fromkeys([text, _JSON_ESCAPE.sub(" ", text)]))
    found = {finding.secret for finding in _scanner().scan(text.encode(errors="replace")) if finding.visible}
    found |= {match[1] or match[2] for match in _UNLISTED.finditer(text)}
    alone = (s for s in found if text.count(s) > sum(text.count(other) for other in found - {s} if s in other))
    return sorted(alone, key=text.index)


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules(confidence="low"), base64=False)


def _replaced(value: T, replacements: dict[str, str]) -> T:
    pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))
    return _with_texts(value, lambda text: pattern.sub(lambda m: replacements[m[0]], text)) if replacements else value


def _with_texts(value: T, change: Callable[[str], str]) -> T:
    def changed(part: Any) -> Any:
        if isinstance(part, str):
            return change(part)
        if isinstance(part, dict):
            return {key: changed(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return type(part)(map(changed, part))
        if is_dataclass(part) and not isinstance(part, type):
            return replace(part, **{f.name: changed(getattr(part, f.name)) for f in fields(part) if f.init})
        return part

    return changed(value)  # type: ignore[no-any-return]
