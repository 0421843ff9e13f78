"""Read and correct the check of one audited rule, in the file where the next audit and the hook will find it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

from agmr.app.setup.writing import write_bytes
from agmr.cache.files import publish
from agmr.interp.audit.check_files import FILE_NAME, dump_check, read_checks, with_checks_replaced
from agmr.interp.audit.check_records import Check, file_of, rule_key
from agmr.interp.audit.drafting import draft_checks
from agmr.interp.audit.report import Audit
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_bytes, read_text
from agmr.interp.records import Segment


@dataclass(frozen=True)
class RuleChecks:
    """`path` is the file that has the `checks`, or would get them: they are `drafted` if it has none for the rule."""

    rule: Segment
    path: Path
    checks: list[Check]
    drafted: bool
    in_store: bool

    @classmethod
    def of(cls, audit: Audit, rule_id: str, home: Path, own_file: Path) -> "RuleChecks":
        """The audit's paths start from `home`. `own_file`, in the store, serves rules that came from no file."""
        rules = [Segment(rule.id, rule.text, source=rule.source, heading=rule.heading) for rule in audit.rules]
        if not (rule := next((rule for rule in rules if rule.id == rule_id), None)):
            raise InputError("these logs have been audited again. Reload the page.")
        names = dict.fromkeys([file_of(rule), *audit.memory, *map(file_of, rules)]) if audit.memory else {}
        beside = [(home / name).with_name(FILE_NAME) for name in names if (home / name).is_file()]
        paths = [Path(audit.checks)] if audit.checks else beside or [own_file]
        for path in filter(Path.is_file, paths):
            if checks := [check for check in read_checks(path, rules, lambda _: None) if check.is_for(rule)]:
                return cls(rule, path, checks, False, path == own_file)
        return cls(rule, paths[0], [c for c in draft_checks(rules) if c.is_for(rule)], True, paths[0] == own_file)

    @property
    def text(self) -> str:
        """For a rule with no check, the start of one."""
        start = dump_check(Check(rule_key(self.rule.text))) + "  never:\n  - run: "
        return "\n".join(map(dump_check, self.checks)) or start

    def save(self, typed: str) -> None:
        """Nothing is written unless every check is valid, and is for this rule."""
        if not (typed.strip() and _parsed(typed, self.rule, _refuse)):
            raise InputError("there is no check here. To turn one off, keep its `rule` line and add `off: true`.")
        old, raw = (read_text(self.path), read_bytes(self.path)) if self.path.exists() else ("", b"")
        new = with_checks_replaced(old.rstrip("\x1a").replace("\xa0", " "), self.rule, dedent(typed).strip("\n"))
        _parsed(new, self.rule, lambda _: None)  # another check may have used an anchor of the old one
        content = new.replace("\n", "\r\n" if b"\r\n" in raw else "\n").encode()
        if self.in_store:
            publish(self.path, content, replace=True)
        else:
            write_bytes(self.path, content)


def _parsed(text: str, rule: Segment, noted: Callable[[str], None]) -> list[Check]:
    with TemporaryDirectory() as folder:
        (file := Path(folder, FILE_NAME)).write_text(text, "utf-8")
        try:
            return read_checks(file, [rule], noted)
        except InputError as error:
            raise InputError(str(error).removeprefix(str(file)).lstrip(", :")) from None


def _refuse(_: str) -> None:
    raise InputError("each check here must have this rule's own text as its `rule`")
