"""Checks as a YAML file that people read and edit. A check's keys are the fields of `Check`."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, fields, replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, get_args, get_type_hints

import yaml
from pydantic import AfterValidator, BeforeValidator, ValidationError, create_model
from rapidfuzz import fuzz
from yaml import Node, ScalarNode, SequenceNode

from agmr.interp.audit.check_records import Check, Deed, Deeds, Texts, Verb, rule_key
from agmr.interp.audit.examples import disagreement
from agmr.interp.audit.matching import named_command
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_text
from agmr.interp.importers.validation import adapter
from agmr.interp.importers.values import listed
from agmr.interp.records import Segment

_log = logging.getLogger(__name__)
FILE_NAME = "agmr-checks.yaml"
_PREFACE = """\
# Checks for `agmr audit` and `agmr hook`. Read them: a wrong check gives wrong verdicts. `off: true` turns one off.
#   A ban has `never`, and perhaps `use`. An order has `need` and `before`, and perhaps `after` or `again_after`.
#   Each of these lists deeds, such as `run: COMMAND`, `change: PATH` or `finish`. agmr's docs/audit.md has them all.
"""
_REWORDED = 80  # the least similarity of two wordings of a rule that names nothing in backticks, in percent
_OF_AN_ORDER = ("need", "before", "after", "again_after", "each", "must_pass")
# pydantic's kinds of error, in the file's terms.
_CAUSES = {
    "list_type": "the file must be a list of checks, each beginning with `- rule:`",
    "model_type": "expected a check, such as `- rule: TEXT`",
    "missing": "this check has no `rule`: give the rule's text",
    "dict_type": "expected a deed, such as `run: git push` or `change: vendor/`",
    "string_type": "expected text; put it in quotes",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false, not {input!r}",
    "value_error": "{ctx[error]}",
}
_Place = tuple[int | str, ...]  # the indices and keys that lead to a value


def _deeds(entry: dict[Verb, list[str]]) -> list[Deed]:
    deeds = [Deed(verb, what) for verb, names in entry.items() for what in names]
    for deed in deeds:
        if bool(deed.what) == (deed.verb == "finish"):
            raise ValueError("`finish` stands alone" if deed.what else f"`{deed.verb}` names nothing")
        if deed.verb == "run" and not named_command(deed.what):
            raise ValueError(f"{deed.what!r} is not one command: list each on its own, and write * for any word")
        if deed.verb in ("write", "message"):
            try:
                re.compile(deed.what)
            except (re.error, OverflowError) as error:
                raise ValueError(f"{deed.what!r} is no regular expression: {error}") from None
    return deeds


# One item may stand for a list of one, and `run: [a, b]` is two deeds.
_DeedEntry = Annotated[
    dict[Verb, Annotated[list[str], BeforeValidator(listed)]],
    BeforeValidator(lambda entry: {"finish": ""} if entry == "finish" else entry),
    AfterValidator(_deeds),
]
_DeedEntries = Annotated[list[_DeedEntry], BeforeValidator(listed), AfterValidator(lambda lists: tuple(chain(*lists)))]
_SHAPES: dict[Any, Any] = {Deeds: _DeedEntries, Texts: Annotated[Texts, BeforeValidator(listed)]}
_TYPES = get_type_hints(Check)
_KEYS: dict[str, Any] = {
    key.name: (_SHAPES.get(_TYPES[key.name], _TYPES[key.name]), ... if key.default is MISSING else key.default)
    for key in fields(Check)
}
_CheckEntry: Any = create_model("_CheckEntry", __config__={"extra": "forbid"}, **_KEYS)


def dump_checks(checks: Sequence[Check], rules: Sequence[Segment]) -> str:
    """The rules that have no check follow as comments, ready to be given one."""
    left = dict.fromkeys(rule_key(rule.text) for rule in rules if not any(check.is_for(rule) for check in checks))
    comments = "".join(f"# {line}\n" for text in left for line in _yaml([{"rule": text}]).splitlines())
    return "\n".join([_PREFACE, *map(dump_check, checks), *([f"# No check:\n{comments}"] if left else [])])


def dump_check(check: Check) -> str:
    return _yaml([{key: _dumped(value) for key, value in vars(check).items() if value}])


def parse_check(value: Any) -> Check:
    """One entry of a file, as plain values. A ValueError says what is wrong with it."""
    try:
        entry = _CheckEntry.model_validate(value)
    except ValidationError as error:
        raise ValueError(_cause(error.errors()[0])) from None
    for _, cause in _faults(check := Check(**dict(entry)), {key for key, value in entry if value}):
        raise ValueError(cause)
    return check


def read_checks(path: Path, rules: Sequence[Segment], noted: Callable[[str], object] = _log.warning) -> list[Check]:
    """The checks for `rules`. One whose rule was reworded follows it. `noted` is told of those, and of any left out."""
    file = _YamlFile(path)
    try:
        entries = adapter(list[_CheckEntry]).validate_python(file.value)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] == "missing")  # a missing key may be a misspelt one
        raise file.error(fault["loc"], _cause(fault)) from None
    checks = [replace(Check(**dict(entry)), rule=rule_key(entry.rule)) for entry in entries]
    for number, check in enumerate(checks):
        for key, cause in _faults(check, entries[number].model_fields_set):
            raise file.error((number, key), cause)
    unchecked = [rule for rule in rules if not any(check.is_for(rule) for check in checks)]
    tied = []
    for check in checks:
        if any(map(check.is_for, rules)):
            tied.append(check)
        elif rule := _reworded(check.rule, unchecked):
            tied.append(replace(check, rule=rule_key(rule.text), heading=rule.heading))
            noted(
                f"{path}: the check for {check.rule:.80} now judges the rule at {rule.source}; see that it still fits"
            )
    if left := len(checks) - len(tied):
        noted(f"{path}: {left} of its checks are for no rule here, and judge nothing")
    return tied


def with_checks_replaced(text: str, rule: Segment, entries: str) -> str:
    """A valid file's text with `entries`, in YAML, in the place of the rule's checks. All else stays, comments too."""
    root, lines, at = yaml.compose(text, yaml.SafeLoader), text.splitlines(keepends=True), None
    if isinstance(root, SequenceNode) and root.flow_style:
        raise InputError("write each check in the file as a block that begins `- rule:`")
    for item in reversed(root.value if root else ()):
        named = {key.value.strip().lower(): value.value for key, value in item.value}
        if Check(named["rule"], named.get("heading", "").strip()).is_for(rule):
            at, end = item.start_mark.line, item.end_mark.line + bool(item.end_mark.index == len(text))
            while not lines[at].lstrip().startswith("-"):
                at -= 1
            while end > len(lines) or lines[end - 1].lstrip()[:1] in ("", "#"):
                end -= 1
            del lines[at : max(end, at + 1)]
    added = indent(f"{entries}\n", " " * (root.start_mark.column if root else 0))
    if at is None:
        return "".join(lines) + "\n" * bool(text) + added
    return "".join([*lines[:at], added, *lines[at:]])


def _reworded(old: str, rules: Sequence[Segment]) -> Segment | None:
    """The one rule that still has all of the old one's names, or else one that reads nearly the same.

    A rule that has lost or gained a word such as "never" or "unless" says something else now.
    """

    def sense(text: str) -> list[bool]:
        return [
            bool(re.search(rf"(?i)(?:{words})\b", text))
            for words in (r"\bnever|\bnot|n't|\bavoid", r"\bunless|\bexcept")
        ]

    names = set(re.findall(r"`[^`]+`", old))
    fitting = [
        rule for rule in rules if all(name in rule_key(rule.text) for name in names) and sense(rule.text) == sense(old)
    ]
    if names and len(fitting) == 1:
        return fitting[0]
    nearest = max(fitting, key=lambda rule: fuzz.ratio(old, rule_key(rule.text)), default=None)
    return nearest if nearest and fuzz.ratio(old, rule_key(nearest.text)) >= _REWORDED else None


class _YamlFile:
    """Its `value` is text, lists and dicts, so that `no` and `1.10` stay as they were written."""

    def __init__(self, path: Path) -> None:
        self._path, self._lines, self._converted = path, dict[_Place, int](), dict[Node, Any]()
        if not (text := read_text(path).rstrip("\x1a").replace("\xa0", " ")).strip():
            raise InputError(f"{path} is empty")
        try:
            self.value = self._plain(root, ()) if (root := yaml.compose(text, yaml.SafeLoader)) else []
        except (yaml.YAMLError, RecursionError) as error:
            place = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
            cause = getattr(error, "problem", None) or error
            advice = "Indent with spaces, and quote text that has `: ` or begins with * or `."
            raise InputError(f"{path}{place}: bad YAML: {cause}. {advice}") from error

    def error(self, place: _Place, cause: str) -> InputError:
        """Parts of `place` that the file lacks are passed over, such as the index of an item that stands alone."""
        found: _Place = ()
        for part in place:
            found += (part,) if (*found, part) in self._lines else ()
        return InputError(f"{self._path}, line {self._lines[found]}: {cause}")

    def _plain(self, node: Node, place: _Place) -> Any:
        self._lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, ScalarNode):
            return node.value.strip()
        if node in self._converted:  # an alias, perhaps inside the node that it names
            return self._converted[node]
        value: Any = self._converted.setdefault(node, [] if isinstance(node, SequenceNode) else {})
        if isinstance(node, SequenceNode):
            value += [self._plain(item, (*place, number)) for number, item in enumerate(node.value)]
            return value
        for name, item in node.value:
            key = name.value.strip().lower().replace("-", "_") if isinstance(name, ScalarNode) else "?"
            self._lines[*place, key] = name.start_mark.line + 1
            if key in value:
                raise self.error((*place, key), f"`{key}` is set twice")
            value[key] = self._plain(item, (*place, key))
        return value


def _yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=1 << 30)


def _dumped(value: Any) -> Any:
    if isinstance(value, Deed):
        return {value.verb: value.what} if value.what else value.verb
    return list(map(_dumped, value)) if isinstance(value, tuple) else value


def _cause(fault: Mapping[str, Any]) -> str:
    if fault["type"] not in ("extra_forbidden", "literal_error"):
        return _CAUSES.get(fault["type"], "{msg}").format_map(fault)
    key, known = (fault["input"], get_args(Verb)) if fault["type"] == "literal_error" else (fault["loc"][-1], _KEYS)
    near = "".join(f" Did you mean `{match}`?" for match in get_close_matches(key, known, 1))
    return f"`{key}` is none of {', '.join(known)}.{near}"


def _faults(check: Check, keys: set[str]) -> Iterator[tuple[str, str]]:
    """What is wrong with a check as a whole: the key to blame, and the cause."""
    for key in _OF_AN_ORDER:
        if check.never and key in keys:
            yield key, f"`{key}` does not go with `never`: write two checks for the rule"
    if not (check.never or check.off) and (check.use or not (check.need and check.before)):
        yield "rule", "a check has either `never`, which `use` goes with, or both `need` and `before`"
    if check.after and check.again_after:
        yield "after", "a check has `after` or `again_after`, not both"
    if fault := disagreement(check):
        yield fault
