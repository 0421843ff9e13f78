"""The episode page's plain words for patterns, edits, evidence, rules and changes of log-probability."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cached_property

from agmr.app.render.grid import shorten
from agmr.app.render.labels import counted, rule_label
from agmr.app.viewer.messages import for_browser
from agmr.interp.context.trajectory import ACTION
from agmr.interp.records import ADDED, Edit, EditKind, Evidence, FindingEvidence, Memory, Pattern

PATTERNS: dict[Pattern, str] = {
    "attended-but-wrong": "The model read it, and still went wrong. Correct or clarify it.",
    "missed": "It was needed, and got too little attention. Make it stand out.",
    "distracted": "The first drew the model away from the right one. Say when it does not apply.",
    "redundant": "The task succeeded with hardly any use of this. It could be shortened or removed.",
    "absent": "The prompt lacked what this step needed. Add it, or see that the agent loads it.",
    "unreachable": "It was too far back, or cut from the context. Repeat it nearer to the step.",
    "inconclusive": "The evidence does not show why.",
    "decay": "It got less attention as the episode grew. Repeat it near where it applies.",
    "dilution": "More memory has crowded it out since it last worked. Read fewer entries.",
    "blindness": "The library had what was needed, and it was not retrieved.",
    "similar-but-useless": "This was retrieved for its wording, and no action depended on it.",
    "summary-drift": "A summary was read, and it had lost the detail that was needed.",
}
EDIT_KINDS: dict[EditKind, tuple[str, str]] = {
    "correct": ("Correct", "it says the wrong thing"),
    "clarify": ("Clarify", "it can be misread"),
    "highlight": ("Highlight", "it is right, but overlooked"),
    "guardrail": ("Limit", "say when it does not apply"),
    "compress": ("Shorten", "say the same in fewer words"),
    "prune": ("Remove", "it is not needed"),
    "add": ("Add before", "something is missing"),
}
FINDING_EVIDENCE: dict[FindingEvidence, tuple[str, str]] = {
    "attention": ("from attention", "This comes from where the model looked. No experiment has tested it."),
    "experiment": ("from an experiment", "The model read the step again with rules removed or boosted."),
    "resampled": ("from your model", "Your own model was asked for the step again, with rules cut or repeated."),
}
EDIT_EVIDENCE: dict[Evidence, str] = {
    "re-run": "The task was run again with the edit.",
    "resampled": "Your own model was asked for the step again, with the edit and without.",
    "replayed": "The local model read the log again with the edit.",
    "unverified": "Nothing has tested this edit.",
}
_UNCHANGED, _LARGEST = 0.05, 1000
_QUOTATION = r'"[^"]*"|`[^`]*`|“[^”]*”'
_TECHNICAL = re.compile(r"\bnats?\b|\bmargin\b|log[- ]p|^Over the .* placebo|^Direction:|^Regressions:|^Tokens:")


@dataclass(frozen=True)
class Words:
    """The names of a memory's parts. `s21` is rule 21, or in a past trajectory step 21 of the memory."""

    memory: Memory

    @cached_property
    def is_trajectory(self) -> bool:
        return any(segment.text.startswith(ACTION) for segment in self.memory.segments) and bool(self.memory.task)

    @cached_property
    def numbers(self) -> dict[str, str]:
        """By id. One that the memory's own file gave stays as it is."""
        segments = self.memory.segments
        return {s.id: "new" if s.source == ADDED else re.sub(r"^s(?=\d+$)", "", s.id) for s in segments}

    def name(self, id_: str) -> str:
        number = self.numbers.get(id_, "new")
        if number == "new":
            return self.of("the added rule")
        return f"step {number} of the memory" if self.is_trajectory else f"rule {number}"

    def label(self, id_: str, width: int) -> str:
        """The number, and the start of the text."""
        return f"{self.numbers[id_]} · {shorten(rule_label(self.memory.segments[self.memory.row(id_)].text), width)}"

    def count(self) -> str:
        return self.of(counted(len(self.memory.segments), "rule"))

    def of(self, text: str) -> str:
        """A text of the page's own, which is written for rules."""
        if not self.is_trajectory:
            return text
        return re.sub(r"\b([Rr])ule(s?)\b", lambda m: f"{'S' if m[1] == 'R' else 's'}tep{m[2]} of the memory", text)

    def said(self, message: str, capital: bool = True) -> str:
        """A sentence of the library's, with names in place of its ids. What it quotes is the user's, and stays."""

        def named(found: re.Match[str]) -> str:
            if re.fullmatch(r"s\d+|a[0-9a-f]{5}", word := found[0]) and word in self.numbers:
                return self.name(word)
            return self.of(word) if word in ("rule", "rules") else word

        said = re.sub(rf"{_QUOTATION}|[\w/.-]*\w", named, for_browser(message))
        return capitalized(said) if capital else said

    def edits(self, edits: tuple[Edit, ...]) -> str:
        said = (f"{EDIT_KINDS[e.kind][0]} {self.name(e.segment)}" if e.segment else "Add at the end" for e in edits)
        return ", ".join(said).capitalize()


def capitalized(text: str) -> str:
    """A file's name keeps its case."""
    return text[:1].upper() + text[1:] if re.match(r"[a-z]+ ", text) else text


def plain_part(message: str) -> str:
    """The sentences that need no knowledge of log-probabilities."""
    return " ".join(sentence for sentence in re.split(r"(?<=\.) (?=[A-Z])", message) if not _TECHNICAL.search(sentence))


def times(nats: float) -> str:
    """A change of log-probability or log-odds as the factor by which it multiplies or divides."""
    if abs(nats) < _UNCHANGED:
        return "same"
    sign = "×" if nats > 0 else "÷"
    return (
        f"{sign}{_LARGEST:,}+" if abs(nats) > math.log(_LARGEST) else f"{sign}{float(f'{math.exp(abs(nats)):.2g}'):,g}"
    )


def likelier(nats: float) -> str:
    """The same in words, to follow "makes the action"."""
    if (factor := times(nats)) == "same":
        return "about as likely"
    return f"{'over ' * factor.endswith('+')}{factor[1:].rstrip('+')} times {'more' if nats > 0 else 'less'} likely"
