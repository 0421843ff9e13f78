"""Short labels that tell one rule, or one tool call, from its neighbours."""

import json
import re
from contextlib import suppress

from agmr.interp.records import Step

_CALL = re.compile(r"^([\w.-]+)\((\{.*\})\)$", re.MULTILINE)
_MARKUP = re.compile(r"\A\s*(?:[-*+]\s+|```\w*\s+)|(?<![\w/*])\*\*(?=\w)|(?<=[^\s/*])\*\*(?![\w/*])")
_LONG_PATH = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:|~)?(?:[/\\][\w.@-]+){2,}[/\\](?=[\w.@-])")
_TELLING = ("command", "cmd", "pattern", "query", "url", "file_path", "path", "description")


def rule_label(text: str) -> str:
    """The text without its bullet, its opening code fence and its bold marks."""
    return _MARKUP.sub("", text)


def action_label(action: str) -> str:
    """Each tool call as its name and the argument that says most, such as `Edit parser.py`. Other text stays."""
    return _CALL.sub(_call_label, action)


def step_label(number: int, step: Step) -> str:
    """A star marks a step that was read shortened."""
    return f"{number}{'*' * step.shortened} {'✗' if step.rejected else '·'} {action_label(step.action)}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def _call_label(call: re.Match[str]) -> str:
    with suppress(ValueError):
        arguments = json.loads(call[2])
        told = next((arguments[name] for name in _TELLING if name in arguments), list(arguments.values()))
        return f"{call[1]} {_LONG_PATH.sub('…/', _words(told)).removeprefix('…/')}".strip()
    return call[0]


def _words(value: object) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    return " ".join(map(_words, value)) if isinstance(value, list) else str(value)[:300]
