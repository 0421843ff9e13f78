"""Upkeep between episodes: a budget, duplicates, contradictions and summaries."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from agmr.interp.context.trajectory import ACTION, transfer
from agmr.interp.errors import InputError
from agmr.interp.policies.endings import Endings
from agmr.interp.policies.entries import Entry, entry_id, overlap, words
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Policy

_NEGATIONS = {"no", "not", "never", "don't", "doesn't", "can't", "cannot", "mustn't", "shouldn't", "isn't", "avoid"}
_PARTICLES = {"always", "do", "does", "must", "should", "can", "is", "a", "an", "the", "please"}


def room_and_sizes(library: Library, budget: int, count_tokens: Callable[[str], int]) -> tuple[int, dict[str, int]]:
    """What the procedural entries leave of a budget, and the tokens of each other active entry."""
    if (standing := sum(count_tokens(e.text) for e in library.active if e.kind == "procedural")) > budget:
        raise InputError(f"the procedural entries alone have {standing} tokens, and the budget is {budget}")
    return budget - standing, {e.id: count_tokens(e.text) for e in library.active if e.kind != "procedural"}


@dataclass(frozen=True)
class Evict(Policy):
    """Keep the active entries within `budget` tokens. Procedural ones always stay.

    An entry's worth is 1, its importance or its measured utilization, and halves for every `half_life` ticks unused.
    One that was never read has the mean utilization of those that were.
    """

    count_tokens: Callable[[str], int] = field(repr=False)
    by: Literal["recency", "importance", "utilization"] = "recency"
    budget: PositiveInt = 2000
    half_life: PositiveFloat = 20

    def manage(self, library: Library) -> Sequence[Entry]:
        room, sizes = room_and_sizes(library, self.budget, self.count_tokens)
        measured = [entry.utilization for entry in library.active if entry.utilization is not None]
        usual = sum(measured) / len(measured) if measured else 1.0

        def worth(entry: Entry) -> float:
            utilization = usual if entry.utilization is None else entry.utilization
            weight = {"recency": 1.0, "importance": entry.importance, "utilization": utilization}[self.by]
            return float(weight * 0.5 ** ((library.clock - entry.used) / self.half_life))

        total, gone = sum(sizes.values()), set[str]()
        for entry in sorted((e for e in library.active if e.kind != "procedural"), key=worth):
            if total > room:
                total -= sizes[entry.id]
                gone |= {entry.id, *entry.sources}
        return without(library.entries, gone)


@dataclass(frozen=True)
class EvictTypical(Policy):
    """Within `budget` tokens, keep the most typical entry of each ending, then the next of each, and so on."""

    count_tokens: Callable[[str], int] = field(repr=False)
    budget: PositiveInt = 2000

    def manage(self, library: Library) -> Sequence[Entry]:
        room, sizes = room_and_sizes(library, self.budget, self.count_tokens)
        if sum(sizes.values()) <= room:
            return library.entries
        endings, seen, turns = Endings.of(library), Counter[int](), dict[str, int]()
        for row in (-(library.vectors * endings.centres[endings.group]).sum(axis=1)).argsort(kind="stable"):
            if (id_ := library.active[row].id) in sizes:
                seen[endings.group[row]] += 1
                turns[id_] = seen[endings.group[row]]
        gone = set[str]()
        for id_ in sorted(turns, key=turns.__getitem__):
            if sizes[id_] <= room:
                room -= sizes[id_]
            else:
                gone |= {id_, *library.by_id[id_].sources}
        return without(library.entries, gone)


@dataclass(frozen=True)
class Merge(Policy):
    """Of entries that say the same, the first stays, with the others' importance and recency.

    Episodes are the same if their steps are, restated for one task. Other entries must have the same words in the same
    order, but for case, punctuation and articles: one changed word can be a changed fact.
    """

    def manage(self, library: Library) -> Sequence[Entry]:
        kept: list[Entry] = []
        for entry in library.entries:
            at = next((n for n, other in enumerate(kept) if _same(other, entry)), None)
            if at is None:
                kept.append(entry)
            else:
                first = kept[at]
                importance, used = max(first.importance, entry.importance), max(first.used, entry.used)
                kept[at] = replace(first, importance=importance, used=used, sources=(*first.sources, *entry.sources))
        return without(kept, library.by_id.keys() - {entry.id for entry in kept})


@dataclass(frozen=True)
class FlagContradictions(Policy):
    """Mark pairs in `conflicts`, and remove nothing. It reads words, not meaning.

    Statements conflict if they are much alike but for a negation or a number; episodes, if one family's verbs differ.
    """

    min_overlap: float = 0.7

    def manage(self, library: Library) -> Sequence[Entry]:
        found = defaultdict(list)
        for a, b in combinations(library.active, 2):
            if self._conflict(a, b):
                found[a.id].append(b.id)
                found[b.id].append(a.id)
        return [replace(entry, conflicts=tuple(found[entry.id])) for entry in library.entries]

    def _conflict(self, a: Entry, b: Entry) -> bool:
        if "episodic" in (a.kind, b.kind):
            return a.kind == b.kind and bool(a.tags) and a.tags == b.tags and _verbs(a) != _verbs(b)
        (subject, *claim), (other, *rival) = _claim(a.text), _claim(b.text)
        return overlap(subject, other) >= self.min_overlap and claim != rival


@dataclass(frozen=True)
class Consolidate(Policy):
    """Once a family has `min_episodes` episodes, a summary stands for them, and they are archived as its sources.

    It has the newest episode's steps whose verb most of them share, without the observations. So it can lose things.
    """

    min_episodes: PositiveInt = 2

    def manage(self, library: Library) -> Sequence[Entry]:
        families = defaultdict(list)
        for entry in library.entries:
            if entry.kind == "episodic" and not entry.sources and entry.actions:
                families[tuple(sorted(entry.tags.items())) or entry.about].append(entry)
        entries = list(library.entries)
        for episodes in families.values():
            if len(episodes) >= self.min_episodes and not all(episode.archived for episode in episodes):
                ids = {episode.id for episode in episodes}
                others = (entry for entry in entries if not ids & set(entry.sources))
                entries = [*(replace(e, archived=True) if e.id in ids else e for e in others), _summary(episodes)]
        return entries


def _summary(episodes: Sequence[Entry]) -> Entry:
    newest = episodes[-1]
    common = [a for a in newest.actions if 2 * sum(a.split()[0] in _verbs(e) for e in episodes) > len(episodes)]
    text = "\n".join([f"Task: {newest.about}", *(f"{ACTION} {action}" for action in common)])
    sources = tuple(episode.id for episode in episodes)
    return Entry(
        entry_id(f"summary of {sources}"),
        text,
        "episodic",
        newest.about,
        tags=newest.tags,
        sources=sources,
        importance=max(e.importance for e in episodes),
        used=max(e.used for e in episodes),
    )


def _same(a: Entry, b: Entry) -> bool:
    if a.archived or b.archived or (a.kind, a.heading, a.tags) != (b.kind, b.heading, b.tags):
        return False
    if a.kind == "episodic" and a.actions:
        return a.actions == [transfer(action, b.about, a.about) for action in b.actions]
    return _essence(a.text) == _essence(b.text)


def _essence(text: str) -> list[str]:
    """Words and signs, without a bullet, articles or the punctuation of prose."""
    parts = re.sub(r"^\s*(?:[-*+]|\d+[.)])\s+", "", text.lower()).split()
    return [word for part in parts if (word := part.rstrip(".,;:!")) not in ("", "a", "an", "the")]


def _claim(text: str) -> tuple[set[str], set[str], set[bool]]:
    """What a statement is about, its numbers, and whether it denies."""
    text_words = set(words(text))
    numbers = {word for word in text_words if any(map(str.isdigit, word))}
    return text_words - numbers - _NEGATIONS - _PARTICLES, numbers, {bool(text_words & _NEGATIONS)}


def _verbs(entry: Entry) -> list[str]:
    return [action.split()[0] for action in entry.actions]


def without(entries: Sequence[Entry], gone: set[str]) -> list[Entry]:
    kept = (entry for entry in entries if entry.id not in gone)
    return [replace(entry, conflicts=tuple(id_ for id_ in entry.conflicts if id_ not in gone)) for entry in kept]
