"""Draft checks from the words of rules. A rule that is not fully understood gets none, or one marked as partial."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agmr.interp.audit.acts.launchers import launcher_of
from agmr.interp.audit.acts.shell import commands_in
from agmr.interp.audit.check_records import Check, Deed, Deeds, rule_key
from agmr.interp.audit.wording.clauses import Clause, read_clause
from agmr.interp.audit.wording.context import in_context
from agmr.interp.audit.wording.phrases import Phrases, is_general
from agmr.interp.audit.wording.sentences import marked
from agmr.interp.records import Segment

_LAUNCHERS = tuple(Deed("run", words) for words in ("uv run", "poetry run", "pipenv run", "pdm run", "hatch run"))
_ANY_EDIT = Deed("edit", "*")
_NO_CODE = tuple(Deed("edit", path) for path in ("*.md", "*.rst", "*.txt", "*.log", "*.out", "*.patch", "/tmp/"))
_SCENE = re.compile(r"\b(?:when|whenever|if|while|during)\b|^for |^(?:prod|production|staging|windows|macos|linux|ci)$")
_INSISTS = re.compile(r"\b(?:always|only|must|exclusively|prefix)\b")
_OLD_FILES = re.compile(r"existing|applied|committed mig|immutable")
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
        heading, twins = rule.heading if needs_heading else "", drafts[rule_key(rule.text)]
        draft = [replace(check, heading=heading) for check in _drafted(rule_key(rule.text), text)]
        twins[rule.heading] = draft if twins.get(rule.heading, draft) == draft else []  # no check tells these apart
    checks: list[Check] = []
    for twins in drafts.values():
        first, *others = twins.values()
        if all(draft == first for draft in others):
            checks += first
        else:
            checks += [replace(check, heading=heading) for heading in twins if heading for check in twins[heading]]
    return checks


def _drafted(rule: str, text: str) -> list[Check]:
    sentences, names = marked(text)
    phrases, clauses, partly = Phrases(names), list[Clause](), False
    for parts in sentences:
        sentence = [read_clause(part, phrases) for part in parts]
        if any(clause.kind == "permission" for clause in sentence):
            return []
        # "When testing, use X and not Y" says what both are for, but "when testing, never run Y" limits a ban.
        is_choice = any(clause.kind == "use" for clause in sentence)
        limited = any(clause.kind == "condition" for clause in sentence) or _sets_the_scene(sentence[0], is_choice)
        labels = 1 if len(sentence) > 1 and len(sentence[0].text.split()) < 4 and "never" not in sentence[0].text else 0
        partly |= any(_is_unseen(clause, limited) for clause in sentence[labels:])
        clauses += [replace(c, kind="allow") for c in sentence if c.kind in ("use", "allow")] if limited else sentence
    checks = [*_bans(rule, clauses), *(check for c in clauses if c.kind == "order" for check in _orders(rule, c))]
    return [replace(check, partly=partly or check.partly) for check in checks]


def _sets_the_scene(clause: Clause, is_choice: bool) -> bool:
    """Whether a sentence's first clause, such as "Windows:", says where the rest holds."""
    return (
        not (clause.deeds or (is_choice and is_general(clause.text)))
        and bool(_SCENE.search(clause.text))
        and not clause.text.startswith("never")
    )


def _is_unseen(clause: Clause, limited: bool) -> bool:
    """Whether it asks for something that no check will see."""
    if clause.kind in ("ban", "order", "contrast"):
        return limited or clause.partly
    return clause.kind == "other"


def _bans(rule: str, clauses: Sequence[Clause]) -> Iterator[Check]:
    never, use, allow = list[Deed](), list[Deed](), list[Deed]()
    last = ""
    for at, clause in enumerate(clauses):
        if clause.kind == "ban":
            never += clause.deeds
            (use if clause.deeds[0].verb == "run" else allow).extend(clause.excused)
            allow += [Deed("create", deed.what) for deed in clause.deeds if _is_for_old_files(rule, deed)]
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
        insisted = (clause for clause in clauses if clause.kind == "use" and _INSISTS.search(clause.text))
        never = [rival for clause in insisted for deed in clause.deeds for rival in _rivals(deed, clause.text)]
    if not use and any(c.kind == "ban" and re.search(r"directly|bare|plain|raw", c.text) for c in clauses):
        allow += _LAUNCHERS if any(deed.verb == "run" and not deed.what.startswith("git") for deed in never) else ()
    never = [scoped for deed in never if deed not in use and (scoped := _scoped(deed, never + use))]
    # `git add .` and a bare `git push` do not show what they add, or where they push.
    unseen = any(d.verb == "commit" or re.fullmatch(r"git push( --force)? [^-]\S*", d.what) for d in never)
    if never and not set(never) & set(allow):
        yield Check(rule, never=_once(never), use=_once(use), allow=_once(allow), partly=unseen)


def _is_for_old_files(rule: str, deed: Deed) -> bool:
    return deed.verb in ("change", "edit") and bool(_OLD_FILES.search(rule.lower()))


def _scoped(deed: Deed, others: Sequence[Deed]) -> Deed | None:
    """A lone `-f` or `--force` means something only to the command that the rule names beside it."""
    if not re.fullmatch(r"\* (?:-\w+|--force)", deed.what):
        return deed
    hosts = [other.what.partition(" -")[0] for other in others if other.verb == "run" and other.what[0] != "*"]
    hosts += ["git push" for other in others if "--force-with-lease" in other.what]
    return Deed("run", hosts[0] + deed.what[1:]) if hosts else deed if "--" in deed.what else None


def _rivals(deed: Deed, text: str) -> list[Deed]:
    """What "always use X" rules out: the command that X launches, X without its flags, or another package manager."""
    if deed in _LAUNCHERS:
        return [Deed("run", "python")] if "python" in text else []
    commands = commands_in(deed.what)[0] if deed.verb == "run" else ()
    if len(commands) > 1 and launcher_of(commands[0].words) and commands[-1].words[0] != "*":
        return [Deed("run", commands[-1].words[0])]
    if " -" in deed.what and deed.what[0] != "*" and text.count("§") > 1 and re.search(r"\b(?:with|pass|add)\b", text):
        return [Deed("run", deed.what.partition(" -")[0])]
    return [Deed("run", rival) for rival in _RIVALS.get(deed.what, ())]


def _orders(rule: str, clause: Clause) -> Iterator[Check]:
    """Of "A and B before C" each is needed, and of "A or B before C" one is."""
    is_choice = " or " in clause.text or "§" not in clause.text
    before = clause.before or (Deed("finish"), Deed("run", "git commit"))
    hands_over, must_pass = all(_HANDS_OVER.search(deed.what) for deed in before), "successfully" in clause.text
    for need in [clause.deeds] if is_choice else [(deed,) for deed in clause.deeds]:
        need = tuple(replace(deed, what=deed.what.removesuffix(" .")) for deed in need)  # it is most tools' default
        after, again_after = clause.after, Deeds()
        if not after and before == (Deed("finish"),):  # a reply that follows no work owes nothing
            after = (_ANY_EDIT,)
        elif not after and hands_over and need[0].verb == "run" and _VOUCHES.search(need[0].what):
            again_after = (_ANY_EDIT,)
        check = Check(rule, need=need, before=before, after=after, again_after=again_after, must_pass=must_pass)
        yield replace(check, allow=_NO_CODE) if _ANY_EDIT in after + again_after else check


def _once(deeds: Sequence[Deed]) -> Deeds:
    return tuple(dict.fromkeys(deeds))
