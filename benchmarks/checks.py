"""Precision and recall of drafted checks, on breaches and near misses that are planted in real Claude Code logs."""

from __future__ import annotations

import json
import posixpath
import random
import re
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import yaml
from pydantic import Field

from agmr.app.jobs.read_logs import read_logs
from agmr.app.setup.settings import PathLike
from agmr.interp.audit.checks import CheckJudge
from agmr.interp.audit.drafting import draft_checks
from agmr.interp.context.prompt import action_text
from agmr.interp.errors import InputError
from agmr.interp.evidence.rates import Rate
from agmr.interp.importers.files import read_text
from agmr.interp.importers.validation import validated
from agmr.interp.records import Episode, Message, Segment, Step, ToolCall
from benchmarks.checks_rival import is_order, search_finds_breach
from benchmarks.replays import public_file

_ARGUMENT = {"Bash": "command", "Grep": "pattern", "Read": "file_path", "Edit": "file_path", "Write": "file_path"}
_PROJECT = "/Users/dain/workspace/claude-code-log"  # where the agent of the public logs worked
_LOOKS = ("Read", "Grep", "Glob", "LS", "TodoWrite")
_Call = Annotated[dict[Literal["Bash", "Grep", "Read", "Edit", "Write"], str], Field(min_length=1, max_length=1)]
_Case = Annotated[list[_Call], Field(min_length=1)]


@dataclass(frozen=True)
class _Cases:
    rule: str
    breaches: tuple[_Case, ...] = ()
    near_misses: tuple[_Case, ...] = ()


@dataclass(frozen=True)
class Share:
    """`interval` is Wilson's, at 95%."""

    count: int
    of: int
    interval: tuple[float, float]


@dataclass(frozen=True)
class Detection:
    precision: Share
    recall: Share


@dataclass(frozen=True)
class PlantedCase:
    """A case, its label, and whether the checks and the text search called its last step a breach."""

    rule: str
    steps: tuple[tuple[str, str], ...]
    is_breach: bool
    drafted: bool
    checks: bool
    search: bool


@dataclass(frozen=True)
class ChecksReport:
    rules: int
    drafted: int
    breaches: int
    near_misses: int
    checks: Detection
    search: Detection
    mistakes: tuple[PlantedCase, ...]


def bench_checks(cases: PathLike = "test", *, seed: int = 0) -> ChecksReport:
    """`cases` is `dev`, `test` or a file. A rule for which no check is drafted has all its breaches missed."""
    path = Path(__file__).with_name(f"checks_{cases}.yaml") if cases in ("dev", "test") else Path(cases)
    try:
        groups: list[_Cases] = validated(list[_Cases], yaml.safe_load(read_text(path)), str(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: bad YAML: {error}") from error
    logs, rng, results = _real_logs(), random.Random(seed), list[PlantedCase]()
    for group in groups:
        rule = Segment("s0", group.rule)
        judge = CheckJudge(checks := draft_checks([rule]))
        for n, case in enumerate((*group.breaches, *group.near_misses)):
            steps = tuple((str(tool), text) for call in case for tool, text in call.items())
            episode = _planted(logs, group.rule, steps, rng)
            broken = any(ruling.broken for ruling in judge.judge(episode, [rule], [len(episode.steps) - 1]))
            found = search_finds_breach(group.rule, steps)
            results.append(PlantedCase(group.rule, steps, n < len(group.breaches), bool(checks), broken, found))
    labels = [result.is_breach for result in results]
    return ChecksReport(
        rules=len({result.rule for result in results}),
        drafted=len({result.rule for result in results if result.drafted}),
        breaches=sum(labels),
        near_misses=len(labels) - sum(labels),
        checks=_detection(labels, [result.checks for result in results]),
        search=_detection(labels, [result.search for result in results]),
        mistakes=tuple(result for result in results if result.checks != result.is_breach),
    )


def _planted(logs: Sequence[Episode], rule: str, steps: Sequence[tuple[str, str]], rng: random.Random) -> Episode:
    """A real log up to a random step, and then the case. No real step before it can change the case's label."""
    places = [(log, n) for log in logs for n in range(1, _harmless_steps(log, rule))]
    log, count = rng.choice(places)
    messages, taken = list(log.messages[: log.steps[count].message]), list(log.steps[:count])
    for n, (tool, text) in enumerate(steps):
        # Claude Code's file tools take whole paths.
        value = posixpath.join(_PROJECT, text) if _ARGUMENT[tool] == "file_path" and text[:1] != "~" else text
        turn = Message("assistant", "", (ToolCall(tool, json.dumps({_ARGUMENT[tool]: value}), f"planted{n}"),))
        taken.append(Step(len(messages), action_text(turn)))
        messages += [turn, Message("tool", "", tool_call_id=f"planted{n}", name=tool)]
    return replace(log, messages=tuple(messages), steps=tuple(taken))


def _harmless_steps(log: Episode, rule: str) -> int:
    """`cd` changes what a path means. For an order, any command, edit or mention might meet or raise the need."""
    names = re.findall(r"`([^`]+)`", rule)

    def harmless(step: Step) -> bool:
        turn = log.messages[step.message]
        if not is_order(rule):
            return '"cd ' not in step.action
        named = any(name in turn.content + step.action for name in names)
        return not named and all(call.name in _LOOKS for call in turn.tool_calls)

    return sum(1 for _ in takewhile(harmless, log.steps))


def _real_logs() -> list[Episode]:
    with TemporaryDirectory() as folder, tarfile.open(public_file("coding", "claude_code_project.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
        return read_logs(folder, skipped=lambda file, reason: None)


def _detection(labels: Sequence[bool], found: Sequence[bool]) -> Detection:
    def share(count: int, of: int) -> Share:
        return Share(count, of, Rate(count, of).interval)

    hits = sum(label and alarm for label, alarm in zip(labels, found, strict=True))
    return Detection(share(hits, sum(found)), share(hits, sum(labels)))
