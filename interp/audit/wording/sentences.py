"""A rule's Markdown as plain clauses, in which each name has become a numbered mark such as `§0`."""

import re
from collections.abc import Iterable, Iterator

from agmr.interp.audit.check_records import BULLET
from agmr.interp.audit.wording.names import EXTENSIONS, FILES, PLAIN_PROGRAMS

_FENCE = re.compile(r"(:?)[\s*]*^[ \t]*(?:```|~~~)[^\n]*\n(.*?)(?:^[ \t]*(?:```|~~~)|\Z)", re.DOTALL | re.MULTILINE)
_COMPARES = re.compile(r"(?im)^\s*#.*\b(?:good|bad|wrong|correct|right|not|instead|or)\b")  # a comment in a fence
_ITEM = rf"[ \t]*{BULLET}[ \t]+(?:\[[ x]\] )?"
_SUBCOMMANDS = (
    "install|uninstall|add|remove|run|test|build|lint|check|fmt|format|clippy|sync|publish|update|upgrade|ci|exec|dev|"
    "push|pull|commit|reset|rebase|merge|stash|checkout|switch|restore|clean|config|fetch|status|diff|tag|branch|drop|"
    "apply|plan|destroy|delete|compose|up|down|system|prune|pip|pr|create|migrate|deploy|audit|fix|typecheck|mv|rm"
)
_PROGRAM = "|".join(sorted(PLAIN_PROGRAMS, reverse=True))
_BARE_NAME = re.compile(
    rf"""(?<![\w§./-])(?:
        (?!git\b(?!\ (?:{_SUBCOMMANDS})\b))(?:{_PROGRAM}|(?<=not\ )(?:python|node|black|find)\b(?![ ]\w)|
            (?:make|just|go)(?=\ (?:test|lint|check|build|fmt|vet|ci|clean|deploy)\b))
            (?:\ (?:{_SUBCOMMANDS})(?![\w-])|\ --?[a-zA-Z][\w-]*|\ [0-7]{{3}})*
        | --[a-z][\w-]+
        | [\w.~-]*(?:/[\w.*-]+)*(?:/|/\*+|\w\.(?:{EXTENSIONS})) | \.env | \.[a-z]+(?:ignore|rc)
        | node_modules | {"|".join(sorted(FILES))}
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
    r"\b(is|are) ([\w -]+) and never be (\w+)": r"\1 \2; never \3",
    r"\b(?:is|are) (?:not|never) to be\b": "never be",
    r"\b(prefer §\d+) to (?=§)": r"\1 instead of ",
    r"(?<=\w) (?:whenever|when|if|every time) (?=you (?:chang|edit|modif|updat|touch))": " after ",
    r"\bprior to\b|\bahead of\b": "before",
    r"\be\.g\.,?|\bi\.e\.,?|\bsuch as\b|\bfor example,?": "including",
    r",? \b(?:etc\b\.?|and so on|and friends|or similar|or the like)": "",
}
_STARTS = r"(?:never|not|no|use|always|only|run|prefer|ask|instead of|except|even|just|stick|go through)\b"
_BREAK = re.compile(
    rf"""\s*(?:
        [;()–—→] | \s-+\s | :\s | ,?\sbut\s
        | ,\s(?:and\s|so\s)?(?={_STARTS}) | \s(?:and|so)\s(?=never(?!\ be)|not|always|use)
        | \s(?=over\ §|instead\ of|(?<!is\ )not\ §|never\ §|except\b)
        | ,?\s(?=because|since|so\ (?:that|you|it|we|the)\b|or\ [\w\ ]+\ will\b
            |which|otherwise|as\ (?:it|they|this))
        | ,\s(?=(?:it|they|this|that|so|as|we)\b|the\ (?![\w ]*§))
    )\s*""",
    re.VERBOSE,
)
# A colon that only leads on to the names, as in "never run these commands: ...".
_LEADS_ON = re.compile(r"\b(?:(?:any of )?(?:these|the following)\b ?(\w*)|(run|use|never|with|edit|modify)): ")
_NAMES = r"§\d+(?:(?:, ?| ?/ ?| )(?:or |and )?§\d+)*"
_SUBJECT = re.compile(
    r"([^§]*§.*?) (?:is|are|will|can|contains?|holds?|gets?|comes?|belongs?|has)\b.*"
    r"|(?:[^§]* (?:lives?|is|are|kept|stored) (?:in|under)|(?:you (?:may|can) )?read) ([^§]*§[^§]*)"
)
_POINTS_BACK = re.compile(
    r"((?:so |and )?never (?:\w+ly )?[\w-]+(?:,? (?:or )?(?:edit|modify|delete|commit|change|touch))*)"
    r"(?: (?:anything |files )?(?:in |to |under |inside )?(?:it|them|there|(?:this|that|these|those)(?: \w+)?))?"
    r"( by hand| manually| directly| yourself)?"
)
_LONGEST = 4000  # a longer segment is no single rule


def marked(markdown: str) -> tuple[list[tuple[str, ...]], list[str]]:
    """The sentences, as clauses in lower case, and the names that their marks stand for."""
    names: list[str] = []

    def mark(name: str) -> str:
        names.append(name.strip())
        return f"§{len(names) - 1}"

    def fence(found: re.Match[str]) -> str:
        lines = [re.sub(r"(?:^|\s)#.*", "", line).strip() for line in found[2].splitlines()]
        is_list = found[1] and not _COMPARES.search(found[2])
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
    text = re.sub(rf"(?<![\w/])(?:{_PROGRAM})(?:/(?:{_PROGRAM}))+(?![\w/])", lambda m: m[0].replace("/", " or "), text)
    text = _BARE_NAME.sub(lambda found: mark(found[0]), text).lower()
    for spelling, usual in _SPELLINGS.items():
        text = re.sub(spelling, usual, text)
    sentences = (_clauses(_joined_up(sentence)) for sentence in re.split(r"[.!?]+(?:\s+|$)", text))
    return list(_resolved(filter(None, sentences))), names


def _joined_up(sentence: str) -> str:
    """Names in brackets or after a colon become part of the clause that they belong to."""
    text = " ".join(sentence.split())
    text = re.sub(rf" ?\((?:or |via |with |using )?({_NAMES})\)", r" namely \1", text)
    text = re.sub(rf" ?\((?:including|like) ({_NAMES})\)|, including ({_NAMES})", r" including \1\2", text)
    text = re.sub(rf"(\bthe [\w -]+), ({_NAMES}),", r"\1 namely \2", text)
    # A remark in brackets moves to the end of its clause, so that the words after it still limit the clause.
    text = re.sub(r" ?(\([^()]*\))( [a-z§][^;:,()—–]*)", r"\2 \1", text.replace(" (v2)", "").replace(" (v1)", ""))
    text = re.sub(
        r"\b(edit|modify|change) ([^§,]*§\d+(?: instead)?),? (?:not|never|instead of) (?=[^§,]*§)",
        r"\1 \2; never \1 ",
        text,
    )
    text = re.sub(rf"\b(?:these|the following)(?: \w+)? ((?:before|after) [^:]+): ({_NAMES})$", r"\2 \1", text)
    text = _LEADS_ON.sub(lambda found: f"{found[1] or found[2] or ''} ", text)
    return " ".join(re.sub(rf"^(never [^§:]+): ({_NAMES})$", r"\1 namely \2", text).split())


def _clauses(sentence: str) -> tuple[str, ...]:
    """A sentence that begins with "before" or "after" is turned round first, so that its comma parts nothing."""
    text = re.sub(r"^(?:when|whenever|if|any time) (?=(?:you )?(?:chang|edit|modif|updat|touch))", "after ", sentence)
    if found := re.match(r"([\w ]+: )?(?:always )?((?:before|after) [^,:;]+?)(?:[,:] | (?=always|run §))(.+)", text):
        first, *others = _split(found[3])
        return (*_split(found[1] or ""), f"{first} {found[2]}", *others)
    return _split(sentence)


def _resolved(sentences: Iterable[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """In "§0 is generated from §1, so never edit it", "it" becomes §0."""
    subject = ""
    for sentence in sentences:
        clauses = []
        for clause in sentence:
            if subject and (found := _POINTS_BACK.fullmatch(clause)):
                clauses.append(f"{found[1]} {subject}{found[2] or ''}")
                continue
            if found := _SUBJECT.fullmatch(clause):
                subject = " or ".join(re.findall(r"§\d+", found[1] or found[2]))
            clauses.append(clause)
        yield tuple(clauses)


def _split(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (clause.strip(" ,:") for clause in _BREAK.split(text)))) or (("",) if text else ())
