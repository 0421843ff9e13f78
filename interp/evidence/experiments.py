"""Explain a step: influence picks a shortlist, masks and boosts test it, and a pattern is named only if it holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from agmr.interp.context.actions import measured_cases
from agmr.interp.evidence.ablation import MATTERS
from agmr.interp.evidence.interventions import SegmentBias, masking
from agmr.interp.evidence.margins import margins
from agmr.interp.evidence.probes import WholeAction, influence, leads
from agmr.interp.evidence.rates import Resampling
from agmr.interp.evidence.thresholds import Thresholds
from agmr.interp.protocols import Steerable
from agmr.interp.records import Case, Confirmation, Episode, Finding, Floats, Pattern, Reach

BOOST, MASK = 2.0, -np.inf
_SHORTLIST, _CONTROLS = 3, 2
_GROUP_TOKENS = 12_000


@dataclass(frozen=True)
class Effect:
    """One segment at one step. `masked` and `boosted` are measured changes of the margin, or None if not run.

    `share` and `influence` are None for a segment that was not in the step's prompt.
    """

    id: str
    share: float | None
    influence: float | None
    masked: float | None = None
    boosted: float | None = None


@dataclass(frozen=True)
class Explanation:
    """`margin` is log p(wanted) - log p(taken), or log p(taken) with nothing wanted.

    With `resampled`, the findings come from the user's own model. Otherwise `proxy` says if they are another model's.
    """

    episode: str
    step: int
    wanted: str
    reach: Reach
    margin: float
    segments: tuple[Effect, ...]
    findings: tuple[Finding, ...]
    proxy: str = ""
    resampled: Resampling | None = None


def step_influences(model: Steerable, cases: Sequence[Case], reach: Reach) -> Iterator[tuple[float, Floats]]:
    """Each case's margin, and every segment's influence on it: NaN for one that is not in the prompt.

    Cases go in groups that share their forward passes. Groups are small, since each case needs a KV cache's memory.
    """
    probes = [WholeAction.of(model, case, reach) for case in cases]
    size = max(1, _GROUP_TOKENS // max((len(probe.readings[0].ids) for probe in probes), default=1))
    for group in (probes[start : start + size] for start in range(0, len(probes), size)):
        found, rows = leads(model, group), influence(model, group, [probe.signs for probe in group], each=True)
        for probe, margin, values in zip(group, found.tolist(), rows, strict=True):
            yield margin, np.where(list(map(bool, probe.readings[0].spans)), values, np.float32(np.nan))


def shortlist(values: Floats, share: Floats, two_sided: bool, named: Sequence[int] = ()) -> list[int]:
    """The rows to test: the most influential, and the most attended, whose gradient may have saturated.

    `two_sided` takes the strongest of each sign, since too much of a segment and too little can both fail.
    """
    order = [int(row) for row in np.argsort(-values, kind="stable") if not np.isnan(values[row])]
    rows = [*named, order[0], *order[-1:] * two_sided, int(np.nanargmax(share)), *order]
    return list(dict.fromkeys(rows))[: _SHORTLIST + len(named)]


def run_experiments(
    model: Steerable,
    case: Case,
    values: Floats,
    share: Floats,
    failed: bool,
    relevant: str | None,
    report: Callable[[int, int], None],
) -> tuple[tuple[Effect, ...], tuple[Finding, ...]]:
    """The experiments always bias every position's attention. Only a step that `failed` gets findings."""
    memory = case.episode.memory
    ids, (base,), ran = [s.id for s in memory.segments], margins(model, [case]), dict[tuple[int, float], float]()
    named = [] if relevant is None else [memory.row(relevant)]
    rows = shortlist(values, share, failed, named)
    others = [row for row in np.flatnonzero(~np.isnan(values)).tolist() if row not in rows]
    controls = sorted(np.random.default_rng(case.step).permutation(others)[:_CONTROLS].tolist(), reverse=True)

    @cache
    def change(row: int, bias: float) -> float:
        report(len(ran), 2 * (len(rows) + len(controls) * failed))
        ran[row, bias] = float(margins(model, [case], SegmentBias(((ids[row], bias),)))[0] - base)
        return ran[row, bias]

    for row in sorted(rows, reverse=True):  # from last to first, so that each reuses the KV cache before its segment
        change(row, MASK)
        change(row, BOOST)
    judge = _Judge(case, share, change, controls)
    findings = tuple(judge.findings(rows, named[0] if named else None)) if failed else ()
    return effects_of(case, values, share, ran), findings


def effects_of(case: Case, values: Floats, share: Floats, ran: Mapping[tuple[int, float], float]) -> tuple[Effect, ...]:
    """`ran` has each experiment's change of the margin, by its row and bias."""
    return tuple(
        Effect(segment.id, *map(_plain, (share[n], values[n], ran.get((n, MASK)), ran.get((n, BOOST)))))
        for n, segment in enumerate(case.episode.memory.segments)
    )


@dataclass(frozen=True)
class _Judge:
    """An experiment holds if it helps by over MATTERS nats, and by more than it helps on any control segment."""

    case: Case
    share: Floats
    change: Callable[[int, float], float]
    controls: Sequence[int]

    def findings(self, rows: Sequence[int], relevant: int | None) -> Iterator[Finding]:
        harmful = max(rows, key=lambda row: self._help(row, MASK))
        others = [row for row in rows if row != harmful or not self._holds(harmful, MASK)] or rows
        needed = max(others, key=lambda row: self._help(row, BOOST)) if relevant is None else relevant
        limit = Thresholds().attended(int((~np.isnan(self.share)).sum()))
        attended, held = self.share[harmful] >= limit, list[tuple[float, Pattern, tuple[int, ...], float]]()
        if self._holds(harmful, MASK):
            if attended and relevant in (None, harmful):
                held.append((self._help(harmful, MASK), "attended-but-wrong", (harmful,), MASK))
            elif harmful != relevant:
                held.append((self._help(harmful, MASK), "distracted", (harmful, needed), MASK))
        if self._holds(needed, BOOST):
            held.append((self._help(needed, BOOST), "missed", (needed,), BOOST))
        for _, pattern, ids, bias in sorted(held, reverse=True):
            yield self._finding(pattern, ids, self._said(ids[0], bias))
        if not held:
            said = f"no experiment holds: {self._said(harmful, MASK)}; {self._said(needed, BOOST)}"
            yield self._finding("inconclusive", (), said)

    def _help(self, row: int, bias: float) -> float:
        """With no wanted action, to help is to make the failed one less likely."""
        return self.change(row, bias) * (1 if self.case.wanted else -1)

    def _holds(self, row: int, bias: float) -> bool:
        gain = self._help(row, bias)
        return gain > MATTERS and all(gain > self._help(control, bias) for control in self.controls)

    def _said(self, row: int, bias: float) -> str:
        ids = [segment.id for segment in self.case.episode.memory.segments]
        doing, what = "masking" if bias < 0 else "boosting", "the margin" if self.case.wanted else "log p(taken)"
        said = f"{doing} {ids[row]} ({self.share[row]:.0%} of the attention to memory)"
        said += f" changes {what} by {self.change(row, bias):+.2f} nats"
        if self._help(row, bias) <= MATTERS:
            return said
        others = ", ".join(f"{ids[control]} by {self.change(control, bias):+.2f}" for control in self.controls)
        return (
            f"{said}, and the control{'s' * (len(self.controls) > 1)} {others}"
            if others
            else f"{said}, with no other segment to compare"
        )

    def _finding(self, pattern: Pattern, rows: Sequence[int], said: str) -> Finding:
        ids = tuple(self.case.episode.memory.segments[row].id for row in rows)
        check: Confirmation = "confirmed" if rows else "not run"
        return Finding(
            pattern,
            self.case.step,
            ids,
            f"At step {self.case.step}, {said}.",
            self.case.wanted,
            "",
            check,
            evidence="experiment",
        )


def redundancy(model: Steerable, episode: Episode, ids: Sequence[str]) -> Finding:
    """Segments are redundant if masking all of them together costs no action over MATTERS nats."""
    cases = measured_cases(episode)
    drops = margins(model, cases) - margins(model, cases, masking(ids))
    masked = f"{', '.join(ids)} together" if ids[1:] else ids[0]
    said = f"Masking {masked} costs an action up to {max(drops.max(), 0):.2f} nats"
    if drops.max() > MATTERS:
        return Finding("inconclusive", None, (), f"{said}, so some of it is needed.", evidence="experiment")
    return Finding("redundant", None, tuple(ids), f"{said}.", ablation="confirmed", evidence="experiment")


def _plain(value: float | None) -> float | None:
    return None if value is None or np.isnan(value) else float(value)
