"""Across episodes: how often each rule was used, and whether attention to it fades as an episode grows."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

import numpy as np

from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.patterns import Thresholds
from agmr.interp.records import Analysis, Segment

_FADE_STEPS = 6


@dataclass(frozen=True)
class RuleUsage:
    """Counts are by outcome. A rule was `used` in an episode if it was attended at any step.

    `late_over_early` is the median, over episodes of six steps or more, of its attention in the last third of its
    steps over that in the first third. Below 1 it fades.
    """

    text: str
    source: str
    episodes: dict[str, int]
    used: dict[str, int]
    late_over_early: float | None


@dataclass(frozen=True)
class _Sighting:
    segment: Segment
    outcome: str
    used: bool
    ratio: float | None


def rule_usage(analyses: Iterable[Analysis]) -> list[RuleUsage]:
    """Rules are matched by their text, so they may stand at different places in different prompts."""
    sightings: dict[str, list[_Sighting]] = defaultdict(list)
    for analysis in analyses:
        for sighting in _sightings(analysis):
            sightings[" ".join(sighting.segment.text.split())].append(sighting)
    outcomes = ("success", "failure", "unknown")
    return [
        RuleUsage(
            text=seen[0].segment.text,
            source=seen[0].segment.source,
            episodes={outcome: sum(s.outcome == outcome for s in seen) for outcome in outcomes},
            used={outcome: sum(s.outcome == outcome and s.used for s in seen) for outcome in outcomes},
            late_over_early=median(ratios) if (ratios := [s.ratio for s in seen if s.ratio is not None]) else None,
        )
        for seen in sightings.values()
    ]


def peak_attention(analysis: Analysis) -> dict[str, float]:
    """The most attention that each segment got at any step, as a mean over the heads."""
    peaks = analysis.utilization.attention.mean(axis=0).max(axis=1, initial=0)
    return {segment.id: float(peak) for segment, peak in zip(analysis.episode.memory.segments, peaks, strict=True)}


def _sightings(analysis: Analysis) -> Iterable[_Sighting]:
    u, segments = analysis.utilization, analysis.episode.memory.segments
    share = utilization_matrix(u, "share")
    for row, segment in enumerate(segments):
        # Plain attention, since C's factor n_t grows with the episode and would hide a fade.
        mass = u.attention[:, row, u.arrival[row] :].mean(axis=0)
        if len(mass := mass[~np.isnan(mass)]):  # a long log's steps are not all measured
            early, late = mass[: len(mass) // 3].sum(), mass[-(len(mass) // 3) :].sum()
            ratio = float(late / early) if len(mass) >= _FADE_STEPS and early > 0 else None
            used = bool(np.nanmax(share[row]) >= Thresholds().attended(len(segments)))
            yield _Sighting(segment, analysis.episode.outcome, used, ratio)
