"""Gather each file's entries from every episode that had the file, and plan the file from them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from agmr.app.memory.conflicts import Conflict
from agmr.app.memory.documents import Document
from agmr.app.memory.entries import DecidedVerdict, entries_of
from agmr.app.memory.plan import Plan, Version, plan_for
from agmr.app.memory.sources import Anchors, Part, parts_of
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.records import Analysis, digest


@dataclass
class Ledger:
    """One file. `part` is its share of the episode that was asked for, or else of the one with the latest decision."""

    part: Part
    entries: set[str] = field(default_factory=set)
    versions: dict[str, Version] = field(default_factory=dict)

    @property
    def has_kept(self) -> bool:
        return any(version.kept for version in self.versions.values())

    def plan(self, document: Document, marked: Collection[str]) -> tuple[Plan, list[Conflict]]:
        """With the conflicts passed over: edits to other versions that had lost their place by the analysis."""
        plan = plan_for(document, list(self.versions.values()), marked)
        if not plan.conflicts or self.part.copy is None:
            return plan, []
        others = [version for key, version in self.versions.items() if key != _version_key(self.part)]
        lost = {c.entry for c in plan_for(self.part.copy, others, marked).conflicts if c.entry}
        if not (passed := [conflict for conflict in plan.conflicts if conflict.entry in lost]):
            return plan, []
        lost = {conflict.entry for conflict in passed}
        rest = plan_for(document, [version.without(lost) for version in self.versions.values()], marked)
        stay = {c.token for version in self.versions.values() for c in version.changes if c.entry in lost} & plan.had
        return replace(rest, had=rest.had | stay, has=rest.has | stay), passed


def gather(asked: Analysis | None, store: Store) -> tuple[dict[str, Ledger], list[DecidedVerdict]]:
    """The ledgers of an episode's files, or of all, by key; and their entries, oldest first."""
    asked_parts = parts_of(asked, store) if asked else []
    ledgers, found = {part.key: Ledger(part) for part in asked_parts}, []
    for analysis, parts in [(asked, asked_parts), *_others(asked.id, ledgers.keys(), store)] if asked else _all(store):
        anchors, keys = Anchors([part.segments for part in parts]), [_version_key(part) for part in parts]
        for entry in entries_of(analysis.id, analysis.episode.memory, store, trials=analysis is asked):
            found.append((entry, parts, anchors, keys))
    for entry, parts, anchors, keys in sorted(found, key=lambda item: item[0].decided):
        id_ = entry.id  # a hash of all its edits
        for number, change in anchors.changes(entry.edits, id_, f"{id_}.{entry.keeping}", entry.created):
            part = parts[number]
            if not asked:
                ledgers.setdefault(part.key, Ledger(part)).part = part
            if (ledger := ledgers.get(part.key)) is None:
                continue
            ledger.entries.add(id_)
            if entry.keeping is not None:
                version = ledger.versions.setdefault(keys[number], Version(part))
                version.changes.append(change)
                version.kept.update([change] if entry.state == "kept" else [])
    shown = set[str]().union(*(ledger.entries for ledger in ledgers.values()))
    return ledgers, sorted((entry for entry, *_ in found if entry.id in shown), key=lambda entry: entry.created)


def redirected(ledgers: dict[str, Ledger], file: Path, store: Store) -> dict[str, Ledger]:
    """The one ledger that has kept edits, for another file."""
    edited = [ledger for ledger in ledgers.values() if ledger.has_kept]
    if len(edited) > 1:
        raise InputError(
            f"--file names one file, but the edits are to {' and '.join(ledger.part.name for ledger in edited)}"
        )
    if (ledger := max(edited or ledgers.values(), key=lambda candidate: len(candidate.versions), default=None)) is None:
        return {}
    named = replace(ledger.part, path=Path(os.path.realpath(file)), reachable=True)
    return {store.files.place_of(file): replace(ledger, part=named)}


def patch_names(ledgers: dict[str, Ledger]) -> dict[str, str]:
    """From the current folder. git applies nothing outside its own, so else from the one that holds all the files."""
    paths = {key: ledger.part.path for key, ledger in ledgers.items() if ledger.part.path}
    edited = [path for key, path in paths.items() if ledgers[key].versions] or list(paths.values())
    here = all(path.is_relative_to(Path.cwd()) for path in edited)
    root = os.curdir if here else os.path.commonpath([path.parent for path in paths.values()])
    names = {
        key: os.path.relpath(paths[key], root) if key in paths else ledger.part.name for key, ledger in ledgers.items()
    }
    return {key: Path(name).as_posix() for key, name in names.items()}


def _others(episode_id: str, keys: Collection[str], store: Store) -> Iterator[tuple[Analysis, list[Part]]]:
    """The other judged episodes that had one of these files. Most of the rest are told apart without being read."""
    for id_ in store.judged():
        copies = store.files.copies(id_)
        places = (
            [copy.place and store.files.place_of(store.files.path_of(copy.place)) for copy in copies.files]
            if copies
            else []
        )
        elsewhere = places and all(place and place not in keys for place in places)
        if id_ != episode_id and not elsewhere and id_ in store:
            parts = parts_of(analysis := store.get(id_), store)
            if any(part.key in keys for part in parts):
                yield analysis, parts


def _all(store: Store) -> Iterator[tuple[Analysis, list[Part]]]:
    analyses = (store.get(id_) for id_ in store.judged() if id_ in store)
    return ((analysis, parts_of(analysis, store)) for analysis in analyses)


def _version_key(part: Part) -> str:
    return digest([(s.heading, s.text, s.observation) for s in part.segments])
