"""A search's journal, kept in the store so that a killed search resumes."""

from collections.abc import Sequence
from dataclasses import asdict

from agmr.cache.store import Store
from agmr.interp.records import Case, ModelInfo, digest
from agmr.interp.repair.checks import Journal


def stored_journal(store: Store | None, model: ModelInfo, cases: Sequence[Case], *settings: object) -> Journal:
    """Searches on the same cases share one, whatever their rankers and budgets. `settings` are all else that counts."""
    if store is None:
        return Journal()
    decisions = [
        ([asdict(m) for m in c.episode.messages], c.episode.tools, asdict(c.episode.steps[c.step]), c.wanted)
        for c in cases
    ]
    if any(external := [case.episode.external for case in cases]):
        settings = (*settings, external)
    key = f"search-{digest(model.identity, cases[0].episode.memory.version, decisions, *settings)}"
    # Each measurement has a file of its own, so that two searches at once add to each other's work.
    return Journal(stored=lambda entry, measure: store.remembered(f"{key}-{entry}", list, lambda: [measure()])[0])
