"""The library's messages, reworded for the browser. They are written for the command line, and stores keep them so."""

import re

# Users' own words are quoted. A quotation of a tool call has quotes inside, so it runs to the last one.
_QUOTED = re.compile(r"""".*"|`(?!agmr )[^`]*`|(?<!\w)'[^']*'(?!\w)""", re.DOTALL)
_FLAG = re.compile(r"(?<![^\s(])--[a-z][a-z-]*")
_ASIDE = re.compile(rf" \([^()]*{_FLAG.pattern}[^()]*\)")
_CLAUSE_START = re.compile(r"(?<=[.!?] )(?=\S)|(?=[;:] |, (?:or|and|as in) )")
_CONTROLS = {
    "--budget": "Raise the limit on tokens.",
    "--current": "Verify it on the memory's current version.",
    "--file": "Give the rule file's path.",
    "--insert-memory": "To put it there, add the log again and tick “Add the rule files”.",
    "--memory": "Choose the agent's rule files.",
    "--samples": "Ask for more samples.",
    "--set": "Write an edit.",
    "--wanted": "Say what the agent should have done.",
}


def for_browser(message: str) -> str:
    """A clause that names a flag gives way to the page's control, if there is one, and a segment is called a rule."""
    hidden = _QUOTED.sub(lambda quotation: "_" * len(quotation[0]), message)
    for found in reversed([*re.finditer(rf"{_ASIDE.pattern}|(?<=\s)segment(?=s?(?:[\s,.;:]|$))", hidden)]):
        word = "rule" * (found[0] == "segment")
        message, hidden = (text[: found.start()] + word + text[found.end() :] for text in (message, hidden))
    if not (flags := _FLAG.findall(hidden)):
        return message
    starts = [0, *(found.start() for found in _CLAUSE_START.finditer(hidden))]
    said = ""
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        if not _FLAG.search(hidden[start:end]):
            said += message[start:end]
        elif said and not said.endswith(". ") and hidden[start:end].endswith(". "):
            said += ". "
    said = said.strip(" .:;,")
    offers = [_CONTROLS[flag] for flag in flags if flag in _CONTROLS]
    return " ".join([f"{said}."] * bool(said) + offers[:1]) or "Only the command line can do this."
