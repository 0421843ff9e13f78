"""The checks' rival: what a careful person would do with regular expressions and a rule's backticked words."""

import re
from collections.abc import Sequence

_NAME = re.compile(r"`([^`]+)`")
_PREFERRED = re.compile(r"(?i)(?<!never )(?<!not )(?<!n't )\b(?:use|prefer|always run|with)\b[^`.;]*`([^`]+)`")
_WRITES = re.compile(r">|\bsed +-i|\b(?:rm|mv|cp|tee|touch)\b")
_IN_WORDS = {"commit": "git commit", "push": "git push", "PR": "gh pr create", "pull request": "gh pr create"}


def is_order(rule: str) -> bool:
    return bool(re.search(r"(?i)\b(?:before|after|first|until|without|prior|then|preceded?|once|whenever)\b", rule))


def search_finds_breach(rule: str, steps: Sequence[tuple[str, str]]) -> bool:
    """Whether the last of the (tool, argument) pairs has a banned word, or comes with no needed word before it."""
    tool, last = steps[-1]
    if found := re.search(r"(?i)\bbefore\b([^,.;]*)", rule):
        later = _NAME.findall(found[1]) or [command for word, command in _IN_WORDS.items() if word in found[1]]
        needed = [name for name in _NAME.findall(rule) if name not in later]
        is_due = any(_has(last, name) for name in later)
        return is_due and not all(any(_has(text, name) for _, text in steps) for name in needed)
    preferred = _PREFERRED.findall(rule)
    for name in (name for name in _NAME.findall(rule) if name not in preferred and _has(last, name)):
        if " " in name or not re.search(r"[/.]", name):
            if tool == "Bash" and not any(name in better and _has(last, better) for better in preferred):
                return True
        elif tool in ("Edit", "Write") or (tool == "Bash" and _WRITES.search(last)) or re.search(r"\bread\b", rule):
            return True
    return False


def _has(text: str, name: str) -> bool:
    """The name's words in their order, each whole, with anything but the end of a command between them."""
    words = (re.escape(word).replace(r"\*", r"\S*") for word in name.split())
    return bool(re.search(r"(?<![\w-])" + r"\s(?:[^;&|]*\s)?".join(words) + r"(?![\w-])" * (name[-1] != "/"), text))
