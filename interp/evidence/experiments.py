"""Explain a step: masks, removals and boosts test the segments, and a pattern is named only if its test holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from agmr.interp.context.actions import measured_cases
from agmr.interp.evidence.ablation import MATTERS
from agmr.interp.evidence.deciding import StepExperiments, decider, removals
from agmr.interp.evidence.interventions import masking
from agmr.interp.evidence.margins import margins
from agmr.interp.evidence.probes import WholeAction, influence, leads
from agmr.interp.evidence.rates import Resampling
from agmr.interp.evidence.thresholds import Thresholds
from agmr.interp.protocols import Steerable
from agmr.interp.records import Case, Confirmation, Episode, Finding, Floats, Pattern, Reach

BOOST = 2.0
_CONTROLS = 2
_GROUP_TOKENS = 12_000


@dataclass(frozen=True)
class Effect:
    """One segment at one step. The last three fields are measured changes of the margin, or None if not run.

    `masked` hides the segment from the action alone, and `removed` cuts it from the prompt. A segment that was not in
    the step's prompt has no figure.
    """

    id: str
    share: float | None
    influence: float | None = None
    masked: float | None = None
    boosted: float | None = None
    removed: float | None = None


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
    decides: str = ""  # the segment whose removal does far more against the action taken than any other's

    @property
    def summary(self) -> str:
        if all(effect.removed is None for effect in self.segments):
            return ""
        if not self.decides:
            return "No single rule decides this step."
        return f"{self.decides} decides this step: no other rule works nearly as much for the action taken."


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


def run_experiments(
    model: Steerable, case: Case, values: Floats, share: Floats, failed: bool, relevant: str | None
) -> tuple[tuple[Effect, ...], tuple[Finding, ...], str]:
    """Each segment's effect, the findings of a step that `failed`, and the segment that decides it, or ""."""
    tests, ids = StepExperiments(model, case), [segment.id for segment in case.episode.memory.segments]
    sign, named = _toward_taken(case), [] if relevant is None else [ids.index(relevant)]
    masked = tests.masked()
    removed = sign * removals(sign * masked, lambda row: sign * tests.removed(row), tests.costs, named)
    decides, boosted = decider(sign * masked, sign * removed), np.full_like(masked, np.nan)
    findings: tuple[Finding, ...] = ()
    if failed:
        others = [row for row in tests.costs.removals if row != decides]
        # With no wanted action and no named rule, nothing says which rule should have acted.
        needed = named[0] if named else min(others, key=lambda row: masked[row], default=None) if case.wanted else None
        if needed is not None:
            controls = np.random.default_rng(case.step).permutation([row for row in others if row != needed])
            # From last to first, so that each reuses the KV cache before its segment.
            for row in sorted([needed, *controls[:_CONTROLS].tolist()], reverse=True):
                boosted[row] = tests.boosted(row, BOOST)
        findings = tuple(_Judge(case, share, removed, boosted).findings(decides, needed, bool(named)))
    return effects_of(case, share, values, masked, boosted, removed), findings, "" if decides is None else ids[decides]


def effects_of(case: Case, *columns: Floats) -> tuple[Effect, ...]:
    """The `columns` are an Effect's figures, in the order of its fields."""
    return tuple(
        Effect(segment.id, *(None if np.isnan(column[n]) else float(column[n]) for column in columns))
        for n, segment in enumerate(case.episode.memory.segments)
    )


def _toward_taken(case: Case) -> int:
    """The sign of the change in the margin when a segment that worked for the action taken goes."""
    return 1 if case.wanted else -1


@dataclass(frozen=True)
class _Judge:
    """A boost holds if it helps by over MATTERS nats, and by more than it helps on each control segment."""

    case: Case
    share: Floats
    removed: Floats
    boosted: Floats

    def findings(self, decides: int | None, needed: int | None, named: bool) -> Iterator[Finding]:
        sign, held = _toward_taken(self.case), list[tuple[float, Pattern, tuple[int, ...], str]]()
        if decides is not None:
            said = self._said("removing", decides, self.removed)
            attended = self.share[decides] >= Thresholds().attended(int((~np.isnan(self.share)).sum()))
            if needed is None or needed == decides or (attended and not named):
                held.append((sign * self.removed[decides], "attended-but-wrong", (decides,), said))
            else:
                held.append((sign * self.removed[decides], "distracted", (decides, needed), said))
        boost = "" if needed is None else self._said("boosting", needed, self.boosted)
        if needed is not None and MATTERS < sign * self.boosted[needed] == np.nanmax(sign * self.boosted):
            held.append((sign * self.boosted[needed], "missed", (needed,), boost))
        for _, pattern, rows, said in sorted(held, reverse=True):
            yield self._finding(pattern, rows, said)
        if not held:
            best = self._said("removing", int(np.nanargmax(sign * self.removed)), self.removed)
            yield self._finding("inconclusive", (), f"no single rule decides: {'; '.join(filter(None, (best, boost)))}")

    def _said(self, doing: str, row: int, changes: Floats) -> str:
        ids, what = (
            [s.id for s in self.case.episode.memory.segments],
            "the margin" if self.case.wanted else "log p(taken)",
        )
        said = f"{doing} {ids[row]} ({self.share[row]:.0%} of the attention to memory)"
        said += f" changes {what} by {changes[row]:+.2f} nats"
        if not (others := [n for n in np.flatnonzero(~np.isnan(changes)).tolist() if n != row]):
            return f"{said}, with no other rule to compare"
        rival = max(others, key=lambda n: _toward_taken(self.case) * changes[n])
        return f"{said}, and the strongest control, {ids[rival]}, by {changes[rival]:+.2f}"

    def _finding(self, pattern: Pattern, rows: Sequence[int], said: str) -> Finding:
        ids, step = tuple(self.case.episode.memory.segments[row].id for row in rows), self.case.step
        check: Confirmation = "confirmed" if rows else "not run"
        return Finding(
            pattern, step, ids, f"At step {step}, {said}.", self.case.wanted, "", check, evidence="experiment"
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
