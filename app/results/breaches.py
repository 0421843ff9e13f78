"""The breaches that the judges found when a stored episode was analysed."""

from dataclasses import replace
from typing import TypeVar

from agmr.cache.store import Store
from agmr.interp.audit.rulings import Ruling
from agmr.interp.records import Analysis

A = TypeVar("A", bound=Analysis)


def breaches_of(analysis: Analysis, store: Store | None) -> tuple[Ruling, ...]:
    return store.audits.breaches(analysis.id) if store else ()


def breach_at(analysis: Analysis, step: int, segment: str | None, store: Store | None) -> Ruling | None:
    return next((r for r in breaches_of(analysis, store) if r.step == step and segment in (None, r.rule)), None)


def with_breaches_failed(analysis: A, store: Store | None) -> A:
    """Each step that broke a rule counts as a failed one, so that an edit which changes it makes no regression."""
    broken = {ruling.step for ruling in breaches_of(analysis, store)}
    steps = (replace(step, rejected=True) if t in broken else step for t, step in enumerate(analysis.episode.steps))
    return replace(analysis, episode=replace(analysis.episode, steps=tuple(steps)))
