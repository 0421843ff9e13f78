"""How new findings on an episode join those that it has, and which steps they show to be wrong."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from agmr.interp.records import Analysis, Finding, FindingEvidence


def merged(old: Sequence[Finding], new: Sequence[Finding]) -> tuple[Finding, ...]:
    """Each breach keeps its strongest evidence, and the newer of two that are as strong. `new`'s subjects come first.

    An untested finding that names no broken rule is one reading of the whole episode, and the next reading replaces it.
    """
    joined, new = list[Finding](), [f for f in new if f.pattern != "similar-but-useless"]  # derived from the ablation
    for finding in new:
        known = [earlier for earlier in old if _covers(earlier, finding) or _covers(finding, earlier)]
        stronger = [earlier for earlier in known if _covers(earlier, finding) and _outranks(earlier, finding)]
        if known and finding.tested:  # an experiment does not find out what the reflector knew
            finding = replace(finding, wanted=finding.wanted or known[0].wanted, before=known[0].before)
        joined += stronger or [finding]
    read_again = not any(finding.tested for finding in new)
    for earlier in old:
        superseded = any(_covers(finding, earlier) and not _outranks(earlier, finding) for finding in new)
        if not superseded and (earlier.tested or earlier.rule or not read_again):
            joined.append(earlier)
    return tuple(dict.fromkeys(joined))


def is_known_wrong(analysis: Analysis, step: int) -> bool:
    """In another model's log, a tool's error does not show it, nor does a guess from that model's text."""
    return (analysis.episode.steps[step].rejected and not analysis.proxy) or any(
        f.rule or f.wanted or (f.pattern != "inconclusive" and (f.tested or not analysis.proxy))
        for f in analysis.findings
        if f.step == step
    )


def _covers(a: Finding, b: Finding) -> bool:
    """Whether `a` is about all that `b` is about."""
    return a.step == b.step and b.rule in ("", a.rule)


def _outranks(a: Finding, b: Finding) -> bool:
    if a.pattern == "absent" and b.pattern == "inconclusive" and b.tested:
        return True  # what the prompt lacks cannot be masked, so the experiment had to show nothing
    order = get_args(FindingEvidence)
    return order.index(a.evidence) > order.index(b.evidence)
