"""What became of each edit. Every state is derived here, from the verdicts and the log of decisions."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, Self

from agmr.cache.decisions import Choice
from agmr.cache.memories import LogEntry
from agmr.cache.store import Store
from agmr.interp.records import Memory, Verdict


@dataclass(frozen=True, kw_only=True)
class DecidedVerdict(Verdict):
    """A verdict as it stands, with the latest `choice` on it. It is `accepted` if it passed or is kept, and not undone.

    `applied` says that the files have the edits. `keeping` is None if they were never kept; it changes when kept edits
    are kept again, which writes them anew. `superseded` are the segments for which a later kept edit stands instead.
    """

    choice: Choice | None = None
    created: float = 0.0
    decided: float = 0.0
    keeping: str | None = None
    applied: bool = False
    superseded: tuple[str, ...] = ()

    @classmethod
    def of(cls, verdict: Verdict, choice: Choice | None = None, **history: Any) -> Self:
        values = {field.name: getattr(verdict, field.name) for field in fields(Verdict)}
        if choice in ("kept", "committed") and not verdict.accepted:
            values["explanation"] += " Accepted on request."
        values["accepted"] = choice != "undone" if choice else verdict.accepted
        return cls(**values, choice=choice, **history)

    @property
    def state(self) -> Literal["tried", "kept", "undone"]:
        return "tried" if self.choice is None else "undone" if self.choice == "undone" else "kept"

    @property
    def kept(self) -> bool:
        return self.state == "kept"

    @property
    def is_superseded(self) -> bool:
        """Whether later edits stand in the place of all of these."""
        return bool(self.superseded) and len(self.superseded) >= len(self.edits)

    @property
    def decision(self) -> Literal["open", "committed", "discarded"]:
        return "committed" if self.choice == "committed" else "discarded" if self.choice == "undone" else "open"

    @property
    def title(self) -> str:
        refused = "not accepted" if self.evidence == "unverified" else "unproven" if self.unproven else "rejected"
        judged = "kept" if self.kept else "accepted" if self.accepted else refused
        return f"Edit ({self.evidence}): {judged if self.decision == 'open' else self.decision}"

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        plain = asdict(self)
        return {name: plain[name] for name in _IN_JSON} | {"kept": self.kept, "decision": self.decision}


_IN_JSON = (
    *("episode", "edits", "evidence", "accepted", "explanation", "unproven", "proxy"),
    *("before", "after", "token_change", "regressions", "rerun"),
)


def entries_of(episode_id: str, memory: Memory, store: Store, trials: bool = True) -> list[DecidedVerdict]:
    """One for each set of edits to the episode's `memory`, oldest first. With `trials`, the loop's come first."""
    events = dict[str, list[_TimedChoice]]()
    for trial in (trial for trial in store.trials() if trial.episode == episode_id) if trials else ():
        events.setdefault(trial.id, []).append(_TimedChoice(0.0, trial, "committed" if trial.accepted else "undone"))
    for number, time, verdict, choice in store.verdict_log(episode_id):
        events.setdefault(verdict.id, []).append(_TimedChoice(time, verdict, choice, str(number)))
    version = memory.version if events else ""
    rollbacks = [
        rollback
        for name in (store.memories.holders(version) if events else ())
        for rollback in _rollbacks(store.memories.log(name))
    ]
    for id_, timeline in events.items():
        later = [
            _TimedChoice(time, None, choice, f"d{number}") for number, time, choice in store.decisions.choices(id_)
        ]
        later += [_TimedChoice(time, None, choice, None) for time, verdict_id, choice in rollbacks if verdict_id == id_]
        for event in sorted(later, key=lambda event: event.time):
            timeline.insert(max(1, sum(other.time <= event.time for other in timeline)), event)
    return [_standing(timeline, version) for timeline in events.values()]


def committed_ids(log: list[LogEntry]) -> Iterator[frozenset[str]]:
    """For each entry of a stored memory's log, the verdicts whose edits that version has."""
    held, had = frozenset[str](), dict[str, frozenset[str]]()
    for entry in log:
        if entry.verdict:
            held = held - {entry.verdict.id} if entry.undoes else held | {entry.verdict.id}
        else:
            held = had.get(entry.version, held)
        had[entry.version] = held
        yield held


@dataclass(frozen=True)
class _TimedChoice:
    """A try, a choice, or both at once. `number` names it in its log, and is None for a memory's rollback."""

    time: float
    verdict: Verdict | None
    choice: Choice | None
    number: str | None = "0"


def _standing(events: list[_TimedChoice], version: str) -> DecidedVerdict:
    """A new try brings new evidence. It leaves kept edits kept, and opens undone ones again."""
    choice: Choice | None = None
    keeping, decided = None, events[0].time
    for event in events:
        if event.choice in ("kept", "committed"):
            again = choice in ("kept", "committed")
            keeping = event.number if again and event.number else keeping or "0"
            choice, decided = "committed" if choice == "committed" else event.choice, event.time
        elif event.choice:
            choice, decided = event.choice, event.time
        elif choice == "undone":
            choice = None
    latest = [event.verdict for event in events if event.verdict][-1]
    latest = replace(latest, versions=(version, latest.versions[1]))  # an older verdict names none
    return DecidedVerdict.of(latest, choice, created=events[0].time, decided=decided, keeping=keeping)


def _rollbacks(log: list[LogEntry]) -> Iterator[tuple[float, str, Choice]]:
    """Going back to a version undoes the edits that it lacks, and commits again those that it has."""
    before = frozenset[str]()
    for entry, held in zip(log, committed_ids(log), strict=True):
        if not entry.verdict:
            yield from ((entry.created, id_, "committed" if id_ in held else "undone") for id_ in held ^ before)
        before = held
