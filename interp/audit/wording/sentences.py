"""A rule's Markdown as plain clauses, in which each name has become a numbered mark such as `§0`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from agmr.interp.audit.wording.names import EXTENSIONS, PLAIN_PROGRAMS

_FENCE = re.compile(r"(:?)[\s*]*^[ \t]*(?:```|~~~)[^\n]*\n(.*?)(?:^[ \t]*(?:```|~~~)|\Z)", re.DOTALL | re.MULTILINE)
_ITEM = r"[ \t]*(?:[-*+]|\d+[.)])[ \t]+(?:\[[ x]\] )?"
_SUBCOMMANDS = (
    "install|uninstall|add|remove|run|test|build|lint|check|fmt|format|clippy|sync|publish|update|upgrade|ci|exec|dev|"
    "push|pull|commit|reset|rebase|merge|stash|checkout|switch|restore|clean|config|fetch|status|diff|tag|branch|drop|"
    "apply|plan|destroy|delete|compose|up|down|system|prune|pip|pr|create|migrate|deploy|audit|fix|typecheck|mv|rm"
)
_PROGRAM = "|".join(sorted(PLAIN_PROGRAMS, key=len, reverse=True))
_BARE_NAME = re.compile(
    rf"""(?<![\w§./-])(?:
        (?:{_PROGRAM}|(?:make|just|go)(?=\ (?:test|lint|check|build|fmt|vet|ci|clean|deploy)\b))
            (?:\ (?:{_SUBCOMMANDS})(?![\w-])|\ --?[a-zA-Z][\w-]*|\ [0-7]{{3}})*
        | --[a-z][\w-]+
        | [\w.~-]*(?:/[\w.*-]+)*(?:/|/\*+|\w\.(?:{EXTENSIONS})) | \.env | node_modules
        | [a-z]+(?:_[a-z]+)+
    )(?![\w/-]|\.\w)""",
    re.VERBOSE,
)
_SPELLINGS = {
    r"\b(?:do not|don't|dont|must not|mustn't|must never|should not|shouldn't|should never|shall not|may not"
    r"|cannot|(?:are|is) not (?:allowed|permitted) to"
    r"|refrain from|avoid|under no circumstances(?: should you)?)\b": "never",
    r"\bnever,? ever\b|\bnever never\b": "never",
    r"\b(?:you|we|please|agents?|claude|the agent)\b,? "
    r"(?=never|must|should|always|use\b|run\b|need|have to|prefer)": "",
    r"\b(?:make sure|be sure|remember|ensure|need|have) (?:to|that you|you have|you've|you)\b"
    r"|\bnever forget to": "must",
    r"\brather than\b|\bin place of\b|\bas opposed to\b|\bin preference to\b": "instead of",
    r"\bprior to\b|\bahead of\b": "before",
    r"\be\.g\.,?|\bi\.e\.,?|\bsuch as\b|\bfor example,?": "including",
    r",? \b(?:etc\b\.?|and so on|and friends|or similar|or the like)": "",
}
_STARTS = r"(?:never|not|no|use|always|only|run|prefer|ask|instead of|except|even|including|just|stick|go through)\b"
_BREAK = re.compile(
    rf"""\s*(?:
        [;()–—→] | \s-+\s | :\s | ,?\sbut\s
        | ,\s(?:and\s|so\s)?(?={_STARTS}) | \s(?:and|so)\s(?=never|not|always|use)
        | \s(?=over\ §|instead\ of|not\ §|never\ §|except\b)
        | ,?\s(?=because|since|so\ that|which|otherwise|as\ (?:it|they|this)) | ,\s(?=it\b|they|this|that)
    )\s*""",
    re.VERBOSE,
)
# A colon that only leads on to the names, as in "never run these commands: ...".
_LEADS_ON = re.compile(r"\b(?:(?:any of )?(?:these|the following)\b ?(\w*)|(run|use|never|with|edit|modify)): ")
_LONGEST = 4000  # a longer segment is no single rule


@dataclass(frozen=True)
class Marked:
    """`sentences` hold clauses in lower case, and `§n` in them stands for `names[n]`."""

    sentences: tuple[tuple[str, ...], ...]
    names: tuple[str, ...]


def marked(markdown: str) -> Marked:
    names: list[str] = []

    def mark(name: str) -> str:
        names.append(name.strip())
        return f"§{len(names) - 1}"

    def fence(found: re.Match[str]) -> str:
        lines = [re.sub(r"(?:^|\s)#.*", "", line).strip() for line in found[2].splitlines()]
        is_list = found[1] and not re.search(
            r"(?im)^\s*#.*\b(?:good|bad|wrong|correct|right|not|instead|or)\b", found[2]
        )
        return ": " + " and ".join(map(mark, filter(None, lines))) + ". " if is_list else ". "

    text = re.sub(rf"\A{_ITEM}", "", markdown.replace("§", "").replace("’", "'")) if len(markdown) < _LONGEST else ""
    text = _FENCE.sub(fence, text)
    text = re.sub(r"(`+)(.+?)\1", lambda found: mark(" ".join(found[2].split())), text, flags=re.DOTALL)
    text = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", text)
    text = re.sub(r"</?[A-Za-z_]+>|(?<![/.])\*+(?![.])|\*\*(?=\.(?:\s|$))|(?<=\.)\*\*|(?<!\w)_+|_+(?!\w)", "", text)
    text = re.sub(r"\A\W*[❌🚫⛔]\W*?(?=[\w§])(?!(?i:never|do not|don't|avoid|no)\b)", "never ", text)
    text = re.sub(r"[^\w\s§.,;:!?()'/*~&+=→–—-]", "", text.replace("->", "→"))
    text = re.sub(rf"(?<=§\d)[,;]?\n{_ITEM}(?=§)", " and ", re.sub(rf":\s*\n{_ITEM}", ": ", text))
    text = " ".join(re.sub(rf"\n{_ITEM}", ". ", text).split())
    text = re.sub(r"\b([A-Z]\w+)(?= tool\b)", lambda found: mark(found[0]), text)
    text = _BARE_NAME.sub(lambda found: mark(found[0]), text).lower()
    for spelling, usual in _SPELLINGS.items():
        text = re.sub(spelling, usual, text)
    text = re.sub(r"\((§\d+(?:,? (?:or |and )?§\d+)*)\)", r"(including \1)", text)
    text = _LEADS_ON.sub(lambda found: f"{found[1] or found[2] or ''} ", text)
    sentences = (_clauses(" ".join(sentence.split())) for sentence in re.split(r"[.!?]+(?:\s+|$)", text))
    return Marked(tuple(filter(None, sentences)), tuple(names))


def _clauses(sentence: str) -> tuple[str, ...]:
    """ "Before Y, run X" is turned round first, so that its comma parts nothing."""
    if found := re.match(
        r"((?:[\w ]+: )?)(?:always )?((?:before|after|whenever|when) [^,:;]+?)(?:[,:] | (?=always|run ))(.+)", sentence
    ):
        first, *others = _split(found[3])
        if not re.match(r"when ", found[2]) or re.match(r"when (?:you )?(?:chang|edit|modif|updat|touch)", found[2]):
            return (*_split(found[1]), f"{first} {re.sub(r'^when(?:ever)?', 'after', found[2])}", *others)
    return _split(sentence)


def _split(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (clause.strip(" ,:") for clause in _BREAK.split(text)))) or (("",) if text else ())
