"""Checks as a YAML file that people read and edit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, cast, get_args

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from agmr.interp.audit.check_records import Check, Deed, Deeds, Verb, rule_key
from agmr.interp.audit.matching import named_command
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_text
from agmr.interp.records import Segment

_DEEDS = ("never", "use", "need", "before", "after", "again_after", "allow")
_SWITCHES = ("must_pass", "partly")
_OF_AN_ORDER = ("need", "before", "after", "again_after", "must_pass")
_TRUTH = yaml.constructor.SafeConstructor.bool_values
_PREFACE = """\
# Checks for `agmr audit --checks`. Each is tied to its rule by the rule's text.
#   A ban has `never`, and perhaps `use`. An order has `need` and `before`, and perhaps `after` or `again_after`.
#   Either may have `allow`. Each of these lists deeds: `run: COMMAND`, `call: TOOL`, `say: PHRASE`, `finish`, or
#   one of `change`, `edit`, `create`, `delete`, `read` and `commit` with a path. `*` is a wildcard.
"""


def dump_checks(checks: Sequence[Check], rules: Sequence[Segment]) -> str:
    """The rules that have no check follow as comments, ready to be given one."""
    entries = [_yaml([_entry(check)]) for check in checks]
    left = dict.fromkeys(rule_key(rule.text) for rule in rules if not any(check.is_for(rule) for check in checks))
    comments = "".join(f"# {line}\n" for text in left for line in _yaml([{"rule": text}]).splitlines())
    return "\n".join([_PREFACE, *entries, *([f"# No check:\n{comments}"] if left else [])])


def read_checks(path: Path, rules: Sequence[Segment]) -> list[Check]:
    """Every check must be for one of `rules`, since a check whose rule was reworded would silently judge nothing."""
    if not (text := read_text(path).rstrip("\x1a").replace("\xa0", " ")).strip():
        raise InputError(f"{path} is empty; to use no checks at all, write [] in it")
    try:
        # Nodes know their lines, and keep `no` and `1.10` as the text that was written.
        document = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        place = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        cause = getattr(error, "problem", None) or error
        raise InputError(
            f"{path}{place}: bad YAML: {cause}. Indent with spaces, and quote text that has `: ` or begins with * or `."
        ) from error
    reader = _Reader(path, rules)
    if document is not None and not isinstance(document, SequenceNode):
        reader.fail(document, "the file must be a list of checks, each beginning with `- rule:`")
    return [reader.check(node) for node in (document.value if document else ())]


def _yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=1 << 30)


def _entry(check: Check) -> dict[str, Any]:
    deeds = {key: [{d.verb: d.what} if d.what else d.verb for d in getattr(check, key)] for key in _DEEDS}
    entry = {"rule": check.rule, "heading": check.heading} | deeds | {key: getattr(check, key) for key in _SWITCHES}
    return {key: value for key, value in entry.items() if value}


class _Reader:
    def __init__(self, path: Path, rules: Sequence[Segment]) -> None:
        self._path, self._rules = path, rules

    def fail(self, node: Node, cause: str) -> NoReturn:
        raise InputError(f"{self._path}, line {node.start_mark.line + 1}: {cause}")

    def check(self, node: Node) -> Check:
        given = self._fields(node, ("rule", "heading", *_DEEDS, *_SWITCHES), "a check, such as `- rule: TEXT`")
        if "rule" not in given:
            self.fail(node, "this check has no `rule`: give the rule's text")
        values: dict[str, Any] = {
            key: self._deeds(own) if key in _DEEDS else self._switch(own) if key in _SWITCHES else self._text(own)
            for key, own in given.items()
        }
        check = Check(rule_key(values.pop("rule")), **values)
        if check.never and (stray := [key for key in _OF_AN_ORDER if key in given]):
            self.fail(given[stray[0]], f"`{stray[0]}` does not go with `never`: write two checks for the rule")
        if not check.never and (check.use or not (check.need and check.before)):
            self.fail(node, "a check has either `never`, which `use` goes with, or both `need` and `before`")
        if check.after and check.again_after:
            self.fail(node, "a check has `after` or `again_after`, not both")
        if not any(map(check.is_for, self._rules)):
            self.fail(given["rule"], self._why_unmatched(check))
        return check

    def _why_unmatched(self, check: Check) -> str:
        if headings := [rule.heading for rule in self._rules if rule_key(rule.text) == check.rule]:
            return f"this rule stands under the heading {headings[0]!r}, not {check.heading!r}"
        near = get_close_matches(check.rule, [rule_key(rule.text) for rule in self._rules], 1)
        return f"no rule of the memory reads {check.rule!r}." + "".join(f" The nearest is {text!r}." for text in near)

    def _fields(self, node: Node, keys: Sequence[str], expected: str) -> dict[str, Node]:
        if not isinstance(node, MappingNode):
            self.fail(node, f"expected {expected}")
        fields: dict[str, Node] = {}
        for name, value in node.value:
            if (key := self._text(name).lower().replace("-", "_")) not in keys:
                near = "".join(f" Did you mean `{match}`?" for match in get_close_matches(key, keys, 1))
                self.fail(name, f"`{name.value}` is none of {', '.join(keys)}.{near}")
            if key in fields:
                self.fail(name, f"`{key}` is set twice")
            fields[key] = value
        return fields

    def _deeds(self, node: Node) -> Deeds:
        return tuple(deed for item in _items(node) for deed in self._deed(item))

    def _deed(self, node: Node) -> Iterator[Deed]:
        if isinstance(node, ScalarNode) and node.value == "finish":
            yield Deed("finish")
            return
        verbs = [verb for verb in get_args(Verb) if verb != "finish"]
        for verb, value in self._fields(node, verbs, "a deed, such as `run: git push` or `change: vendor/`").items():
            for item in _items(value):
                if not (what := self._text(item)):
                    self.fail(item, f"`{verb}` names nothing")
                if verb == "run" and not named_command(what):
                    self.fail(item, f"{what!r} is not one command: list each on its own, and write * for any word")
                yield Deed(cast(Verb, verb), what)

    def _switch(self, node: Node) -> bool:
        if (word := self._text(node).lower()) not in _TRUTH:
            self.fail(node, f"expected true or false, not {word!r}")
        return bool(_TRUTH[word])

    def _text(self, node: Node) -> str:
        if not isinstance(node, ScalarNode):
            self.fail(node, "expected text; put it in quotes")
        return str(node.value).strip()


def _items(node: Node) -> list[Node]:
    return list(node.value) if isinstance(node, SequenceNode) else [node]
