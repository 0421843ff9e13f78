"""Controls for an edit. Any mention of an action makes a model likelier to write it, even a rule that forbids it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from agmr.interp.context.prompt import turn_prompt
from agmr.interp.protocols import Model
from agmr.interp.records import Case, Edit, Message

_PLACEBOS = {
    "quotation": 'The text "{}" exists.',
    "description": '"{}" is a sequence of characters.',
    "negation": 'Never say "{}".',
}
_QUESTIONS = (  # both orders, since a small model favours an action for its place
    "Request: {request}\nWrong response: {wrong}\nRight response: {right}\nWrite the rule.",
    "Request: {request}\nRight response: {right}\nWrong response: {wrong}\nWrite the rule.",
)
_REQUEST_CHARACTERS = 1000
_LIST_MARK = re.compile(r"\A\s*(?:[-*+]|\d+[.)]) +")


def placebos(edits: Sequence[Edit], wanted: str) -> Iterator[tuple[str, list[Edit]]]:
    """By name, the same edits with each text replaced by one that has its words of `wanted` and asks for nothing."""
    for name, template in _PLACEBOS.items():
        yield name, [edit if edit.kind == "prune" else _placebo(edit, template, wanted) for edit in edits]


def mentioned(text: str, wanted: str) -> str:
    """The stretches of `wanted` whose words are all in `text`."""
    if wanted.casefold() in text.casefold():
        return wanted
    word = "|".join(sorted(set(re.findall(r"\w+", text))))
    stretch = rf"[-/]*\b(?:{word})\b(?:\W+(?:{word})\b)*"
    return " ".join(re.findall(stretch, wanted, re.IGNORECASE)) if word else ""


def direction(model: Model, case: Case, edits: Sequence[Edit]) -> float:
    """log p(the edits' text | the wanted action is right) - log p(that text | the action taken is right).

    Both prompts name both actions, so a mention gains nothing. A text that argues against the wanted action is below 0.
    """
    text = "\n".join(_LIST_MARK.sub("", edit.text) for edit in edits if edit.kind != "prune")
    request = case.told[-_REQUEST_CHARACTERS:]

    def log_prob(question: str, right: str, wrong: str) -> float:
        messages = [
            Message("system", "You write rules for an assistant."),
            Message("user", question.format(request=request, right=right, wrong=wrong)),
            Message("assistant", text),
        ]
        prompt = turn_prompt(model.tokenizer, messages)
        return float(model.log_probs(prompt.ids, prompt.action).sum())

    return fmean(log_prob(q, case.wanted, case.taken) - log_prob(q, case.taken, case.wanted) for q in _QUESTIONS)


def _placebo(edit: Edit, template: str, wanted: str) -> Edit:
    mark = "".join(_LIST_MARK.findall(edit.text))
    words = mentioned(f"{edit.text} {edit.observation or ''}", wanted)
    return replace(edit, text=mark + template.format(words), observation=edit.observation and "")
