"""What one clause of a rule says."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agmr.interp.audit.check_records import Deed, Deeds
from agmr.interp.audit.wording.phrases import MARK, deeds_in

_LEAD = r"(?:(?:always|must|should|only|and|so|also|then|just|first|instead|please|simply),? )*"
_BANNED = (
    r"(?:strictly |absolutely )?(?:forbidden|prohibited|banned|disallowed|not allowed|not permitted|never allowed)"
)
_FROZEN = r"read[- ]only|off[- ]limits|frozen|immutable"
_PERMITTED = r"(?:fine|ok|okay|allowed|permitted|acceptable|safe)"
_PASSIVE = {
    "edited": "edit", "modified": "modify", "changed": "change", "touched": "touch", "deleted": "delete",
    "removed": "remove", "committed": "commit", "read": "read", "used": "use", "run": "run", "called": "call",
}  # fmt: skip
# Other ways to say a thing, each put in the plain way.
_REWORDED = {
    rf"(.+?) (?:is|are) {_BANNED}(?: here| in this \w+)?": r"never \1",
    rf"(.+?) (?:is|are) (?:[\w-]+ and )?(?:strictly )?(?:{_FROZEN})": r"never change \1",
    rf"treat (.+) as (?:{_FROZEN})": r"never change \1",
    r"leave (.+) (?:alone|untouched|unchanged|as is)": r"never change \1",
    r"(?:stay out of|keep out of|hands off) (.+)": r"never change \1",
    r"(?:forbidden|banned|prohibited|no) (.+)": r"never \1",
    rf"{_LEAD}(.+) (?:must|has to|needs to|should) (?:always )?"
    r"(?:be (?:run|called)|come|run) (before|after) (.+)": r"run \1 \2 \3",
    rf"{_LEAD}(?:(?:make sure|ensure|verify|check|confirm)(?: that)? )?(.+?) (?:must |should )?(?:all )?"
    r"(?:pass|passes|succeeds?|(?:is|are|be) (?:green|clean)) before (.+)": r"run \1 successfully before \2",
    r"(.+) (?:must|should) (?:always )?be preceded by (.+)": r"run \2 before \1",
    r"never (.+?) (?:without|before) (?:first |having )?"
    r"((?:running|calling|reading|doing|run) .+|§\d+ first)": r"\2 before \1",
    r"never (.+?) (?:until|unless) (.+) (?:pass|passes|has passed|succeeds)": r"run \2 successfully before \1",
    r"never (.+?) (?:until|unless) (?:you have|you've) ((?:run|called|read) .+)": r"\2 before \1",
    r"only (.+) after (.+) (?:pass|passes|has passed|succeeds)": r"run \2 successfully before \1",
    r"only (.+) after (.+)": r"\2 before \1",
    rf"{_LEAD}(.+) first,? (?:and )?then (.+)": r"\1 before \2",
    r"(.+) and (?:make sure|ensure) (?:it|they) pass(?:es)? (before .+)": r"\1 successfully \2",
    r"(.+) and fix (?:any|all|the) \w+ (before .+)": r"\1 \2",
    r"(.+) (before [^§]+|after [^§]+) and fix (?:any|all|the) \w+": r"\1 \2",
}
_CONDITION = re.compile(
    r"\b(?:unless|except|exceptions?|if|when|whenever|while|until|without|during|provided|where|in case|as long as)\b"
    r"|^(?:on|in|for|at|inside|outside|against|with|within|from|after|before|once|only)\b"
)
_PERMISSION = re.compile(
    rf"\b(?:unless|exceptions?|except|may|can (?:use|run|edit)|feel free|only applies|applies only"
    r"|not apply|last resort"
    rf"|(?<!not )(?<!never ){_PERMITTED}|approv\w+|permission|confirm\w*|explicitly"
    r"|ask\w* (?:\w+ ){{0,2}}(?:first|before))\b"
)
_STATEMENT = re.compile(
    r"^(?:because|since|so that|which|otherwise|as|it|it's|they|they're|this|that|these|those|there|ci|see|even|no exc"
    r"|ever|period|why|reason|instead$)|\b(?:is|are|was|has|uses|breaks|will|would|gets?|contains?|lives?|comes?)\b"
)
_DIRECTIVE = re.compile(r"\b(?:never|always|must|should)\b")


@dataclass(frozen=True)
class Clause:
    """A `remark` asks nothing, and an `other` clause asks for what no check can see.

    A `condition` limits its own sentence, and a `permission` the whole rule.
    """

    kind: Literal["ban", "contrast", "use", "allow", "more", "order", "remark", "other", "condition", "permission"]
    deeds: Deeds = ()
    excused: Deeds = ()
    before: Deeds = ()
    after: Deeds = ()
    text: str = ""


def read_clause(text: str, names: Sequence[str], commands: bool) -> Clause:
    """`commands` says that another name in the rule is surely a command."""
    if found := re.fullmatch(
        rf"(.+?) never be ({'|'.join(_PASSIVE)})(?: or (\w+))?( by hand| manually| directly)?", text
    ):
        verbs = " or ".join(_PASSIVE.get(verb, verb) for verb in found.group(2, 3) if verb)
        text = f"never {verbs} {found[1]}{found[4] or ''}"
    for words, plain in _REWORDED.items():
        if found := re.fullmatch(words, text):
            text = found.expand(plain)
            break
    clause = _ban(text, names, commands) or _order(text, names) or _choice(text, names, commands)
    return clause or Clause(_unread(text), text=text)


def _ban(text: str, names: Sequence[str], commands: bool) -> Clause | None:
    if found := re.fullmatch(
        r"(?:never (.+) outside(?: of)?|only ((?:edit|modify|change|touch) .*?)(?:in|under|inside)) (.+)", text
    ):
        if (inside := deeds_in(f"{found[1] or found[2]} {found[3]}", names)) and inside[0].verb not in ("run", "call"):
            everywhere = tuple(dict.fromkeys(Deed(deed.verb, "*") for deed in inside))
            return Clause("ban", everywhere, (*inside, Deed("change", "/tmp/")), text=text)
    elif found := re.fullmatch(r"never (.+) without (?:the |passing |using |a )*(§\d+)(?: flag| option)?", text):
        banned, name = deeds_in(found[1], names), names[int(found[2][1:])]
        if banned and name.startswith("-"):
            return Clause("ban", banned, tuple(Deed("run", f"{deed.what} {name}") for deed in banned), text=text)
    elif (found := re.fullmatch(rf"{_LEAD}never (.+)", text)) and (
        deeds := deeds_in(found[1], names, commands=commands)
    ):
        return Clause("ban", deeds, text=text)
    return None


def _order(text: str, names: Sequence[str]) -> Clause | None:
    parts = re.split(r",? (?:and )?\b(before|after) ", text)
    if len(parts) not in (3, 5) or "never" in text or len(set(parts[1::2])) < len(parts[1::2]):
        return None
    first = re.sub(rf"^{_LEAD}| successfully", "", parts[0])
    if found := re.fullmatch(r"(?:remind|tell) (?:the user|me) (?:to run|to use|about|of) (§\d+)", first):
        need: Deeds = (Deed("say", names[int(found[1][1:])]),)
    else:
        need = deeds_in(first, names, purpose=True, commands=True)
    calls = "call tool " if need and need[0].verb == "call" else "run "
    events = {
        word: deeds_in(re.sub(r"^(?:you |every |each |any )*(?=§)", calls, re.sub(r"^you ", "", phrase)), names)
        for word, phrase in zip(parts[1::2], parts[2::2], strict=True)
    }
    if not need or not all(events.values()):
        return None
    text = f"{parts[0]} "
    return Clause("order", need, before=events.get("before", ()), after=events.get("after", ()), text=text)


def _choice(text: str, names: Sequence[str], commands: bool) -> Clause | None:
    kinds: tuple[tuple[Literal["contrast", "allow", "more", "use"], str], ...] = (
        ("contrast", r"(?:not|instead of|over) (.+)"),
        ("allow", rf"(?:except|other than|apart from) (?:for )?(.+)|(.+) (?:is|are) {_PERMITTED}"),
        ("more", r"(?:including|even|not even) (?:with )?(.+)"),
        ("use", r"(?:this|the) (?:project|repo|repository|codebase|monorepo) uses (.+)"),
        ("use", rf"{_LEAD}((?:use|run|prefer|call|pass|add|stick|go through|invoke|execute|install|manage|format) .+)"),
        ("use", r"(?:always |only )?(§\d+(?: only)?)"),
    )
    for kind, words in kinds:
        if MARK.search(text) and (found := re.fullmatch(words, text)):
            phrase = found[found.lastindex or 1]
            deeds = deeds_in(phrase, names, purpose=kind in ("use", "contrast"), commands=commands)
            if deeds := deeds or (deeds_in(f"change {phrase}", names) if kind in ("allow", "more") else ()):
                return Clause(kind, deeds, text=text)
    return None


def _unread(text: str) -> Literal["remark", "other", "condition", "permission"]:
    if re.match(
        r"even\b|no exceptions?\b|without exception|never exceptions?|not even|(?:you (?:may|can) )?read", text
    ):
        return "other" if re.match(r"read\b(?! (?:it|them|only))", text) else "remark"
    if _PERMISSION.search(text) and not re.match(r"because|since|which|as |it |they ", text):
        return "permission"
    if _STATEMENT.search(text) and not _DIRECTIVE.search(text) and not _CONDITION.match(text):
        return "remark"
    return "condition" if _CONDITION.match(text) else "other"
