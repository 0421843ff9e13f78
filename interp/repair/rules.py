"""The default reflector and edits for logs, whose memory is rules and whose only feedback is a tool's error."""

from __future__ import annotations

import re
from dataclasses import dataclass

from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.context.prompt import is_measured
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import idle_segments
from agmr.interp.records import Analysis, Edit, Episode, Reflection

# Up to a rule's first word.
_PROSE = re.compile(r"(?:(?:[-*+]|\d+[.)]|\[[\w-]+\]) +)?(?=[\w*_\"'])(?![-*+] |\d+[.)] |IMPORTANT)")


@dataclass(frozen=True)
class RuleReflector:
    """`step` and `segment` are the user's word on where the agent went wrong, and on the rule that it broke.

    Without them, the step is the first measured one whose tool failed, and the rule is the nearest to it in wording.
    """

    step: int | None = None
    segment: str | None = None

    def check(self, episode: Episode) -> None:
        if self.step is not None:
            episode.step(self.step)
        if self.segment is not None and self.segment not in {s.id for s in episode.memory.segments}:
            raise InputError(f"{episode.task.id} has no segment {self.segment!r}; --dry-run lists the ids")

    def reflect(self, episode: Episode) -> Reflection:
        self.check(episode)
        segments, t = episode.memory.segments, self.step
        if t is None and episode.success:
            return Reflection(irrelevant=tuple(segment.id for segment in segments))
        if t is None:
            t = next((t for t, step in enumerate(episode.steps) if step.rejected and is_measured(step)), None)
        if t is None:
            return Reflection()
        if self.segment is not None:
            return Reflection(t, (self.segment,))
        step = episode.steps[t]
        # An error names the cause in few words, which a long action would drown.
        said = step.observation if step.rejected else f"{episode.messages[step.message - 1].content} {step.action}"
        scores = bm25_scores(said, [f"{segment.heading} {segment.text}" for segment in segments])
        return Reflection(t, (segments[int(scores.argmax())].id,) if scores.any() else ())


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
