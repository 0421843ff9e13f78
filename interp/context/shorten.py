"""Shorten a long log to its rules, its task and the turns near each measured step.

Each message that stays has one form for all steps. So each step's prompt starts with the one before, and one forward
pass reads them all. The result is an ordinary Episode with the log's own step numbers.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from agmr.interp.context.clip import clip_around, clip_message
from agmr.interp.context.prompt import is_measured
from agmr.interp.context.rough import message_size
from agmr.interp.context.steps import essential_steps, format_steps, ranked_steps
from agmr.interp.records import Episode, Message, Placement

# The tokens that a message keeps, by what it is to a measured step.
_OPENING = 384  # the instructions, the task, a compaction's summary, and the text between the rules
_REQUEST = 128  # the latest message from the user
_ACTION = 128  # the step's own turn
_RESULT = 96  # the replies to the turn before, together
_EARLIER = 32  # the turn before
_ANSWER = 16  # the replies to the step itself, which later steps see
_Needs = Mapping[int, int]  # tokens, by message


def shortened(episode: Episode, budget: int, steps: Sequence[int] | None = None, also: Collection[int] = ()) -> Episode:
    """The log with `steps` measured, or else with `also` and as many others as `budget` tokens of turns allow.

    Where named steps need more than the budget, the turns start afresh after the rules and the task.
    """
    log = _Shortener(episode)
    if steps is None:
        stretches = [log.affordable([*also, *essential_steps(episode)], budget)]
    else:
        stretches = list(log.stretches(steps, budget))
    allowances: dict[int, int] = {}
    for stretch in stretches:
        _widen(allowances, stretch.needs)
    messages, placements = list(episode.messages), list[Placement]()
    for n, tokens in sorted(allowances.items()):
        messages[n], moved = log.clipped(n, tokens)
        placements += moved
    placements += [p for p in episode.placements if p.message not in allowances]
    seen = {t: stretch.needs for stretch in stretches for t in stretch.steps}
    marked = tuple(
        replace(step, dropped=tuple(sorted({*step.dropped, *(n for n in range(step.message) if n not in seen[t])})))
        if t in seen
        else step
        for t, step in enumerate(episode.steps)
    )
    end = episode.steps[max(seen)].message + 1
    shown = [n for n in allowances if n < end]
    elided = sum(messages[n] != episode.messages[n] for n in shown)
    if not elided and marked == episode.steps:
        return with_steps(episode, seen)
    note = f"shortened: of {end:,} messages, {end - len(shown):,} were left out and {elided:,} had text elided"
    short = replace(episode, messages=tuple(messages), placements=tuple(placements), steps=marked)
    return with_steps(replace(short, notes=(*episode.notes, note)), seen)


def with_steps(episode: Episode, steps: Collection[int]) -> Episode:
    """The log as far as the last of `steps`, with only those measured."""
    chosen, total = set(steps), len(episode.steps)
    if len(chosen) == total:
        return episode
    marked = tuple(
        step if t in chosen else replace(step, dropped=(step.message,))
        for t, step in enumerate(episode.steps[: max(chosen) + 1])
    )
    failed = [t in chosen for t, step in enumerate(episode.steps) if step.rejected]
    among = f", with {sum(failed)} of the {len(failed)} that failed" if failed else ""
    note = f"measured {len(chosen)} of {total:,} steps{among}: {format_steps(sorted(chosen))}"
    return replace(episode, steps=marked, notes=(*episode.notes, note))


def measured_steps(episode: Episode) -> list[int]:
    return [t for t, step in enumerate(episode.steps) if is_measured(step)]


@dataclass
class _Stretch:
    """Steps that share one transcript, the messages in it, and the tokens of those that are turns."""

    steps: set[int] = field(default_factory=set)
    needs: dict[int, int] = field(default_factory=dict)
    cost: int = 0


class _Shortener:
    def __init__(self, episode: Episode) -> None:
        self.episode, self.messages = episode, episode.messages
        self._turns = [step.message for step in episode.steps]
        self._users = [n for n, message in enumerate(episode.messages) if message.role == "user"]
        self._held: dict[int, list[Placement]] = defaultdict(list)
        for placement in episode.placements:
            self._held[placement.message].append(placement)

    def affordable(self, essential: Sequence[int], budget: int) -> _Stretch:
        stretch = _Stretch()
        for t in chain(essential, ranked_steps(self.episode)):
            if not self._add(stretch, t, None if t in essential else budget):
                break
        return stretch

    def stretches(self, steps: Sequence[int], budget: int) -> Iterator[_Stretch]:
        stretch = _Stretch()
        for t in steps:
            if not self._add(stretch, t, budget if stretch.steps else None):
                yield stretch
                self._add(stretch := _Stretch(), t, None)
        yield stretch

    def clipped(self, n: int, tokens: int) -> tuple[Message, list[Placement]]:
        if n in self._held:
            return clip_around(self.messages[n], self._held[n], _OPENING)
        return clip_message(self.messages[n], tokens), []

    def _add(self, stretch: _Stretch, t: int, budget: int | None) -> bool:
        """Add a step, unless that takes the stretch over the budget. The memory and the log's opening are free."""
        needs = self._needs(t)
        cost = stretch.cost + sum(
            self._size(n, tokens) - self._size(n, stretch.needs.get(n, 0))
            for n, tokens in needs.items()
            if tokens > stretch.needs.get(n, 0) and n >= self._turns[0] and n not in self._held
        )
        if budget is not None and cost > max(budget, stretch.cost):
            return False
        stretch.steps.add(t)
        stretch.cost = cost
        _widen(stretch.needs, needs)
        return True

    def _size(self, n: int, tokens: int) -> int:
        return message_size(clip_message(self.messages[n], tokens)) if tokens else 0

    def _needs(self, t: int) -> _Needs:
        """What a step's prompt must have, out of what the agent saw then."""
        step = self.episode.steps[t]
        hidden, needs = set(step.dropped), self._turn_of(step.message, _ACTION, _ANSWER)
        for n in range(step.message):
            if n not in hidden:
                if self.messages[n].role == "assistant":
                    break
                needs[n] = _OPENING
        for n in self._held:
            if n < step.message:
                _widen(needs, self._turn_of(n) if self.messages[n].role == "tool" else {n: _OPENING})
        _widen(needs, self._turn_of(step.message - 1))
        _widen(needs, dict.fromkeys(self._users[: bisect_left(self._users, step.message)][-1:], _REQUEST))
        return {n: tokens for n, tokens in needs.items() if n not in hidden}

    def _turn_of(self, n: int, action: int = _EARLIER, result: int = _RESULT) -> dict[int, int]:
        """The turn that a message belongs to, with all its replies: a template may refuse a result with no call."""
        t = bisect_left(self._turns, n + 1) - 1
        if t < 0:
            return {n: _OPENING} if n >= 0 else {}
        replies = range(self._turns[t] + 1, self._turns[t + 1] if t + 1 < len(self._turns) else 0)
        return {self._turns[t]: action} | {reply: max(1, result // len(replies)) for reply in replies}


def _widen(needs: dict[int, int], more: _Needs) -> None:
    for n, tokens in more.items():
        needs[n] = max(tokens, needs.get(n, 0))
