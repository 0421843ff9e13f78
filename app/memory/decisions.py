"""Keep an edit, or undo it. Neither changes a file of the user's: `apply` and the patch do."""

from contextlib import suppress
from dataclasses import replace

from agmr.app.memory.entries import ON_REQUEST, committed_ids, entries_of, trial_verdict
from agmr.app.memory.history import history
from agmr.app.setup.settings import DEFAULT_STORE, PathLike
from agmr.cache.rule_files import Copies
from agmr.cache.store import Store, as_store
from agmr.interp.context.edits import apply_edits, describe_edits, net_edits
from agmr.interp.errors import InputError, ParentMovedError, StoreError
from agmr.interp.records import Analysis, Verdict


def keep(edit: str | Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> Verdict:
    """Put a verdict's edits into the patch and the next apply, whatever the evidence. An id may be cut short."""
    store = as_store(store)
    store.put_verdict(verdict := as_kept(_verdict(edit, store)))
    return verdict


def undo(edit: str | Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> Verdict:
    """Leave a verdict's edits out, and keep the evidence. If a file has them, the next apply takes them out."""
    store = as_store(store)
    verdict = replace(_verdict(edit, store), accepted=False, decision="discarded", kept=False)
    analysis = store.get(verdict.episode)
    history(analysis, store=store).record_seen()
    _uncommit(analysis, verdict, store)
    store.put_verdict(verdict)
    return verdict


def as_kept(verdict: Verdict) -> Verdict:
    said = verdict.explanation
    said += "" if verdict.accepted or verdict.decision == "discarded" or ON_REQUEST in said else f" {ON_REQUEST}"
    decision = "open" if verdict.decision == "discarded" else verdict.decision
    return replace(verdict, accepted=True, explanation=said, decision=decision, kept=True)


def track(analysis: Analysis, copies: Copies, store: Store, first: bool = True) -> None:
    """Keep a copy of the files that a log was analysed with. The `first` log of a batch also looks at their history."""
    known = store.files.copies(analysis.id)
    if known != copies and (known is None or all(copy.place for copy in copies.files)):  # an upload hides no path
        store.files.put_copies(analysis.id, copies)
    if first:
        with suppress(StoreError):  # a damaged verdict stops a patch, and no analysis
            history(analysis, store=store).record_seen()


def _verdict(edit: str | Verdict, store: Store) -> Verdict:
    if isinstance(edit, Verdict):
        return edit
    episodes = [id_ for id_ in store.judged() if any(v.id.startswith(edit) for v in store.verdicts(id_))]
    episodes += [trial.before for trial in store.trials() if trial_verdict(trial).id.startswith(edit)]
    entries = (entry for id_ in set(episodes) for entry in entries_of(id_, store.get(id_).episode.memory, store))
    matches = [entry.verdict for entry in entries if edit and entry.id.startswith(edit)]
    if len(matches) != 1:
        raise InputError(
            f"{len(matches) or 'no'} edits in {store.path} have an id that starts with {edit!r}; "
            "`agmr history` shows them all"
        )
    return matches[0]


def _uncommit(analysis: Analysis, verdict: Verdict, store: Store) -> None:
    """A stored memory that has the edits gets a version without them."""
    base = analysis.episode.memory
    for name in store.memories.holders(base.version):
        if verdict.id not in list(committed_ids(store.memories.log(name)))[-1]:
            continue
        current, edited = store.memories.get(name), apply_edits(base, verdict.edits)
        back, now = net_edits(edited, base), {s.id: (s.text, s.observation) for s in current.segments}
        if any(now.get(s.id) != (s.text, s.observation) for s in edited.segments if s.id in {e.segment for e in back}):
            raise ParentMovedError(f"a later edit to {name} builds on this one: undo that first")
        memory = replace(base, name=name) if current.version == edited.version else apply_edits(current, back)
        store.memories.commit(memory, current.version, f"undo {describe_edits(verdict.edits)}", verdict)
