"""Keep, commit or undo an edit. None changes a file of the user's: `apply` and the patch do."""

from contextlib import suppress
from dataclasses import fields, replace
from pathlib import PurePath

from agmr.app.memory.entries import DecidedVerdict, committed_ids
from agmr.app.memory.history import history
from agmr.app.setup.settings import DEFAULT_STORE, PathLike
from agmr.cache.decisions import Choice, Keeping
from agmr.cache.rule_files import Copies
from agmr.cache.store import Store, as_store
from agmr.interp.context.edits import apply_edits, describe_edits, net_edits
from agmr.interp.errors import InputError, ParentMovedError, StoreError
from agmr.interp.records import Analysis, Memory, Verdict, slug


def keep(edit: str | Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> DecidedVerdict:
    """Put a verdict's edits into the patch and the next apply, whatever the evidence. An id may be cut short."""
    store = as_store(store)
    return decide(_stored(edit, store), "kept", store)


def undo(edit: str | Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> DecidedVerdict:
    """Leave a verdict's edits out, and keep the evidence. If a file has them, the next apply takes them out."""
    store = as_store(store)
    verdict = _stored(edit, store)
    analysis = store.get(verdict.episode)
    history(analysis, store=store).record_seen()
    _uncommit(analysis.episode.memory, verdict, store)
    return decide(verdict, "undone", store)


def commit(verdict: Verdict, *, store: PathLike | Store = DEFAULT_STORE) -> DecidedVerdict:
    """Keep the edits, and make the edited memory the stored one's next version. No user's file changes.

    A log's memory enters the store with its first commit. If the memory has moved on, verify with `current` first.
    """
    store = as_store(store)
    verdict, base = _stored(verdict, store), store.get(verdict.episode).episode.memory
    current, edited = stored_memory(base, store), apply_edits(base, verdict.edits)
    if current is None:
        current = replace(base, name=f"{slug(PurePath(base.name).stem, 'memory')}-{base.version[:6]}")
        store.memories.commit(current, "", f"as it stood in episode {verdict.episode}")
    if current.version == base.version:
        store.memories.commit(replace(edited, name=current.name), base.version, describe_edits(verdict.edits), verdict)
    elif current.version != edited.version:
        raise ParentMovedError(
            f"{current.name} has changed since this episode ran. Verify the edit on its current version (--current), "
            f"or keep it for your own files with `agmr keep {verdict.id[:8]}`."
        )
    return decide(verdict, "committed", store)


def decide(verdict: Verdict, choice: Choice, store: Store) -> DecidedVerdict:
    store.decisions.add(Keeping(verdict.id, choice))
    return DecidedVerdict.of(verdict, choice)


def stored_memory(memory: Memory, store: Store) -> Memory | None:
    """The current version of the stored memory that an episode ran with, if the store has it."""
    holders = store.memories.holders(memory.version)
    name = memory.name if memory.name in holders else next(iter(holders), None)
    return store.memories.get(name) if name else None


def track(analysis: Analysis, copies: Copies, store: Store, first: bool = True) -> None:
    """Keep a copy of the files that a log was analysed with. The `first` log of a batch also looks at their history."""
    known = store.files.copies(analysis.id)
    uploaded = not all(copy.place for copy in copies.files)
    if known != copies and not (uploaded and known and any(copy.place for copy in known.files)):  # it hides no path
        store.files.put_copies(analysis.id, copies)
    if first:
        with suppress(StoreError):  # a damaged verdict stops a patch, and no analysis
            history(analysis, store=store).record_seen()


def _stored(edit: str | Verdict, store: Store) -> Verdict:
    """The latest verdict with this id, in its episode's log. One from elsewhere, such as the loop's, is put there."""
    start, episodes = (edit, store.judged()) if isinstance(edit, str) else (edit.id, [edit.episode])
    logged = {verdict.id: verdict for id_ in episodes for *_, verdict, _ in store.verdict_log(id_)}
    known = {verdict.id: verdict for verdict in (*store.trials(), *logged.values())}
    if isinstance(edit, Verdict):
        known.setdefault(edit.id, Verdict(**{field.name: getattr(edit, field.name) for field in fields(Verdict)}))
    matches = [verdict for id_, verdict in known.items() if start and id_.startswith(start)]
    if len(matches) != 1:
        raise InputError(
            f"{len(matches) or 'no'} edits in {store.path} have an id that starts with {edit!r}; "
            "`agmr history` shows them all"
        )
    if matches[0].id not in logged:
        store.put_verdict(matches[0])
    return matches[0]


def _uncommit(base: Memory, verdict: Verdict, store: Store) -> None:
    """A stored memory that has the edits gets a version without them."""
    for name in store.memories.holders(base.version):
        if verdict.id not in list(committed_ids(store.memories.log(name)))[-1]:
            continue
        current, edited = store.memories.get(name), apply_edits(base, verdict.edits)
        back, now = net_edits(edited, base), {s.id: (s.text, s.observation) for s in current.segments}
        if any(now.get(s.id) != (s.text, s.observation) for s in edited.segments if s.id in {e.segment for e in back}):
            raise ParentMovedError(f"a later edit to {name} builds on this one: undo that first")
        memory = replace(base, name=name) if current.version == edited.version else apply_edits(current, back)
        store.memories.commit(memory, current.version, f"undo {describe_edits(verdict.edits)}", verdict, undoes=True)
