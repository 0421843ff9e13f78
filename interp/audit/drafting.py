"""Checks drafted with no model. Only a plain order is taken, and only if every word of it fits one of a few forms."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agmr.interp.audit.check_records import BULLET, Check, Deed, Deeds, Verb, file_of, rule_key
from agmr.interp.audit.matching import named_command
from agmr.interp.records import Segment

# In a form, § stands for a name in backticks.
_NAMES = r"§(?:(?:,|,? and|,? or) §)*"
_NEVER = r"(?:you )?(?:never|do not|don't|must not|must never)"
_RUN = rf"(?:always |you must )?(?P<verb>run|call) (?P<need>{_NAMES})"
_BEFORE = r"before (?:you |each |every |any |a )?(?P<before>commit(?:s|ting)?|push(?:es|ing)?|finish(?:ing)?|§)"
_IN = r"(?:files (?:in|under) )?"
_CHANGING = rf"(?:after|when|whenever|if) (?:you )?(?:chang|edit|modify|touch)(?:e|ing)? {_IN}"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_NEVER} (?P<verb>run|use|call|read|delete|commit) (?P<never>{_NAMES})",
        rf"{_NEVER} (?:manually )?(?P<verb>touch|edit|modify|change) {_IN}(?P<never>{_NAMES})(?: by hand| manually)?",
        rf"{_NEVER} (?:put|add|include) (?P<never>{_NAMES}) (?:in|to) (?:a |the )?commit (?P<verb>message)s?",
        rf"(?:always )?(?P<verb>use) (?P<use>§),? (?:not|never|instead of|rather than) (?P<never>{_NAMES})",
        rf"{_NEVER} (?P<verb>run|use) (?P<never>{_NAMES})(?: directly)?[.;,] use (?P<use>§)(?: instead| so [^.§]*)?",
        rf"{_RUN} {_BEFORE}",
        rf"{_BEFORE}, {_RUN}",
        rf"(?P<need>{_NAMES}) must (?P<passes>pass) {_BEFORE}",
        rf"{_RUN} {_CHANGING}(?P<after>{_NAMES})",
        rf"{_CHANGING}(?P<after>{_NAMES}), {_RUN}",
    )
]
_LABEL = re.compile(r"(?:[\w-]+ ){0,2}[\w-]+: ")
_END = re.compile(r"[.!]?$|[.!;] | [-—–] | (?=\([^()]*\)\.?$)")
# A word by which a heading, a label or a later sentence may limit an order.
_LIMITS = re.compile(
    r"\b(?:if|when|whenever|while|during|unless|except|exception|only|but|may|can|otherwise|fine|ok|okay|allowed|optional"
    r"|without|for|or|releas\w*|deploy\w*|prod|production|staging|windows|macos|linux|ci|debug\w*|examples?)\b|§",
    re.IGNORECASE,
)
_CHECKLIST = re.compile(rf"{_BEFORE}(?: \((?:mandatory|required)\)|,? (?:always )?run| checklist)?:?", re.IGNORECASE)
_FENCE = re.compile(r"(.*?)```(?:bash|sh|shell|)\n(.*?)\n *```", re.DOTALL)
# After "use", a name may as well be a library's or a function's.
_PROGRAMS = (
    "git", "gh", "npm", "npx", "pnpm", "yarn", "bun", "pip", "pip3", "uv", "poetry", "python", "python3", "pytest",
    "cargo", "docker", "sudo", "rm", "make", "just", "grep", "rg", "sed",
)  # fmt: skip
_NO_COMMAND = re.compile(r"^[/-]|[<>$\[]|\.\.\.(?: |$)")  # an agent's own command, a lone flag, or a placeholder
_FILE_VERBS: dict[str, Verb] = {"read": "read", "delete": "delete", "commit": "commit", "edit-only": "edit"}
_PATH = re.compile(r"[\w.*~-]*/[\w./*-]*|[\w*-]*\.[\w.*]+")
_NO_CODE = tuple(Deed("edit", path) for path in ("*.md", "*.rst", "*.txt", "*.log", "*.out", "*.patch", "/tmp/"))
# What vouches for the code as it is goes stale with the next edit. What prepares the ground does not.
_VOUCHES = re.compile(r"test|lint|check|fmt|format|\bci\b|build|vet|clippy|ruff|mypy|tsc|verify|valid|pre-commit")
# A needed command counts without its verbosity, and without the folder that most tools take by default.
_NO_MATTER = re.compile(r" (?:-[vq]+|--verbose|--quiet|\.|tests?/)(?= |$)")
_FINISH, _COMMIT = Deed("finish"), Deed("run", "git commit")
_MOMENTS = {"com": _COMMIT, "pus": Deed("run", "git push"), "fin": _FINISH}


def draft_checks(rules: Sequence[Segment]) -> list[Check]:
    """The rules come in their files' order, since a list's items are read with the line that introduces them."""
    drafts, lead, place = defaultdict[str, dict[str, Check | None]](dict), "", ("", "")
    for rule in rules:
        is_item = re.match(rf"\s*{BULLET}\s", rule.text)
        lead, place = lead if is_item and place == (file_of(rule), rule.heading) else "", (file_of(rule), rule.heading)
        twins, check = drafts[rule_key(rule.text)], _drafted(rule, lead)
        twins[rule.heading] = check if twins.get(rule.heading, check) == check else None  # no check tells these apart
        lead = lead if is_item else rule.text.strip("* ") if rule.text.rstrip("* ").endswith(":") else ""
    return [
        replace(check, heading=heading if len(set(twins.values())) > 1 else "")
        for twins in drafts.values()
        for check, heading in {check: heading for heading, check in twins.items()}.items()
        if check and (heading or len(twins) == 1)
    ]


def _drafted(rule: Segment, lead: str) -> Check | None:
    *above, nearest = [*(title.strip("* ") for title in rule.heading.split(" > ")), *filter(None, [lead])]
    text, when = rule.text, _CHECKLIST.fullmatch(nearest)
    if fenced := _FENCE.fullmatch(text.strip()):
        intro, lines = fenced[1].strip("*\n "), [line.partition("#") for line in fenced[2].splitlines()]
        told = _CHECKLIST.fullmatch(intro)
        hedges = [*above[1:], *(comment for _, _, comment in lines), nearest if told else intro.replace("without", "")]
        if not (when := told or when) or any(map(_LIMITS.search, hedges)):
            return None
        text = f"Run {', '.join(f'`{line.strip()}`' for line, _, _ in lines if line.strip())} before {when['before']}"
    elif when:
        text = re.sub(
            r"^(?:\[ \] )?(?:[Rr]un )?(`[^`]+`)(?=$|[. ])", rf"Run \1 before {when['before']}", rule_key(text)
        )
    if any(map(_LIMITS.search, [*above[1:], *([] if when or fenced else [nearest])])):
        return None
    names = re.findall(r"`([^`]+)`", text := rule_key(text))
    text = re.sub(r"\*\*|__", "", re.sub(r"`[^`]+`", "§", text.replace("§", "?"))).replace("’", "'")
    start = label.end() if (label := _LABEL.match(text)) and not _LIMITS.search(label[0]) else 0
    for form in _FORMS:
        found = form.match(text, start)
        if found and (end := _END.match(text, found.end())):
            # A later command may be an exception to a ban on commands, but is none to a ban on edits.
            rest = text[end.end() :].replace("§", "") if form is _FORMS[1] else text[end.end() :]
            if _LIMITS.search(rest):
                continue
            check = _check(rule_key(rule.text), found, names)
            return check and replace(check, partly=check.partly or bool(rest))
    return None


def _check(rule: str, found: re.Match[str], names: Sequence[str]) -> Check | None:
    parts = {key: (value or "").lower() for key, value in found.groupdict().items()}
    verb = "edit-only" if re.search("manually|by hand", found[0]) else parts.get("verb", "run")

    def deeds(key: str, verb: str) -> Iterator[Deed | None]:
        first = found.string.count("§", 0, found.start(key)) if parts.get(key) else 0
        return (_deed(verb, name) for name in names[first : first + parts.get(key, "").count("§")])

    named = {
        key: list(deeds(key, {"after": "change", "need": verb.replace("run", "need")}.get(key, verb)))
        for key in ("never", "use", "need", "before", "after")
    }
    if verb == "call" and not any("_" in name for name in names):  # `eval` is as likely a function in the code
        return None
    if None in (deed for group in named.values() for deed in group):
        return None
    never, use, need, before, after = (Deeds(filter(None, group)) for group in named.values())
    if never:  # `git add .` and a bare `git push` do not show what they add, or where they push
        unseen = any(d.verb == "commit" or re.fullmatch(r"git push( --force)? [^-].*", d.what) for d in never)
        return Check(rule, never=never, use=use, partly=unseen)
    before = before or ((_COMMIT, _FINISH) if after else (_MOMENTS[parts["before"][:3]],))
    check = Check(rule, need=need, before=before, after=after, must_pass="passes" in parts)
    check = replace(check, each=len(need) > 1 and " or " not in parts["need"])
    if before == (_FINISH,):  # a reply that follows no work owes nothing
        return replace(check, after=(Deed("edit", "*"),), allow=_NO_CODE)
    is_stale = not after and before[0] in _MOMENTS.values() and all(_VOUCHES.search(deed.what) for deed in need)
    return replace(check, again_after=(Deed("edit", "*"),), allow=_NO_CODE) if is_stale else check


def _deed(verb: str, name: str) -> Deed | None:
    """Nothing, if the name is not plainly of the kind that the verb asks for."""
    if verb == "message":
        return Deed("message", rf"(?i)(?<!\w){re.escape(name)}(?!\w)")
    if verb not in ("run", "need", "use", "call"):
        return Deed(_FILE_VERBS.get(verb, "change"), name) if _PATH.fullmatch(name) else None
    if tool := re.fullmatch(r"(\w+)" if verb == "call" else r"(\w+)\(\)", name):
        return None if verb == "use" else Deed("call", tool[1])
    name = f"* {name}" if re.fullmatch(r"--[\w-]+", name) else _NO_MATTER.sub("", name) if verb == "need" else name
    is_program = verb in ("run", "need") or (verb == "use" and name.partition(" ")[0] in ("*", *_PROGRAMS))
    return Deed("run", name) if is_program and not _NO_COMMAND.search(name) and named_command(name) else None
