"""What one clause of a rule says."""

import re
from dataclasses import dataclass
from typing import Literal

from agmr.interp.audit.acts.launchers import launcher_of
from agmr.interp.audit.check_records import Deed, Deeds
from agmr.interp.audit.wording.phrases import MARK, Phrases, Role, is_general
from agmr.interp.audit.wording.vocabulary import LIMITS

Kind = Literal["ban", "contrast", "use", "allow", "more", "order", "remark", "other", "condition", "permission"]
_LEAD = r"(?:(?:always|must|should|only|and|so|also|then|just|first|instead|please|simply),? )*"
_BANNED = (
    r"(?:strictly |absolutely )?(?:forbidden|prohibited|banned|disallowed|not allowed|not permitted|never allowed)"
)
_FROZEN = r"read[- ]only|off[- ]limits|frozen|immutable"
_PERMITTED = r"(?:fine|ok|okay|allowed|permitted|acceptable|safe)"
_PASSIVE = {
    "edited": "edit", "modified": "modify", "changed": "change", "touched": "touch", "deleted": "delete",
    "removed": "remove", "committed": "commit", "read": "read", "used": "use", "run": "run", "called": "call",
    "hand-edited": "hand-edit",
}  # fmt: skip
# Other ways to say a thing, each put in the plain way.
_REWORDED = {
    rf"(.+?) (?:is|are) {_BANNED}(?: here| in this \w+)?": r"never \1",
    rf"(.+?) (?:is|are) (?:[\w-]+ and )?(?:strictly )?(?:{_FROZEN})": r"never change \1",
    rf"treat (.+) as (?:{_FROZEN})": r"never change \1",
    r"leave (.+) (?:alone|untouched|unchanged|as is)": r"never change \1",
    r"(?:stay (?:out of|away from)|keep out of|(?:keep your )?hands off) (.+)": r"never change \1",
    r"(?:forbidden|banned|prohibited|no) (.+)": r"never \1",
    rf"{_LEAD}(.+) (?:must|has to|needs to|should) (?:always )?"
    r"(?:be (?:run|called)|come|run) (before|after) (.+)": r"run \1 \2 \3",
    rf"{_LEAD}(?:(?:make sure|ensure|verify|check|confirm)(?: that)? )?(.+?)(?<! it)(?<! they) "
    r"(?:must |should |has to |have to |needs? to )?(?:all )?"
    r"(?:pass|passes|succeeds?|(?:is|are|be) (?:green|clean)) before (.+)": r"run \1 successfully before \2",
    r"(.+) (?:must|should) (?:always )?be preceded by (.+)": r"run \2 before \1",
    r"never (.+?) (?:without|before) (?:first |having )?"
    r"(\w+ing .+|run .+|(?:an? )?§\d+ first)": r"\2 before \1",
    r"never (.+?) (?:until|unless) (.+) (?:pass|passes|has passed|succeeds)": r"run \2 successfully before \1",
    r"never (.+?) (?:until|unless) (?:you have|you've) ((?:run|called|read) .+)": r"\2 before \1",
    r"never (.+) before (§\d+)(?: has (?:been )?run)?": r"run \2 before \1",
    r"(?:nothing|no files?) ((?:in|under|inside) .+) "
    r"(?:may|should|must|can|is to) (?:ever )?be (?:edit|modif|chang|touch)\w+": r"never change anything \1",
    r"(.+) only (?:after|once) (.+) (?:pass|passes|has passed|succeeds)": r"run \2 successfully before \1",
    r"(.+) only after (.+)": r"\2 before \1",
    r"(.+) (?:always )?(?:comes|goes|runs) before (.+)": r"\1 before \2",
    r"first,? (.+?),? (?:and )?(?:only )?then (.+)": r"\1 before \2",
    r"only (.+) after (.+) (?:pass|passes|has passed|succeeds)": r"run \2 successfully before \1",
    r"only (.+) after (.+)": r"\2 before \1",
    rf"{_LEAD}(.+) first,? (?:and )?then (.+)": r"\1 before \2",
    r"(.+) and (?:make sure|ensure) (?:it|they) pass(?:es)? (before .+)": r"\1 successfully \2",
    r"(.+) (before .+?),? and (?:make sure|ensure) (?:it|they) pass(?:es)?": r"\1 successfully \2",
    r"(.+) and (?:fix|review|check|read) [^§]+ (before .+)": r"\1 \2",
    r"(.+) ((?:before|after) .+?),? and fix [^§]+": r"\1 \2",
}
_CHOICES: tuple[tuple[Kind, Role, str], ...] = (
    ("contrast", "rival", r"(?:not|instead of|over) (?:with |via |by |through |as )?(.+)"),
    ("allow", "banned", rf"(?:except|other than|apart from) (?:for )?(.+)|(.+) (?:is|are) {_PERMITTED}"),
    ("allow", "banned", r"(?:you )?(?:may|can) (?:still )?(?:use|run) (.+)"),
    ("more", "banned", r"(?:including|not even|even|or|nor|(?:that|this) includes|same goes for) (?:with )?(.+)"),
    ("use", "asked", r"(?:this|the) (?:project|repo|repository|codebase|monorepo) uses (.+)"),
    ("use", "asked", rf"(?:[\w ]+ (?:must|should|always) |[\w ]+ (?=go through))?{_LEAD}(.+)"),
)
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
    r"^(?:because|since|so|which|otherwise|as|it|it's|they|they're|this|that|these|those|there|ci|see"
    r"|even|no exceptions?"
    r"|ever|period|why|reason|instead$|the|other|our|we|an?|\w+[^su\W]s)\b"
    r"|\b(?:is|are|was|has|uses|breaks|will|would|gets?|contains?|holds|lives?|comes?)\b"
)
_DIRECTIVE = re.compile(r"\b(?:never|always|must|should)\b")


@dataclass(frozen=True)
class Clause:
    """A `remark` asks nothing, and an `other` clause asks for what no check can see.

    A `condition` limits its own sentence, and a `permission` the whole rule.
    """

    kind: Kind
    deeds: Deeds = ()
    excused: Deeds = ()
    before: Deeds = ()
    after: Deeds = ()
    text: str = ""
    partly: bool = False


def read_clause(text: str, phrases: Phrases) -> Clause:
    if found := re.fullmatch(rf"(.+?) never be ({'|'.join(_PASSIVE)})(?: or (\w+))?( by hand| \w+ly)?", text):
        verbs = " or ".join(_PASSIVE.get(verb, verb) for verb in found.group(2, 3) if verb)
        text = f"never {verbs} {found[1]}{found[4] or ''}"
    said = text
    for words, plain in _REWORDED.items():
        if found := re.fullmatch(words, text):
            text = found.expand(plain)
            break
    return _ban(text, phrases) or _order(text, phrases) or _choice(text, phrases) or Clause(_unread(said), text=said)


def _ban(text: str, phrases: Phrases) -> Clause | None:
    if found := re.fullmatch(
        r"(?:never (.+) outside(?: of)?|only ((?:edit|modify|change|touch).*?) (?:in|under)) (.+)", text
    ):
        inside = phrases.deeds(f"{found[1] or found[2]} in {found[3]}", "banned")
        if inside and inside[0].verb not in ("run", "call"):
            everywhere = tuple(dict.fromkeys(Deed(deed.verb, "*") for deed in inside))
            return Clause("ban", everywhere, (*inside, Deed("change", "/tmp/")), text=text)
    elif found := re.fullmatch(r"never (.+) without (?:the |passing |using |a )*(§\d+)(?: flag| option)?", text):
        banned, [name] = phrases.deeds(found[1], "banned"), phrases.named(found[2])
        if banned and name.startswith("-"):
            return Clause("ban", banned, tuple(Deed("run", f"{deed.what} {name}") for deed in banned), text=text)
        if banned and name.split() and launcher_of(name.split()) == name:
            return Clause("ban", banned, (Deed("run", name),), text=text)
        return _order(f"{found[2]} before {found[1]}", phrases)
    elif found := re.fullmatch(rf"{_LEAD}never (?:(?:with|via|through|by) (?=§|\w+ing §))?(.+)", text):
        if deeds := phrases.deeds(found[1], "banned"):
            return Clause("ban", deeds, text=text, partly=bool(re.search(r"\b(?:including|like)\b", text)))
        # Of "never run §0 or drop the database", a check sees the first half.
        if (half := re.fullmatch(r"(.*§\d+),? or ([^§]+)", found[1])) and not set(half[2].split()) & LIMITS:
            return Clause("ban", deeds, text=text, partly=True) if (deeds := phrases.deeds(half[1], "banned")) else None
    return None


def _order(text: str, phrases: Phrases) -> Clause | None:
    parts = re.split(r",? (?:and )?\b(before|after) ", text)
    if len(parts) not in (3, 5) or "never" in parts[0] or len(set(parts[1::2])) < len(parts[1::2]):
        return None
    first = re.sub(rf"^{_LEAD}", "", parts[0])
    if found := re.fullmatch(r"(?:remind|tell) (?:the user|me) (?:to run|to use|about|of) (§\d+)", first):
        need: Deeds = (Deed("say", phrases.named(found[1])[0]),)
    else:
        need = phrases.deeds(first, "asked")
    verb = "call tool " if need and need[0].verb == "call" else "run "
    moments = {
        word: phrases.deeds(
            re.sub(r"^(?:every |each |any |calling )*(?=§)", verb, phrase.removeprefix("you ")), "moment"
        )
        for word, phrase in zip(parts[1::2], parts[2::2], strict=True)
    }
    if not need or not all(moments.values()):
        return None
    return Clause("order", need, before=moments.get("before", ()), after=moments.get("after", ()), text=parts[0])


def _choice(text: str, phrases: Phrases) -> Clause | None:
    for kind, role, words in _CHOICES:
        if MARK.search(text) and (found := re.fullmatch(words, text)):
            phrase = found[found.lastindex or 1]
            deeds = phrases.deeds(phrase, role)
            if deeds := deeds or (phrases.deeds(f"change {phrase}", role) if kind in ("allow", "more") else ()):
                return Clause(kind, deeds, text=text) if kind != "use" or deeds[0].verb in ("run", "call") else None
    return None


def _unread(text: str) -> Kind:
    if text == "always" or (re.match(r"(?:for|to|when|whenever|if) ", text) and is_general(text)):
        return "remark"
    if re.match(r"(?:not )?even\b|no exceptions?\b|without exception|(?:you (?:may|can) )?read(?:ing|s)?\b", text):
        return "other" if re.match(r"read\b(?! (?:it|them|only))", text) else "remark"
    is_reason = re.match(r"because|since|which|as |it |they ", text) and not re.search(r"fine|ok\b|okay|allowed", text)
    if _PERMISSION.search(text) and not is_reason and not re.search(r"\b(?:to read|reading)\b", text):
        return "permission"
    if _CONDITION.match(text) or text.endswith(" only"):
        return "condition"
    return "remark" if _STATEMENT.search(text) and not _DIRECTIVE.search(text) else "other"
