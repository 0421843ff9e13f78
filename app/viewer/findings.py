"""A finding as one plain line, which opens to its evidence."""

import json
from collections.abc import Sequence
from typing import Any

from agmr.app.results.episode import finding_text
from agmr.app.viewer.widgets import node
from agmr.app.viewer.words import FINDING_EVIDENCE, PATTERNS, Words, capitalized, plain_part
from agmr.interp.context.prompt import is_measured
from agmr.interp.records import Finding, Step

_NAMED = 4  # rules in one line
_UNTESTED = "The experiment below can test why."


def finding_line(finding: Finding, words: Words, steps: Sequence[Step] = ()) -> Any:
    """With the `steps` of the matrix on the page, its chip leads to its cell."""
    cell = {"step": finding.step, "segment": next(iter(finding.segments), finding.rule or None)}
    named = json.dumps({name: value for name, value in cell.items() if value is not None})
    link = {"data_cell": named, "title": "Show it in the matrix"} if steps else {}
    source, meaning = FINDING_EVIDENCE[finding.evidence]
    name, said = finding.pattern.replace("inconclusive", "cause unknown"), PATTERNS[finding.pattern]
    if finding.pattern == "inconclusive" and not finding.tested:
        said = _UNTESTED if finding.rule else words.said(plain_part(finding.explanation))
    if steps and finding.step is not None and not is_measured(steps[finding.step]):
        source, meaning = "not measured", "Select the step, and press Measure this step."
    line = [
        node("button" if link else "span", name, class_="chip mark", **link),
        node("b", _subject(finding, words)),
        f" {said} ",
        node("span", source, class_=f"evidence {'tested' * finding.tested}", title=words.of(meaning)),
        node("span", "Details", class_="link"),
    ]
    more = node("p", f"{words.of(meaning)} {words.said(finding_text(finding))}", class_="muted")
    return node("details", [node("summary", line), more], class_="finding", data_finding=finding.step)


def _subject(finding: Finding, words: Words) -> str:
    """The step, the rule that it broke, and the rules that the pattern is about."""
    about = [id_ for id_ in finding.segments if id_ != finding.rule]
    names = ", ".join(map(words.name, about[:_NAMED])) + (f" and {len(about) - _NAMED} more" if about[_NAMED:] else "")
    if finding.pattern == "distracted" and finding.segments[1:]:
        names = f"{words.name(finding.segments[0])} won over {words.name(finding.segments[1])}"
    if finding.step is None:
        return capitalized(f"{names}:") if names else ""
    if finding.rule:
        return f"Step {finding.step} broke {words.name(finding.rule)}{f'. {capitalized(names)}' if about else ''}:"
    return capitalized(f"{names}, at step {finding.step}:" if names else f"at step {finding.step}:")
