"""A list's item as a whole sentence: under "Never", the item "run `make clean`" is a ban."""

import re
from collections.abc import Iterator, Sequence

from agmr.interp.audit.check_records import BULLET, rule_key
from agmr.interp.records import Segment

_NEVER = r"(?:never|do not|don'?t|must not|avoid|forbidden|prohibited|banned|disallowed|not allowed|off[- ]limits)"
_FROZEN = re.compile(
    r"\b(?:read[- ]only|protected|off[- ]limits) (?:files|paths|director|folders)|"
    rf"{_NEVER} (?:edit|modify|touch|change)"
)
# The whole title must be a label: under "Avoid flaky tests" stands what to do.
_LABEL = (
    r"(?:things|what|you|to|do|must|should|absolutely|strictly|ever|run|use|call|commit|read|delete|any|of|these|the"
)
_LABEL += r"|following|are|git|shell|commands|actions|operations|tools|files|list|rules|this)"
_BANS = re.compile(rf"(?:{_LABEL} )*(?:{_NEVER}s?|not to)(?: {_LABEL})*")
_CONDITION = re.compile(
    r"^(?:when|if|while|during|in|on|for|only)\b(?! (?:this|ai|all|claude|(?:coding )?agents?|llms?)\b)"
    r"|\b(?:unless|without|except|approval|permission|confirmation|ask|examples?)\b"
)
_MOMENT = re.compile(r"(?i)\b(?:before|after) (?:(?!\b(?:run|always|you must|do|make sure|checklist)\b)[^,:])+")
_OWN_MOOD = re.compile(rf"\W*(?:{_NEVER}|no|always)\b", re.IGNORECASE)


def in_context(rules: Sequence[Segment]) -> Iterator[tuple[Segment, str, bool]]:
    """Each rule, the text to draft from, and whether its heading went into that. Under a condition the text is ""."""
    lead: Segment | None = None
    for rule in rules:
        is_item = rule_key(rule.text) != " ".join(rule.text.split())
        if lead and not (is_item and lead.heading == rule.heading):
            lead = None
        titles = [_plain(title) for title in rule.heading.split(" > ")]
        opening = re.split(r"(?<=[.!?])\s", lead.text.strip())[-1] if lead else ""
        if any(_CONDITION.search(title) for title in (*titles, _plain(opening))):
            yield rule, "", True
        else:
            text = _completed(rule.text, opening) or _completed(rule.text, rule.heading.rpartition(" > ")[2])
            yield rule, text or rule.text, bool(text)
        if not is_item:
            lead = rule if rule.text.rstrip("*_ ").endswith(":") else None


def _plain(title: str) -> str:
    return re.sub(r"^[\W\d_]+|[\W_]+$|\*", "", title.lower().replace("’", "'"))


def _completed(text: str, opening: str) -> str:
    title, item = _plain(opening), re.sub(rf"\A\s*{BULLET}\s+(?:\[[ x]\] )?", "", text)
    if _OWN_MOOD.match(item):
        return ""
    is_name = item.lstrip("*_❌🚫 ").startswith("`")
    if _FROZEN.search(title):
        return f"Never change {item}" if is_name else ""
    if _BANS.fullmatch(title) and item != text and not re.match(r"[^,;(—]*\binstead\W*$", item):
        verb = re.search(r"\b(?:run|call|commit|read|delete)\b|(?=\bcommands\b)", title) if is_name else None
        return f"Never {(verb[0] or 'run') if verb else ''} {item}"
    if (found := _MOMENT.search(opening)) and not _MOMENT.search(item):
        return f"{found[0].strip(' *_')}, {'run ' * is_name}{item}"
    return ""
