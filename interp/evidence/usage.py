"""Across episodes: how often each rule was used, and whether attention to it fades as an episode grows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

import numpy as np

from agmr.interp.context.identity import RuleKey, rule_keys
from agmr.interp.evidence.thresholds import Thresholds
from agmr.interp.evidence.utilization import utilization_matrix
from agmr.interp.records import Analysis, Head, Query, Segment, digest

_FADE_STEPS = 6
_Reader = tuple[str, str, tuple[Head, ...], Query]


@dataclass(frozen=True)
class RuleUsage:
    """One rule, as one `model` with one set of `heads` read it. Counts are of logs, by outcome.

    A rule was `used` in a log if, at some step, it was attended among the rules and got more than uniform attention.
    `late_over_early` is the median, over episodes of six steps or more, of its attention in the last third of its
    steps over that in the first third. Below 1 it fades. `twin` counts earlier rules with the same heading and text.
    `proxy` says that other models wrote all these logs.
    """

    text: str
    source: str
    episodes: dict[str, int]
    used: dict[str, int]
    late_over_early: float | None
    heading: str = ""
    twin: int = 0
    model: str = ""
    heads: tuple[Head, ...] = ()
    query: Query = "action"
    proxy: bool = False


@dataclass(frozen=True)
class _Sighting:
    segment: Segment
    outcome: str
    used: bool
    ratio: float | None
    steps: int
    proxy: bool


def rule_usage(analyses: Iterable[Analysis]) -> list[RuleUsage]:
    """Rules are matched by heading and text, so they may stand at different places in different prompts.

    Each model and set of heads has its own rows. A log that was analysed twice counts once; a steered one does not.
    """
    logs, found = _Logs(), defaultdict[tuple[_Reader, RuleKey], dict[object, list[_Sighting]]](dict)
    for analysis in (analysis for analysis in analyses if not analysis.steering):
        u, log, keys = analysis.utilization, logs.identify(analysis), rule_keys(analysis.episode.memory)
        reader = analysis.model.name, analysis.model.revision, tuple(sorted(u.heads)), u.query
        for sighting in _sightings(analysis):
            found[reader, keys[sighting.segment.id]].setdefault(log, []).append(sighting)
    return [_usage(reader, key, list(by_log.values())) for (reader, key), by_log in found.items()]


def peak_attention(analysis: Analysis) -> dict[str, float]:
    """The most attention that each segment got at any step, as a mean over the heads."""
    peaks = analysis.utilization.attention.mean(axis=0).max(axis=1, initial=0)
    return {segment.id: float(peak) for segment, peak in zip(analysis.episode.memory.segments, peaks, strict=True)}


class _Logs:
    """Two analyses are of one log if they have its name and the same steps, as far as both go."""

    def __init__(self) -> None:
        self._steps: dict[str, list[list[str]]] = defaultdict(list)

    def identify(self, analysis: Analysis) -> tuple[str, int]:
        episode = analysis.episode
        played = "" if analysis.proxy else episode.memory.version  # a rollout under another memory is another episode
        name = digest(episode.origin, episode.task.id, episode.task.description, episode.reward, played)
        steps, known = [digest(step.action, step.observation) for step in episode.steps], self._steps[name]
        for number, other in enumerate(known):
            if steps[: len(other)] == other[: len(steps)]:
                known[number] = max(steps, other, key=len)
                return name, number
        known.append(steps)
        return name, len(known) - 1


def _usage(reader: _Reader, key: RuleKey, logs: list[list[_Sighting]]) -> RuleUsage:
    (model, _, heads, query), segment, outcomes = reader, logs[0][0].segment, ("success", "failure", "unknown")
    used = [log[0].outcome for log in logs if any(sighting.used for sighting in log)]
    fullest = [max(log, key=lambda sighting: sighting.steps) for log in logs]
    ratios = [sighting.ratio for sighting in fullest if sighting.ratio is not None]
    counts = {outcome: sum(log[0].outcome == outcome for log in logs) for outcome in outcomes}
    return RuleUsage(
        segment.text, segment.source, counts, {outcome: used.count(outcome) for outcome in outcomes},
        median(ratios) if ratios else None, key[0], key[2], model, heads, query,
        all(log[0].proxy for log in logs),
    )  # fmt: skip


def _sightings(analysis: Analysis) -> Iterator[_Sighting]:
    u, segments = analysis.utilization, analysis.episode.memory.segments
    # A share alone would not do: a lone rule has all of it, however little attention the memory gets.
    attended = utilization_matrix(u, "share") >= Thresholds().attended(max(len(segments), 1))
    used = attended & (utilization_matrix(u, "per-token") > 1)
    for row, segment in enumerate(segments):
        # Plain attention, since C's factor n_t grows with the episode and would hide a fade.
        mass = u.attention[:, row, u.arrival[row] :].mean(axis=0)
        if len(mass := mass[~np.isnan(mass)]):  # a long log's steps are not all measured
            early, late = mass[: len(mass) // 3].sum(), mass[-(len(mass) // 3) :].sum()
            ratio = float(late / early) if len(mass) >= _FADE_STEPS and early > 0 else None
            yield _Sighting(segment, analysis.episode.outcome, bool(used[row].any()), ratio, len(mass), analysis.proxy)
