"""The arguments of a chat template: the user's, and ours for thinking and the date."""

import json
import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from itertools import pairwise
from typing import Any

from jinja2 import Environment, TemplateError

from agmr.interp.errors import InputError

DATE = "2026-01-01"  # what a template is told that today is, so that results do not change overnight
THINKING = ("enable_thinking", "thinking")  # the switch, by its names in Qwen's templates and in DeepSeek's
_DATE_CODE = re.compile(r"%-?[aAbBcdDeFHIjmMpSTuwxXyY]")
_OURS = {"messages", "tools", "add_generation_prompt", "strftime_now", "chat_template", "tokenize"}


def template_arguments(template: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that decide this template's text. They are part of every key, so one that it ignores is refused."""
    names = _names(template)
    defaults: dict[str, Any] = {name: False for name in THINKING if name in names}
    if "strftime_now" in names:
        defaults["date"] = DATE
    if "<think>" in template and not defaults.keys() & THINKING:  # no switch: ChatTokenizer closes the block instead
        defaults[THINKING[0]] = False
    for name in given.keys() - defaults.keys() - (names - _OURS):
        raise InputError(f"this model's chat template takes no argument {name!r}")
    arguments = defaults | {name: str(value) if isinstance(value, date) else value for name, value in given.items()}
    try:
        json.dumps(arguments)
        if "date" in defaults:
            date.fromisoformat(arguments["date"])
    except (TypeError, ValueError) as error:
        raise InputError(f"a template's arguments are JSON values, and its date is like {DATE}: {error}") from error
    return arguments


@cache
def dated(template: str, day: str | None) -> str:
    """The template behind a macro that hides transformers' `strftime_now`, which reads the clock."""
    if day is None or "strftime_now" not in template:
        return template
    codes = sorted(set(_DATE_CODE.findall(template)))
    filters = "".join(f" | replace('{code}', '{date.fromisoformat(day).strftime(code)}')" for code in codes)
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n" + template


def _names(template: str) -> set[str]:
    """The names in a template's code, without attributes."""
    try:
        tokens = [(kind, text) for _, kind, text in Environment().lex(template) if kind != "whitespace"]
    except TemplateError as error:
        raise InputError(f"the model's chat template cannot be read: {error}") from error
    return {text for (_, before), (kind, text) in pairwise(tokens) if kind == "name" and before != "."}
