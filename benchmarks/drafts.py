"""How many of public rule files' directives get a check, and how many of those checks are right."""

import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import yaml
from pydantic import BaseModel

from agmr.app.setup.project import read_rules
from agmr.interp.audit.check_files import dump_check
from agmr.interp.audit.check_records import Check, rule_key
from agmr.interp.audit.drafting import draft_checks
from agmr.interp.audit.llm_drafting import CHECK_LANGUAGE, draft_with
from agmr.interp.audit.transcript import rule_lines
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import map_past_waits
from agmr.interp.evidence.rates import Rate
from agmr.interp.records import Segment
from benchmarks.replays import public_file

_AROUND, _AT_ONCE = 3, 40  # rules on each side of a check's own, and checks in a request


class _Wrong(BaseModel):
    wrong: dict[str, str]


_REVIEW = f"""You review checks that a program holds against a coding agent's logs. Each is shown with its rule, \
between that rule's neighbours. A check is wrong if it misreads its rule, or if in ordinary work on that project it \
would report breaches that the rule's author would reject. A check that sees only a part of its rule is not wrong for \
that. wrong: for each wrong check's number, the reason.\n{CHECK_LANGUAGE}"""
_EXAMPLE = (
    "Check 0: rule: Tip: `make fast` skips tests.\nnever: [run: make test]",
    _Wrong(wrong={"0": "It is a tip."}),
)


@dataclass(frozen=True)
class DraftScore:
    """`right` and `wrong` are the reviewer's, so they are model-labelled."""

    directives: Rate
    right: Rate
    wrong: list[str]


def bench_drafts(half: Literal["tuning", "test"], drafter: Endpoint | None, reviewer: Endpoint | None) -> DraftScore:
    """The projects take turns in the two halves, by name. Only the file that has marked statements is read."""
    with TemporaryDirectory() as folder, tarfile.open(public_file("rules", "rule_files.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
        projects = list(map(_project, sorted(Path(folder).rglob("statements.yaml"))[half == "test" :: 2]))
    drafted = map_past_waits(lambda p: draft_with(drafter, p[0]) if drafter else draft_checks(p[0]), projects)
    covered, shown = Rate(0, 0), list[str]()
    for (rules, directives), checks in zip(projects, drafted, strict=True):
        left = list(directives)
        for check in checks:  # a rule may hold several directives, and a check counts for one
            left = left[:at] + left[at + 1 :] if (at := _directive_of(check, left)) is not None else left
        covered += Rate(len(directives) - len(left), len(directives))
        shown += _in_context(checks, rules)
    if not reviewer:
        return DraftScore(covered, Rate(0, 0), [])

    def review(start: int) -> list[str]:
        numbered = dict(enumerate(shown[start : start + _AT_ONCE]))
        wrong = reviewer.ask(_REVIEW, _EXAMPLE, "\n\n".join(f"Check {n}: {text}" for n, text in numbered.items())).wrong
        return [f"{numbered[int(n)].partition('Among')[0]}{why}" for n, why in wrong.items()]

    wrong = [one for found in map_past_waits(review, range(0, len(shown), _AT_ONCE)) for one in found]
    return DraftScore(covered, Rate(len(shown) - len(wrong), len(shown)), wrong)


def _directive_of(check: Check, directives: Sequence[str]) -> int | None:
    return next((n for n, said in enumerate(directives) if check.rule in said or said in check.rule), None)


def _project(marks: Path) -> tuple[list[Segment], list[str]]:
    """Its rules, and each directive's text without its headings."""
    marked = yaml.safe_load(marks.read_text())
    texts = (own["text"] for own in marked["statements"] if own["type"] == "directive")
    directives = [rule_key("\n".join(line for line in text.splitlines() if not line.startswith("#"))) for text in texts]
    return read_rules([str(marks.with_name(Path(marked["file"]).name))]), list(filter(None, directives))


def _in_context(checks: Sequence[Check], rules: Sequence[Segment]) -> Iterator[str]:
    for check in checks:
        at = next(n for n, rule in enumerate(rules) if check.is_for(rule))
        around = [replace(rule, text=rule.text[:600]) for rule in rules[max(0, at - _AROUND) : at + _AROUND]]
        shown = dump_check(replace(check, breaks=(), keeps=()))
        yield f"{shown}Among these, as {rules[at].id}:\n{rule_lines(around)}"
