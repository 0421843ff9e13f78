"""The default reflector and edits for logs, whose memory is rules."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.audit.rulings import Ruling
from agmr.interp.context.shorten import measured_steps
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

    What the user leaves open comes from the first of the judges' `breaches` that fits. With none, both are guesses:
    the step is the `suspect_step`, and the rule is the nearest to it in wording.
    """

    step: int | None = None
    segment: str | None = None
    breaches: Sequence[Ruling] = ()

    def breach(self, steps: Collection[int] | None = None) -> Ruling | None:
        fitting = (r for r in self.breaches if self.step in (None, r.step) and self.segment in (None, r.rule))
        return next((ruling for ruling in fitting if steps is None or ruling.step in steps), None)

    def telling_step(self, episode: Episode) -> int | None:
        """The step that the finding will be about, if it is measured."""
        return breach.step if (breach := self.breach()) else suspect_step(episode)

    def check(self, episode: Episode) -> None:
        if self.step is not None:
            episode.step(self.step)
        if self.segment is not None and self.segment not in {s.id for s in episode.memory.segments}:
            raise InputError(f"{episode.task.id} has no segment {self.segment!r}; --dry-run lists the ids")

    def reflect(self, episode: Episode) -> Reflection:
        self.check(episode)
        segments, t = episode.memory.segments, self.step
        if breach := self.breach(measured_steps(episode)):
            return Reflection(breach.step, (breach.rule,), wanted=breach.wanted)
        if t is None and episode.success:
            return Reflection(irrelevant=tuple(segment.id for segment in segments))
        if t is None and (t := suspect_step(episode)) is None:
            return Reflection()
        if self.segment is not None:
            return Reflection(t, (self.segment,))
        step = episode.steps[t]
        # An error names the cause in few words, which a long action would drown.
        said = step.observation if step.rejected else f"{episode.messages[step.message - 1].content} {step.action}"
        scores = bm25_scores(said, [f"{segment.heading} {segment.text}" for segment in segments])
        return Reflection(t, (segments[int(scores.argmax())].id,) if scores.any() else ())


def suspect_step(episode: Episode) -> int | None:
    """A guess at where a log with no known breach went wrong, among its measured steps.

    A call that was refused changed nothing, and agents mostly recover from one. So in a log that is known to have
    failed, it is the first call that went through and, by its name, changes something. Else it is the first tool error.
    """
    steps = [(t, episode.steps[t]) for t in measured_steps(episode)]
    changing = (t for t, step in steps if not step.rejected and _changes(episode.messages[step.message]))
    return next(chain(changing if episode.success is False else (), (t for t, step in steps if step.rejected)), None)


def _changes(turn: Message) -> bool:
    verbs = (named[1] for call in turn.tool_calls if (named := _NAMED_DEED.match(call.name)))
    return any(verb not in _UNCHANGING | _ANYTHING for verb in verbs)


def suggest_edits(analysis: Analysis) -> list[Edit]:
    """Edits to a user's rules that need no writer. A rule is pruned only where ablation agrees with low attention."""
    memory, edits = analysis.episode.memory, list[Edit]()
    for finding in analysis.findings:
        if finding.pattern == "redundant":
            edits += [Edit("prune", id_) for id_ in idle_segments(memory, analysis.ablation, finding.segments)]
        elif finding.pattern in ("missed", "distracted") and finding.ablation != "contradicted":
            target = memory.segments[memory.row(finding.segments[-1])]
            if match := _PROSE.match(target.text):
                edits.append(Edit("highlight", target.id, f"{match[0]}IMPORTANT: {target.text[match.end() :]}"))
    return edits
