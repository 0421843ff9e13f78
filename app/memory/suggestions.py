"""The edits that an episode's finding calls for. No model is needed."""

from agmr.app.memory.entries import DecidedVerdict, entries_of
from agmr.app.setup.plugins import make_refiner
from agmr.app.setup.settings import Settings
from agmr.cache.store import Store
from agmr.interp.records import Analysis, Edit
from agmr.interp.repair.rules import suggest_edits


def suggestion(analysis: Analysis) -> tuple[Edit, ...]:
    """A memory with a task is a trajectory; any other is a user's rules."""
    if analysis.episode.memory.task and analysis.findings:
        return tuple(make_refiner(Settings()).propose(analysis, analysis.findings[0], 0))
    return tuple(suggest_edits(analysis))


def verdicts_of(analysis: Analysis, store: Store | None) -> list[DecidedVerdict]:
    """The judged edits and, unless the loop has had its turn, a suggestion that has not been judged."""
    verdicts = entries_of(analysis.id, analysis.episode.memory, store) if store else []
    refined = store is not None and any(trial.episode == analysis.id for trial in store.trials())
    if not refined and (edits := suggestion(analysis)) and all(verdict.edits != edits for verdict in verdicts):
        verdicts.append(DecidedVerdict(analysis.id, edits, "unverified", False, "Suggested from the finding."))
    return verdicts
