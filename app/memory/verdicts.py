"""The edits on an episode: what is suggested, what was judged, and committing or discarding one. No model is needed."""

from dataclasses import replace
from pathlib import PurePath

from agmr.app.memory.decisions import undo
from agmr.app.memory.entries import entries_of
from agmr.app.memory.entries import rerun_sentence as rerun_sentence
from agmr.app.memory.entries import trial_verdict as trial_verdict
from agmr.app.setup.plugins import make_refiner
from agmr.app.setup.settings import DEFAULT_STORE, PathLike, Settings
from agmr.cache.store import Store, as_store
from agmr.interp.context.edits import apply_edits, describe_edits
from agmr.interp.errors import ParentMovedError
from agmr.interp.records import Analysis, Edit, Memory, Verdict, slug
from agmr.interp.repair.rules import suggest_edits


def suggestion(analysis: Analysis) -> tuple[Edit, ...]:
    """The edits that the finding calls for. A memory with a task is a trajectory; any other is a user's rules."""
    if analysis.episode.memory.task and analysis.findings:
        return tuple(make_refiner(Settings()).propose(analysis, analysis.findings[0], 0))
    return tuple(suggest_edits(analysis))


def judged_edits(episode_id: str, store: Store) -> list[Verdict]:
    """The loop's trials on an episode, then the edits that were verified, each with the history's decision."""
    return [entry.verdict for entry in entries_of(episode_id, store.get(episode_id).episode.memory, store)]


def verdicts_of(analysis: Analysis, store: Store | None) -> list[Verdict]:
    """The judged edits and, unless the loop has had its turn, a suggestion that has not been judged."""
    verdicts = [e.verdict for e in entries_of(analysis.id, analysis.episode.memory, store)] if store else []
    refined = store is not None and any(trial.before == analysis.id for trial in store.trials())
    if not refined and (edits := suggestion(analysis)) and all(verdict.edits != edits for verdict in verdicts):
        verdicts.append(Verdict(analysis.id, edits, "unverified", False, "Suggested from the finding."))
    return verdicts


def stored_memory(memory: Memory, store: Store) -> Memory | None:
    """The current version of the stored memory that an episode ran with, if the store has it."""
    holders = store.memories.holders(memory.version)
    name = memory.name if memory.name in holders else next(iter(holders), None)
    return store.memories.get(name) if name else None


def commit(verdict: Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> Verdict:
    """Keep the edits, and make the edited memory the stored one's next version. No user's file changes.

    A log's memory enters the store with its first commit. If the memory has moved on, verify with `current` first.
    """
    store = as_store(store)
    base = store.get(verdict.episode).episode.memory
    current, edited = stored_memory(base, store), apply_edits(base, verdict.edits)
    if current is None:
        stem = slug(PurePath(base.name).stem, "memory")
        current = replace(base, name=f"{stem}-{base.version[:6]}")
        store.memories.commit(current, "", f"as it stood in episode {verdict.episode}")
    committed = replace(verdict, accepted=True, decision="committed", kept=True)
    if not verdict.accepted:
        committed = replace(committed, explanation=f"{verdict.explanation} Committed on request.")
    if current.version == base.version:
        store.memories.commit(
            replace(edited, name=current.name), base.version, describe_edits(verdict.edits), committed
        )
    elif current.version != edited.version:
        raise ParentMovedError(
            f"{current.name} has changed since this episode ran. Verify the edit on its current version (--current), "
            f"or keep it for your own files with `agmr keep {verdict.id[:8]}`."
        )
    store.put_verdict(committed)
    return committed


def discard(verdict: Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> Verdict:
    """Another name for `undo`."""
    return undo(verdict, store=store)
