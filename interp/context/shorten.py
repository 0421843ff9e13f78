"""Shorten a step that does not fit the model to its rules, its task and the turns just before it.

A step's excerpt follows from the log and that step alone, so its column of C is the same whichever others are measured.
"""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace

from agmr.interp.context.clip import clip_message
from agmr.interp.context.prompt import is_measured
from agmr.interp.context.rough import message_size
from agmr.interp.records import Episode, Step

# The tokens that a message keeps, by what it is to the step.
_OPENING = 384  # the instructions, the task, a compaction's summary, and the text between the rules
_REQUEST = 128  # the latest message from the user
_ACTION = 384  # the step's own turn
_EARLIER = 32  # each of the turns before
_RESULT = 128  # the replies to the last of those, together
_ANSWER = 16  # the replies to each of the others
_TURNS = 4


class Shortener:
    def __init__(self, episode: Episode) -> None:
        self._messages = episode.messages
        self._turns = [step.message for step in episode.steps]
        self._users = [n for n, message in enumerate(episode.messages) if message.role == "user"]
        self._holders = {placement.message for placement in episode.placements}

    def shortened(self, step: Step) -> Step:
        """Out of what the agent saw then."""
        hidden, needs = set(step.dropped), {step.message: _ACTION}
        for n in range(step.message):
            if n not in hidden:
                if self._messages[n].role == "assistant":
                    break
                needs[n] = _OPENING
        for n in self._holders:
            if n < step.message:
                _widen(needs, self._turn_of(n, _RESULT) if self._messages[n].role == "tool" else {})
                needs[n] = _OPENING
        for back, turn in enumerate(reversed(self._turns[: bisect_left(self._turns, step.message)][-_TURNS:])):
            _widen(needs, self._turn_of(turn, _ANSWER if back else _RESULT))
        _widen(needs, dict.fromkeys(self._users[: bisect_left(self._users, step.message)][-1:], _REQUEST))
        return replace(step, excerpt=tuple(sorted(need for need in needs.items() if need[0] not in hidden)))

    def is_turn(self, n: int) -> bool:
        """Whether a message counts against a budget. The log's opening and its memory do not."""
        return n >= self._turns[0] and n not in self._holders

    def cost(self, step: Step) -> int:
        """Roughly the tokens of the turns in a step's excerpt."""
        excerpt = self.shortened(step).excerpt
        return sum(message_size(clip_message(self._messages[n], tokens)) for n, tokens in excerpt if self.is_turn(n))

    def _turn_of(self, n: int, result: int) -> dict[int, int]:
        """The turn that a message belongs to, with all its replies: a template may refuse a result with no call."""
        t = bisect_left(self._turns, n + 1) - 1
        if t < 0:
            return {}
        replies = range(self._turns[t] + 1, self._turns[t + 1])
        return {self._turns[t]: _EARLIER} | {reply: max(1, result // len(replies)) for reply in replies}


def measured_steps(episode: Episode) -> list[int]:
    return [t for t, step in enumerate(episode.steps) if is_measured(step)]


def _widen(needs: dict[int, int], more: Mapping[int, int]) -> None:
    for n, tokens in more.items():
        needs[n] = max(tokens, needs.get(n, 0))
