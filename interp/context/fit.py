"""Decide which steps of a log are measured and what each one's prompt holds, and count what reading them takes."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby

from agmr.interp.context.marks import ESCAPE
from agmr.interp.context.prompt import Prompt, passes, rewritten_segments, shared_prefix, step_prompt
from agmr.interp.context.rough import message_size, size
from agmr.interp.context.shorten import Shortener
from agmr.interp.context.steps import named_steps, ranked_steps, with_steps
from agmr.interp.context.window import windowed
from agmr.interp.errors import InputError, PromptTooLongError
from agmr.interp.protocols import Tokenizer
from agmr.interp.records import Episode, Step

BUDGET = 8192  # tokens of turns to read, where the choice of steps is ours
_SURELY_LONGER = 3  # a rough count that is this many times the limit needs no exact one


@dataclass(frozen=True)
class Extent:
    """How much to read. `analyze` explains the fields; `step` is measured whichever others are."""

    steps: str | Sequence[int] | None = None
    step: int | None = None
    whole: bool = False
    window: bool | int = False
    budget: int = BUDGET

    def __post_init__(self) -> None:
        if self.whole and self.window:
            raise InputError("--whole reads every turn, and --window cuts old ones: give one of them")
        if self.budget < 1:
            raise InputError(f"the budget is a number of tokens, and cannot be {self.budget}")

    def chosen(self, episode: Episode) -> list[int] | None:
        """The steps that were asked for, or None if the choice is ours."""
        also = [] if self.step is None else named_steps(episode, [self.step])
        if self.steps is None:
            return list(range(len(episode.steps))) if self.whole or self.window else None
        return sorted({*also, *named_steps(episode, self.steps)})

    def fitted(self, tokenizer: Tokenizer, episode: Episode, context: int, telling: Sequence[int] = ()) -> Episode:
        """The episode to measure. `as_logged` gives the same log of it, whichever steps were chosen.

        Where that choice is ours, the user's `step` comes first, and then the `telling` ones.
        """
        window = context if self.window is True else min(self.window, context)
        log = _with_template_noted(tokenizer, episode)
        fitter = Fitter(tokenizer, log, window or context)
        if window and len(fitter.whole) < len(log.steps):
            note = f"windowed to {window:,} tokens: old turns are cut from a step that has more"
            fitter.log = log = replace(log, window=window, notes=(*log.notes, note))
        if (steps := self.chosen(log)) is None:
            steps = fitter.affordable([*([] if self.step is None else [self.step]), *telling], self.budget)
        return with_steps(log, {t: log.steps[t] if self.whole else fitter.step(t) for t in steps})


class Fitter:
    """Fits each step of a log into `limit` tokens, with no regard to any other step."""

    def __init__(self, tokenizer: Tokenizer, log: Episode, limit: int) -> None:
        self.log, self._tokenizer, self._limit, self._shortener = log, tokenizer, limit, Shortener(log)
        self._sizes = [message_size(message) for message in log.messages]
        self.whole: dict[int, tuple[int, int]] = {}  # each step that fits: its run's first step, and its turns' tokens
        # Between two compactions, each prompt starts with the one before.
        for dropped, group in groupby(range(len(log.steps)), key=lambda t: log.steps[t].dropped):
            run, hidden = list(group), set(dropped)
            if not self._fits(log.steps[run[-1]]):
                del run[bisect_left(run, True, key=lambda t: not self._fits(log.steps[t])) :]
            counted = (own * (n not in hidden and self._shortener.is_turn(n)) for n, own in enumerate(self._sizes))
            tokens = list(accumulate(counted))
            self.whole |= {t: (run[0], tokens[log.steps[t].message]) for t in run}

    def step(self, t: int) -> Step:
        """Whole if it fits. Otherwise shortened, unless the log has a window, and then cut until it fits."""
        step = self.log.steps[t]
        if t in self.whole:
            return step
        if not self.log.window and self._fits(step := self._shortener.shortened(step)):
            return step
        if not self._fits(step := windowed(self.log, step, self._sizes, self._limit, self._fits)):
            tokens = len(step_prompt(self._tokenizer, self.log, step).ids)
            room = "the window is" if self.log.window else "the model reads at most"
            raise PromptTooLongError(
                f"{self.log.task.id}: step {t} has {tokens:,} tokens with every earlier turn cut, and {room} "
                f"{self._limit:,}. Use a model with a longer context (--model), or a part of the memory."
            )
        return step

    def affordable(self, telling: Iterable[int], budget: int) -> list[int]:
        """The first step in any case, and those that add no more than the rest of `budget` tokens of turns.

        A whole step costs what it adds to the longest one of its run, so all the steps before that one are free.
        """
        chosen, longest, is_full = list[int](), dict[int, int](), False
        for t in dict.fromkeys(chain(telling, ranked_steps(self.log))):
            run, tokens = self.whole.get(t, (None, 0))
            if run is None and is_full:
                continue
            cost = self._shortener.cost(self.log.steps[t]) if run is None else max(0, tokens - longest.get(run, 0))
            if chosen and cost > max(budget, 0):
                is_full |= run is None
                continue
            chosen.append(t)
            budget -= cost
            if run is not None:
                longest[run] = longest.get(run, 0) + cost
        return sorted(chosen)

    def _fits(self, step: Step) -> bool:
        hidden = set(step.dropped)
        shown = step.excerpt or ((n, 0) for n in range(step.message + 1) if n not in hidden)
        if sum(self._sizes[n] for n, tokens in shown if not tokens) > _SURELY_LONGER * self._limit:
            return False
        return len(step_prompt(self._tokenizer, self.log, step).ids) <= self._limit


def log_size(episode: Episode) -> int:
    """Roughly the tokens of a log, as far as its last step."""
    end = episode.steps[-1].message + 1 if episode.steps else 0
    return size(episode.tools) + sum(map(message_size, episode.messages[:end]))


def fresh_tokens(prompts: Sequence[Prompt], cached: Sequence[int] = ()) -> Iterator[tuple[int, Sequence[int]]]:
    """For each forward pass, how many of its ids the KV cache already holds, and the ids."""
    measured = [prompt for prompt in prompts if prompt.ids]
    for steps in passes(measured):
        ids = measured[steps[-1]].ids
        yield min(shared_prefix(cached, ids), measured[steps[0]].length), ids
        cached = ids


def _with_template_noted(tokenizer: Tokenizer, episode: Episode) -> Episode:
    """Notes are part of the episode's id, so a result that read these messages in another way is never reused."""
    messages, notes = episode.messages[: episode.steps[-1].message + 1], []
    if ESCAPE in tokenizer.render(messages, tools=episode.tools):
        notes.append("the model's control tokens inside messages are read as text")
    if hasattr(tokenizer, "joins") and tokenizer.joins(messages):
        notes.append("the chat template takes one system message: the first ones are joined, and others are the user's")
    if rewritten := rewritten_segments(tokenizer, episode):
        notes.append(f"the chat template rewrites {', '.join(rewritten)}; C is for the text that the model read")
    return replace(episode, notes=(*episode.notes, *notes))
