"""A log's findings. A pattern needs a step that is known to break a rule, and the agent's own attention."""

import textwrap
from dataclasses import replace

from agmr.interp.audit.rulings import Ruling
from agmr.interp.context.prompt import is_measured
from agmr.interp.context.steps import as_logged
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.patterns import classify
from agmr.interp.records import Analysis, Episode, Finding, Pattern, Reflection
from agmr.interp.repair.rules import RuleReflector

_QUOTED = 200  # characters


def findings_of(analysis: Analysis, reflector: RuleReflector) -> tuple[Finding, ...]:
    """One for each breach, the measured ones first. Before them is one on what the user named, if that is no breach."""
    found, log = [], as_logged(analysis.episode)
    if not reflector.breach() and (reflector.step is not None or reflector.segment or not reflector.breaches):
        found.append(_without_breach(analysis, reflector))
    breaches = sorted(reflector.known(), key=lambda breach: not is_measured(analysis.episode.steps[breach.step]))
    found += (_of_breach(analysis, log, breach) for breach in breaches)
    return tuple(filter(None, found))


def _of_breach(analysis: Analysis, log: Episode, breach: Ruling) -> Finding:
    t, rule, step = breach.step, breach.rule, analysis.episode.steps[breach.step]
    said = f'The step breaks {rule}: "{_short(breach.quote)}".' if breach.quote else f"The step breaks {rule}."

    def found(pattern: Pattern, why: str) -> Finding:
        segments = () if pattern == "absent" else (rule,)
        return Finding(pattern, t, segments, f"At step {t}, {why}. {said}", breach.wanted, rule=rule)

    place = next((p for p in log.placements if p.segment == rule), None)
    if place is None or place.message >= step.message:
        return found("absent", f"{rule} was not in the prompt, so the agent could not have used it")
    if place.reworded:
        then = _short(log.messages[place.message].content[place.start : place.end])
        return found("inconclusive", f'the agent had {rule} in an earlier wording: "{then}"')
    if place.message in log.steps[t].dropped:
        return found("unreachable", f"{rule} had been cut from the agent's context")
    if not is_measured(step):
        return found("inconclusive", f"nothing was measured; --steps {t} adds it")
    if analysis.proxy or step.shortened:
        share = utilization_matrix(analysis.utilization, "share")[log.memory.row(rule), t]
        whose = "a proxy's attention" if analysis.proxy else "attention in a shortened prompt"
        return found("inconclusive", f"{rule} got {share:.0%} of the attention to memory, but {whose} names no cause")
    finding = classify(analysis, Reflection(t, (rule,), wanted=breach.wanted))
    assert finding
    return replace(finding, explanation=f"{finding.explanation} {said}", rule=rule)


def _without_breach(analysis: Analysis, reflector: RuleReflector) -> Finding | None:
    episode = analysis.episode
    if not episode.placements:
        said = f"{episode.memory.name} was never in the prompt, so the agent could not have used it."
        return Finding("absent", reflector.step, (), said)
    reflection = reflector.reflect(episode)
    if (t := reflection.step) is not None:
        if reflector.step is not None:
            said = f"No rule is known to bear on step {t}; --segment names one."
        elif episode.steps[t].rejected:
            said = f"The tool failed at step {t}, but no judge found that the step breaks a rule."
        else:
            said = f"The episode failed, and no judge found where. Step {t}, its first change, is only a guess."
        return Finding("inconclusive", t, (), said)
    finding = classify(analysis, reflection)
    is_exact = not analysis.proxy and all(is_measured(step) and not step.shortened for step in episode.steps)
    if finding and finding.pattern == "redundant" and not is_exact:
        said = f"{finding.explanation} That does not show what the agent needed; `agmr explain` tests it."
        return replace(finding, pattern="inconclusive", explanation=said)
    return finding


def _short(text: str) -> str:
    return textwrap.shorten(text, _QUOTED)
