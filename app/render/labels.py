"""Short labels that tell one rule, or one tool call, from its neighbours."""

import json
import re
from contextlib import suppress

from agmr.interp.records import Step

_CALL = re.compile(r"^([\w.-]+)\((\{.*\})\)$", re.MULTILINE)
_CODE = r"^[ \t]*```\w*[ \t\r]*\n(?s:(?P<block>.*?))(?:^[ \t]*```|\Z)|`(?P<span>[^`\n]+)`"
_LINK = r"(?<![!\w\]])\[(?P<link>[^]\n]+)\]\([^)\s]+\)"
_MARKS = r"\A\s*[-*+]\s+|^[ \t]*(?:#{1,6}|>) |(?<![\w/*])\*\*(?=[\w`[])|(?<=[^\s/*])\*\*(?![\w/*])"
_MARKUP = re.compile(f"{_CODE}|{_LINK}|{_MARKS}", re.MULTILINE)
_LONG_PATH = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:|~)?(?:[/\\][\w.@-]+){2,}[/\\](?=[\w.@-])")
_TELLING = ("command", "cmd", "pattern", "query", "url", "file_path", "path", "description")


def rule_label(text: str) -> str:
    """The text without Markdown's bullet, code marks, bold marks, heading marks and links' addresses."""
    return _MARKUP.sub(lambda found: found["block"] or found["span"] or rule_label(found["link"] or ""), text)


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
