"""The cases of the scaling benchmark for editing, the store and the exports. No model is needed."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from agmr.app.export.evidence import export
from agmr.app.jobs.read_logs import read_logs
from agmr.app.jobs.verify import verify
from agmr.app.memory.apply import apply, undo_apply
from agmr.app.memory.decisions import decide, track
from agmr.app.memory.files import export_memory, import_memory
from agmr.app.memory.history import history
from agmr.app.memory.library import export_library, import_library
from agmr.app.memory.sources import copy_files
from agmr.cache.decisions import Choice
from agmr.cache.store import Store
from agmr.interp.context.edits import apply_edits, changed_lines, net_edits
from agmr.interp.context.splice import edit_episode
from agmr.interp.evidence.usage import rule_usage
from agmr.interp.records import Analysis, Edit, EditKind, Finding, ModelInfo, Utilization, Verdict, digest

Work = Callable[[], object]
Case = Callable[[Path, int], Work]  # writes an input of some size into a folder, and gives the work to measure
_KINDS: tuple[EditKind, ...] = ("correct", "add", "prune")
_FEW = 10


def edit_cases() -> Iterator[tuple[str, Case]]:
    """Where edits grow, the rules grow with them: there is one edit for each rule."""
    yield "edits: apply to a memory", partial(_editing, lambda a, edits: apply_edits(a.episode.memory, edits))
    yield "edits: splice into a prompt", partial(_editing, lambda a, edits: edit_episode(a.episode, edits))
    yield "edits: compare versions", partial(_editing, _compare)
    yield "edits: a patch of one verdict", partial(_patch, together=True)
    yield "edits: a patch of a verdict each", partial(_patch, together=False)
    yield "edits: a patch for a changed file", partial(_patch, together=False, changed=True)
    yield "edits: apply and undo", _apply
    yield "edits: take half out again", _take_out
    yield "edits: export html of one verdict", _page
    yield "verdicts: store them", _verdicts
    yield "versions: commit, read and roll back", _versions
    yield "segments: import and export a memory", _import
    yield "segments: import and export a library", _library
    for format_ in ("json", "csv", "svg", "html", "brief"):
        yield f"segments: export {format_}", partial(_export, format_, "rules")
        yield f"steps: export {format_}", partial(_export, format_, "steps")
    for format_ in ("json", "html", "brief"):
        yield f"verdicts: export {format_}", partial(_export, format_, "verdicts")
    yield "episodes: store, list and check", _listing
    yield "episodes: one file's history", _shared
    yield "episodes: usage", _usage


def _analysis(folder: Path, rules: int, steps: int = 1, task: str = "Go.") -> Analysis:
    """A log of a rule file in sections of ten, with even attention."""
    text = "".join(f"\n## Part {n}\n\n" * (n % 10 == 0) + f"- Check module {n} first.\n" for n in range(rules))
    (folder / "AGENTS.md").write_text(text, "utf-8")
    turns = [("system", text), *[("user", task), ("assistant", "Done.")] * steps]
    (episode,) = read_logs([{"role": role, "content": said} for role, said in turns], memory=folder / "AGENTS.md")
    even, counts = np.full((1, rules, steps), 0.5 / rules, np.float32), np.arange(rules, dtype=np.int64)
    split, lengths = np.full((1, 4, steps), 0.25, np.float32), np.full(steps, 100, np.int64)
    used = Utilization(((0, 0),), "action", even, even, split, lengths, counts * 0, counts, ("x",) * rules, rules)
    finding = Finding("missed", 0, ("s0",), "Nothing attended to it.")
    return Analysis(digest(task), episode, ModelInfo("even", "1", "float32", 1, 1, 1 << 30), used, (finding,))


def _stored(folder: Path, analysis: Analysis) -> Store:
    store = Store(folder / "store")
    store.put(analysis)
    track(analysis, copy_files([analysis.episode], store), store, first=False)
    return store


def _edits(count: int) -> list[Edit]:
    return [Edit(_KINDS[n % 3], f"s{n}", "" if n % 3 == 2 else f"- Test module {n}.") for n in range(count)]


def _decide(store: Store, analysis: Analysis, edits: Iterable[Edit], choice: Choice = "kept") -> None:
    store.put_verdict(verdict := Verdict(analysis.id, tuple(edits), "unverified", False, "No check was run."))
    decide(verdict, choice, store)


def _editing(work: Callable[[Analysis, list[Edit]], object], folder: Path, size: int) -> Work:
    return partial(work, _analysis(folder, size), _edits(size))


def _compare(analysis: Analysis, edits: list[Edit]) -> object:
    before, after = analysis.episode.memory, apply_edits(analysis.episode.memory, edits)
    return changed_lines(before, after), net_edits(before, after)


def _kept(folder: Path, size: int, together: bool) -> tuple[Analysis, Store]:
    store = _stored(folder, analysis := _analysis(folder, size))
    for edits in [_edits(size)] if together else ([edit] for edit in _edits(size)):
        _decide(store, analysis, edits)
    return analysis, store


def _patch(folder: Path, size: int, together: bool, changed: bool = False) -> Work:
    analysis, store = _kept(folder, size, together)
    if changed:
        path = folder / "AGENTS.md"
        path.write_text(path.read_text("utf-8").replace("\n\n- ", "\n\n- A rule of the user's own.\n- "), "utf-8")
    return partial(export, analysis.id, "patch", store=store)


def _apply(folder: Path, size: int) -> Work:
    _, store = _kept(folder, size, together=False)

    def work() -> None:
        apply(store=store)
        undo_apply(store=store)
        shutil.rmtree(store.path / "files" / "applied")  # so that each round starts alike

    return work


def _take_out(folder: Path, size: int) -> Work:
    analysis, store = _kept(folder, size, together=False)
    apply(store=store)
    for edit in _edits(size)[::2]:
        _decide(store, analysis, [edit], "undone")
    return partial(export, analysis.id, "patch", store=store)


def _page(folder: Path, size: int) -> Work:
    analysis, store = _kept(folder, size, together=True)
    return partial(export, analysis.id, "html", store=store)


def _verdicts(folder: Path, size: int) -> Work:
    analysis = _analysis(folder, _FEW)

    def work() -> None:
        store = Store(mkdtemp(dir=folder))
        for n in range(size):
            verify(analysis, [Edit("correct", "s0", f"- Try {n}.")], check=False, accept=True, store=store)

    return work


def _versions(folder: Path, size: int) -> Work:
    memory = replace(_analysis(folder, _FEW).episode.memory, name="rules")

    def work() -> None:
        memories = Store(mkdtemp(dir=folder)).memories
        for n in range(size):
            memories.put(apply_edits(memory, [Edit("correct", "s0", f"- Try {n}.")]), "a try")
            if n % 10 == 9:
                memories.rollback("rules")
        Store(memories.root.parent).check()

    return work


def _import(folder: Path, size: int) -> Work:
    _analysis(folder, size)

    def work() -> None:
        store = mkdtemp(dir=folder)
        export_memory(import_memory(folder / "AGENTS.md", store=store).name, folder / "out.md", store=store)

    return work


def _library(folder: Path, size: int) -> Work:
    _analysis(folder, size)

    def work() -> None:
        store = mkdtemp(dir=folder)
        import_library("rules", folder / "AGENTS.md", store=store)
        export_library("rules", mkdtemp(dir=folder), store=store)

    return work


def _export(format_: str, growing: str, folder: Path, size: int) -> Work:
    rules, steps, verdicts = (size if name == growing else _FEW for name in ("rules", "steps", "verdicts"))
    store = _stored(folder, analysis := _analysis(folder, rules, steps))
    for n in range(verdicts):
        _decide(store, analysis, [Edit("correct", "s0", f"- Try {n}.")])
    return partial(export, analysis.id, format_, store=store)


def _episodes(folder: Path, size: int) -> list[Analysis]:
    """A tenth as many as the size, since each is a file of its own."""
    return [_analysis(folder, _FEW, task=f"Task {n}.") for n in range(max(1, size // 10))]


def _listing(folder: Path, size: int) -> Work:
    analyses = _episodes(folder, size)

    def work() -> None:
        store = Store(mkdtemp(dir=folder))
        for analysis in analyses:
            store.put(analysis)
        for summary in store.episodes():
            store.get(summary.id[:12])
        store.check()

    return work


def _shared(folder: Path, size: int) -> Work:
    for n, analysis in enumerate(_episodes(folder, size)):
        store = _stored(folder, analysis)
        _decide(store, analysis, [Edit("add", "s0", f"- Try {n}.")])
    return lambda: history(analysis.id, store=store).patch()


def _usage(folder: Path, size: int) -> Work:
    return partial(rule_usage, _episodes(folder, size))
