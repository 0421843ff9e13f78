"""The breaches that are known in a stored episode, and the findings on them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from agmr.cache.store import Store
from agmr.interp.audit.rulings import Ruling
from agmr.interp.errors import StoreError
from agmr.interp.evidence.ablation import with_ablation
from agmr.interp.records import Analysis
from agmr.interp.repair.breaches import findings_of
from agmr.interp.repair.rules import RuleReflector

A = TypeVar("A", bound=Analysis)


def with_findings(analysis: A, reflector: RuleReflector, store: Store | None, judged: Collection[str] = ()) -> A:
    """The log with its findings, stored. An earlier breach stays, unless its rule was `judged` again and it is none."""
    earlier = tuple[Ruling, ...]()
    with suppress(StoreError):  # damaged ones are replaced
        earlier = store.audits.breaches(analysis.id) if store else ()
    known = RuleReflector(breaches=[*reflector.breaches, *(r for r in earlier if r.rule not in judged)]).known()
    breaches = sorted(known, key=lambda ruling: ruling.step)
    findings = findings_of(analysis, replace(reflector, breaches=breaches))
    if store:
        store.audits.put_breaches(analysis.id, breaches)
        withdrawn = {(r.step, r.rule) for r in earlier} - {(r.step, r.rule) for r in breaches}
        findings = store.put_findings(replace(analysis, findings=findings), withdrawn)
    return replace(analysis, findings=with_ablation(replace(analysis, findings=findings), analysis.ablation).findings)


def breaches_of(analysis: Analysis, store: Store | None) -> tuple[Ruling, ...]:
    """The judges', and then those that the user named."""
    judged = store.audits.breaches(analysis.id) if store else ()
    named = (Ruling(f.rule, f.step, True, wanted=f.wanted) for f in analysis.findings if f.rule and f.step is not None)
    found = {(r.step, r.rule) for r in judged}
    return (*judged, *{(r.step, r.rule): r for r in named if (r.step, r.rule) not in found}.values())


def breach_at(analysis: Analysis, step: int, segment: str | None, store: Store | None) -> Ruling | None:
    return next((r for r in breaches_of(analysis, store) if r.step == step and segment in (None, r.rule)), None)


def with_breaches_failed(analysis: A, store: Store | None) -> A:
    """Each step that broke a rule counts as a failed one, so that an edit which changes it makes no regression."""
    broken = {ruling.step for ruling in breaches_of(analysis, store)}
    steps = (replace(step, rejected=True) if t in broken else step for t, step in enumerate(analysis.episode.steps))
    return replace(analysis, episode=replace(analysis.episode, steps=tuple(steps)))
