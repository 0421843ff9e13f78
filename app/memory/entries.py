"""What became of each edit, read from the store's log of tries and decisions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from agmr.cache.memories import LogEntry
from agmr.cache.store import Store
from agmr.interp.records import Memory, Trial, Verdict

ON_REQUEST = "Accepted on request."
State = Literal["tried", "kept", "undone"]


@dataclass(frozen=True)
class HistoryEntry:
    """A set of edits to `memory`, the version on which they were verified. `applied` says that the files have them.

    `keeping` is None if it was never kept. It changes when a kept edit is kept again, which writes that anew.
    """

    id: str
    verdict: Verdict
    state: State
    memory: Memory
    created: float
    decided: float
    keeping: int | None = None
    applied: bool = False


def entries_of(episode_id: str, memory: Memory, store: Store, trials: bool = True) -> list[HistoryEntry]:
    """Oldest first. A new try brings new evidence, and changes no decision."""
    by_loop = [(0, 0.0, trial_verdict(t)) for t in store.trials() if t.before == episode_id] if trials else []
    entries: dict[str, HistoryEntry] = {}
    for number, time, verdict in (*by_loop, *store.verdict_log(episode_id)):
        entry = entries.get(id_ := verdict.id) or HistoryEntry(id_, verdict, "tried", memory, time, time)
        # The first release had no `kept`: it said so in words.
        if verdict.kept or verdict.decision == "committed" or (verdict.accepted and ON_REQUEST in verdict.explanation):
            keeping = number if entry.state == "kept" else entry.keeping or 0
            entry = replace(entry, state="kept", decided=time, keeping=keeping)
        elif verdict.decision == "discarded":
            entry = replace(entry, state="undone", decided=time)
        elif entry.state == "kept":
            verdict = replace(verdict, decision=entry.verdict.decision)
        elif entry.state == "undone":
            entry = replace(entry, state="tried")
        entries[id_] = replace(entry, verdict=verdict)
    if any(entry.keeping is not None for entry in entries.values()):
        for name in store.memories.holders(memory.version):
            for time, id_, state in _rollbacks(store.memories.log(name)):
                if id_ in entries and entries[id_].decided < time:
                    entries[id_] = replace(entries[id_], state=state, decided=time)
    return [replace(entry, verdict=_as_decided(entry)) for entry in entries.values()]


def committed_ids(log: list[LogEntry]) -> Iterator[frozenset[str]]:
    """For each entry of a stored memory's log, the verdicts whose edits that version has."""
    held, had = frozenset[str](), dict[str, frozenset[str]]()
    for entry in log:
        if verdict := trial_verdict(entry.trial) if entry.trial else entry.verdict:
            held = held - {verdict.id} if verdict.decision == "discarded" else held | {verdict.id}
        else:
            held = had.get(entry.version, held)
        had[entry.version] = held
        yield held


def trial_verdict(t: Trial) -> Verdict:
    change = t.tokens_after - t.tokens_before
    said = rerun_sentence(t.reward_before, t.reward_after, t.tokens_before, t.tokens_after)
    said += f" It made {', '.join(t.regressed)} worse." if t.regressed else ""
    judged = Verdict(t.before, t.edits, "re-run", t.committed, said, t.reward_before, t.reward_after, change)
    return replace(judged, rerun=t.after, decision="committed" if t.committed else "discarded", kept=t.committed)


def rerun_sentence(reward_before: float, reward_after: float, tokens_before: int, tokens_after: int) -> str:
    return (
        f"The reward went from {reward_before:.0%} to {reward_after:.0%}, "
        f"and the memory from {tokens_before} to {tokens_after} tokens."
    )


def _rollbacks(log: list[LogEntry]) -> Iterator[tuple[float, str, State]]:
    """Going back to a version undoes the edits that it lacks, and keeps again those that it has."""
    before = frozenset[str]()
    for entry, held in zip(log, committed_ids(log), strict=True):
        if not (entry.trial or entry.verdict):
            yield from ((entry.created, id_, "kept" if id_ in held else "undone") for id_ in held ^ before)
        before = held


def _as_decided(entry: HistoryEntry) -> Verdict:
    verdict = entry.verdict
    if entry.state == "undone":
        return replace(verdict, accepted=False, decision="discarded", kept=False)
    if entry.state == "kept":
        return replace(
            verdict, accepted=True, decision="open" if verdict.decision == "open" else "committed", kept=True
        )
    return verdict
