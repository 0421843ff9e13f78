"""The edits on an episode: what is suggested, what was judged, and committing or discarding one. No model is needed."""

from dataclasses import replace
from pathlib import PurePath

from agmr.app.setup.plugins import make_refiner
from agmr.app.setup.settings import DEFAULT_STORE, PathLike, Settings
from agmr.cache.store import Store, as_store
from agmr.interp.context.edits import apply_edits, describe_edits
from agmr.interp.errors import InputError, ParentMovedError
from agmr.interp.records import Analysis, Edit, Memory, Trial, Verdict, slug
from agmr.interp.repair.rules import suggest_edits


def suggestion(analysis: Analysis) -> tuple[Edit, ...]:
    """The edits that the finding calls for. A memory with a task is a trajectory; any other is a user's rules."""
    if analysis.episode.memory.task and analysis.findings:
        return tuple(make_refiner(Settings()).propose(analysis, analysis.findings[0], 0))
    return tuple(suggest_edits(analysis))


def judged_edits(episode_id: str, store: Store) -> list[Verdict]:
    """The loop's trials on an episode, then the edits that were verified. The later word on the same edits stands."""
    trials = (trial_verdict(trial) for trial in store.trials() if trial.before == episode_id)
    return list({verdict.id: verdict for verdict in (*trials, *store.verdicts(episode_id))}.values())


def verdicts_of(analysis: Analysis, store: Store | None) -> list[Verdict]:
    """The judged edits and, unless the loop has had its turn, a suggestion that has not been judged."""
    verdicts = judged_edits(analysis.id, store) if store else []
    refined = store is not None and any(trial.before == analysis.id for trial in store.trials())
    if not refined and (edits := suggestion(analysis)) and all(verdict.edits != edits for verdict in verdicts):
        verdicts.append(Verdict(analysis.id, edits, "unverified", False, "Suggested from the finding."))
    return verdicts


def trial_verdict(t: Trial) -> Verdict:
    change = t.tokens_after - t.tokens_before
    said = rerun_sentence(t.reward_before, t.reward_after, t.tokens_before, t.tokens_after)
    said += f" It made {', '.join(t.regressed)} worse." if t.regressed else ""
    judged = Verdict(t.before, t.edits, "re-run", t.committed, said, t.reward_before, t.reward_after, change)
    return replace(judged, rerun=t.after, decision="committed" if t.committed else "discarded")


def rerun_sentence(reward_before: float, reward_after: float, tokens_before: int, tokens_after: int) -> str:
    return (
        f"The reward went from {reward_before:.0%} to {reward_after:.0%}, "
        f"and the memory from {tokens_before} to {tokens_after} tokens."
    )


def stored_memory(memory: Memory, store: Store) -> Memory | None:
    """The current version of the stored memory that an episode ran with, if the store has it."""
    holders = store.memories.holders(memory.version)
    name = memory.name if memory.name in holders else next(iter(holders), None)
    return store.memories.get(name) if name else None


def commit(verdict: Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> Verdict:
    """Make the edited memory the stored one's next version, with the verdict as its evidence. No user's file changes.

    A log's memory enters the store with its first commit. If the memory has moved on, verify with `current` first.
    """
    store = as_store(store)
    base = store.get(verdict.episode).episode.memory
    current, edited = stored_memory(base, store), apply_edits(base, verdict.edits)
    if current is None:
        stem = slug(PurePath(base.name).stem, "memory")
        current = replace(base, name=f"{stem}-{base.version[:6]}")
        store.memories.commit(current, "", f"as it stood in episode {verdict.episode}")
    committed = replace(verdict, accepted=True, decision="committed")
    if not verdict.accepted:
        committed = replace(committed, explanation=f"{verdict.explanation} Committed on request.")
    if current.version == base.version:
        store.memories.commit(
            replace(edited, name=current.name), base.version, describe_edits(verdict.edits), committed
        )
    elif current.version != edited.version:
        raise ParentMovedError(
            f"{current.name} has changed since this episode ran. Verify the edit on its current version (--current)."
        )
    store.put_verdict(committed)
    return committed


def discard(verdict: Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> Verdict:
    """Keep the evidence, and leave the edit out of the memory and of patches."""
    if verdict.decision == "committed":
        raise InputError("this edit is committed: roll the memory back instead")
    discarded = replace(verdict, accepted=False, decision="discarded")
    as_store(store).put_verdict(discarded)
    return discarded
