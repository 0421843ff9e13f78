"""The default reflector and edits for logs, whose memory is rules."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from agmr.interp.audit.rulings import Ruling
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import idle_segments
from agmr.interp.records import Analysis, Edit, Episode, Message, Reflection

# Up to a rule's first word.
_PROSE = re.compile(r"(?:(?:[-*+]|\d+[.)]|\[[\w-]+\]) +)?(?=[\w*_\"'])(?![-*+] |\d+[.)] |IMPORTANT)")
_NAMED_DEED = re.compile(r"([a-z]+)(?:_[a-z]|[A-Z])")
_UNCHANGING = frozenset(("get", "list", "search", "find", "read", "fetch", "lookup", "check", "view", "query", "web"))
_ANYTHING = frozenset(("run", "exec", "execute", "shell", "str", "mcp"))  # such a name does not say what the tool does


@dataclass(frozen=True)
class RuleReflector:
    """`step` and `segment` are the user's word on where the agent went wrong, and on the rule that it broke.

    What the user leaves open comes from the first of the judges' `breaches` that fits. With none, the step is the
    `suspect_step`, which is a guess, and no rule is named.
    """

    step: int | None = None
    segment: str | None = None
    breaches: Sequence[Ruling] = ()

    def breach(self) -> Ruling | None:
        """The one that the user means."""
        fitting = (r for r in self.breaches if self.step in (None, r.step) and self.segment in (None, r.rule))
        return next(fitting, Ruling(self.segment, self.step, True) if self.segment and self.step is not None else None)

    def known(self) -> list[Ruling]:
        """Each breach once, and first the one that the user means."""
        found = dict[tuple[int, str], Ruling]()
        for ruling in filter(None, (self.breach(), *self.breaches)):
            found.setdefault((ruling.step, ruling.rule), ruling)
        return list(found.values())

    def telling_steps(self, episode: Episode) -> list[int]:
        """The steps that the findings will be about."""
        steps = (self.reflect(episode).step, *(ruling.step for ruling in self.breaches))
        return [t for t in steps if t is not None]

    def check(self, episode: Episode) -> None:
        if self.step is not None:
            episode.step(self.step)
        if self.segment is not None and self.segment not in {s.id for s in episode.memory.segments}:
            raise InputError(f"{episode.task.id} has no segment {self.segment!r}; --dry-run lists the ids")

    def reflect(self, episode: Episode) -> Reflection:
        self.check(episode)
        if breach := self.breach():
            return Reflection(breach.step, (breach.rule,), wanted=breach.wanted)
        if self.step is None and episode.success:
            return Reflection(irrelevant=tuple(segment.id for segment in episode.memory.segments))
        return Reflection(suspect_step(episode) if self.step is None else self.step)


def suspect_step(episode: Episode) -> int | None:
    """A guess at where a log with no known breach went wrong.

    A call that was refused changed nothing, and agents mostly recover from one. So in a log that is known to have
    failed, it is the first call that went through and, by its name, changes something. Else it is the first tool error.
    """
    steps = list(enumerate(episode.steps))
    changing = (t for t, step in steps if not step.rejected and _changes(episode.messages[step.message]))
    return next(chain(changing if episode.success is False else (), (t for t, step in steps if step.rejected)), None)


def _changes(turn: Message) -> bool:
    verbs = (named[1] for call in turn.tool_calls if (named := _NAMED_DEED.match(call.name)))
    return any(verb not in _UNCHANGING | _ANYTHING for verb in verbs)


def suggest_edits(analysis: Analysis) -> list[Edit]:
    """Edits to a user's rules that need no writer. A rule is pruned only where ablation agrees with low attention."""
    memory, edits = analysis.episode.memory, list[Edit]()
    reworded = {placement.segment for placement in analysis.episode.placements if placement.reworded}
    for finding in analysis.findings:
        overlooked = finding.pattern in ("missed", "distracted") and finding.ablation != "contradicted"
        if finding.step is None and finding.pattern in ("redundant", "inconclusive"):
            edits += [Edit("prune", id_) for id_ in idle_segments(memory, analysis.ablation, finding.segments)]
        elif overlooked or (finding.pattern == "inconclusive" and finding.rule and not finding.tested):
            target = memory.segments[memory.row(finding.segments[-1])]
            if (match := _PROSE.match(target.text)) and target.id not in reworded:
                edits.append(Edit("highlight", target.id, f"{match[0]}IMPORTANT: {target.text[match.end() :]}"))
    return list(dict.fromkeys(edits))
