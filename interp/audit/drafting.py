"""Draft checks from the words of rules. A rule that is not fully understood gets none, or one marked as partial."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agmr.interp.audit.acts.launchers import launcher_of
from agmr.interp.audit.acts.shell import commands_in
from agmr.interp.audit.check_records import Check, Deed, Deeds, rule_key
from agmr.interp.audit.wording.clauses import Clause, read_clause
from agmr.interp.audit.wording.context import in_context
from agmr.interp.audit.wording.names import command_in
from agmr.interp.audit.wording.sentences import marked
from agmr.interp.records import Segment

_LAUNCHERS = tuple(Deed("run", words) for words in ("uv run", "poetry run", "pipenv run", "pdm run", "hatch run"))
_NO_CODE = tuple(Deed("edit", path) for path in ("*.md", "*.rst", "*.txt", "*.log", "/tmp/", ".git/"))
_RIVALS = {"pnpm": ("npm", "yarn"), "yarn": ("npm", "pnpm"), "bun": ("npm", "yarn", "pnpm"), "uv": ("pip", "poetry")}
# What vouches for the code as it is goes stale with the next edit. What prepares the ground does not.
_VOUCHES = re.compile(
    r"test|lint|check|fmt|format|\bci\b|build|vet|clippy|ruff|mypy|pyright|tsc|black|prettier|plan|verify|valid|pre-commit"
)
_HANDS_OVER = re.compile(r"^$|\b(?:commit|push|pr|publish|deploy|apply|release|merge)\b")


def draft_checks(rules: Sequence[Segment]) -> list[Check]:
    """The rules come in their files' order, since a list's items are read with the line that introduces them."""
    drafts: dict[str, dict[str, list[Check]]] = defaultdict(dict)
    for rule, text, needs_heading in in_context(rules):
        own = [replace(check, heading=rule.heading * needs_heading) for check in _drafted(rule_key(rule.text), text)]
        twins = drafts[rule_key(rule.text)]
        twins[rule.heading] = own if twins.get(rule.heading, own) == own else []  # no check could tell these apart
    checks: list[Check] = []
    for twins in drafts.values():
        if all(own == next(iter(twins.values())) for own in twins.values()):
            checks += next(iter(twins.values()))
        else:
            checks += [replace(check, heading=heading) for heading, own in twins.items() if heading for check in own]
    return checks


def _drafted(rule: str, text: str) -> list[Check]:
    read = marked(text)
    commands = any(command_in(name, surely=False) for name in read.names)
    clauses, partly = list[Clause](), False
    for sentence in read.sentences:
        own = [read_clause(clause, read.names, commands) for clause in sentence]
        if any(clause.kind == "permission" for clause in own):
            return []
        limited = any(clause.kind == "condition" for clause in own)
        labels = 1 if len(own) > 1 and len(own[0].text.split()) < 4 and "never" not in own[0].text else 0
        partly = partly or limited or any(clause.kind == "other" for clause in own[labels:])
        clauses += [] if limited else own
    checks = [*_bans(rule, clauses), *(check for c in clauses if c.kind == "order" for check in _orders(rule, c))]
    return [replace(check, partly=partly or check.partly) for check in checks]


def _bans(rule: str, clauses: Sequence[Clause]) -> Iterator[Check]:
    never, use, allow = list[Deed](), list[Deed](), list[Deed]()
    last = ""
    for at, clause in enumerate(clauses):
        if clause.kind == "ban":
            never += clause.deeds
            (use if clause.deeds[0].verb == "run" else allow).extend(clause.excused)
            allow += [Deed("create", deed.what) for deed in clause.deeds if "existing" in clause.text]
        elif clause.kind == "contrast":
            if last == "ban" and clause.text.startswith("instead"):  # "never use Y instead of X"
                use += clause.deeds
            elif last in ("use", "contrast") or any(other.kind == "use" for other in clauses[at:][:2]):
                never += clause.deeds
        elif clause.kind == "use":
            use += clause.deeds
        elif clause.kind == "allow":
            allow += clause.deeds
        elif clause.kind == "more" and last in ("ban", "contrast"):
            never += clause.deeds
        last = clause.kind if clause.kind != "remark" else last
    if not never:
        insisted = (
            c for c in clauses if c.kind == "use" and re.search(r"\b(?:always|only|must|exclusively)\b", c.text)
        )
        never = [rival for clause in insisted for deed in clause.deeds for rival in _rivals(deed)]
    if not use and any(c.kind == "ban" and re.search(r"directly|bare|plain|raw", c.text) for c in clauses):
        allow += _LAUNCHERS if any(deed.verb == "run" and not deed.what.startswith("git") for deed in never) else ()
    never = [deed for deed in never if deed not in use and deed.verb != "finish"]
    # `git add .` and a bare `git push` do not show what they add, or where they push.
    unseen = any(d.verb == "commit" or re.fullmatch(r"git push( --force)? [^-]\S*", d.what) for d in never)
    if never:
        yield Check(rule, never=_once(never), use=_once(use), allow=_once(allow), partly=unseen)


def _rivals(deed: Deed) -> list[Deed]:
    """What "always use X" rules out: the command that X launches, X without its flags, or another package manager."""
    commands = commands_in(deed.what)[0] if deed.verb == "run" else ()
    if len(commands) > 1:
        return [Deed("run", commands[-1].words[0])]
    if commands and commands[0].arguments.flags and commands[0].words[0] != "*" and not launcher_of(commands[0].words):
        return [Deed("run", re.split(r" -", deed.what)[0])]
    return [Deed("run", rival) for rival in _RIVALS.get(deed.what, ())]


def _orders(rule: str, clause: Clause) -> Iterator[Check]:
    """Of "A and B before C" each is needed, and of "A or B before C" one is."""
    is_choice = " or " in clause.text or "§" not in clause.text
    before = clause.before or (Deed("finish"), Deed("run", "git commit"))
    for need in [clause.deeds] if is_choice else [(deed,) for deed in clause.deeds]:
        check = Check(rule, need=need, before=before, after=clause.after, must_pass="successfully" in clause.text)
        stale = (
            need[0].verb == "run" and _VOUCHES.search(need[0].what) and all(_HANDS_OVER.search(d.what) for d in before)
        )
        if not clause.after and before == (Deed("finish"),):  # a reply that follows no work owes nothing
            check = replace(check, after=(Deed("edit", "*"),))
        elif not clause.after and stale:
            check = replace(check, again_after=(Deed("edit", "*"),))
        yield replace(check, allow=_NO_CODE) if Deed("edit", "*") in check.after + check.again_after else check


def _once(deeds: Sequence[Deed]) -> Deeds:
    return tuple(dict.fromkeys(deeds))
