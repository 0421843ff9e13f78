"""Decide how much of a log is read, and count what reading it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agmr.interp.context.marks import ESCAPE
from agmr.interp.context.prompt import Prompt, passes, prompts_of, rewritten_segments, shared_prefix
from agmr.interp.context.rough import message_size, size
from agmr.interp.context.shorten import shortened, with_steps
from agmr.interp.context.steps import named_steps
from agmr.interp.context.window import windowed
from agmr.interp.errors import InputError, PromptTooLongError
from agmr.interp.protocols import Tokenizer
from agmr.interp.records import Episode

PRACTICAL = 8192  # tokens: a log up to this long is read whole
BUDGET = 4096  # tokens of turns that a shortened log keeps
_SURELY_LONGER = 4  # a rough count that is this many times the limit needs no exact one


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
        return None if self.steps is None else sorted({*also, *named_steps(episode, self.steps)})

    def fitted(self, tokenizer: Tokenizer, episode: Episode, context: int, telling: int | None = None) -> Episode:
        """The episode to measure. Its prompts follow from it alone, and its notes say what was left out.

        Where the choice of steps is ours, and the user named no `step`, the `telling` one is among them.
        """
        steps = self.chosen(episode)
        named = episode if steps is None else with_steps(episode, steps)
        if self.window:
            named = windowed(tokenizer, named, context if self.window is True else min(self.window, context))
        elif not self.whole and not self._is_short(tokenizer, named, context):
            also = [t for t in (self.step, telling) if t is not None][:1]
            named = shortened(episode, self.budget, steps, also)
            if (longest := max(len(prompt.ids) for prompt in prompts_of(tokenizer, named))) > context:
                try:
                    named = windowed(tokenizer, named, context)
                except PromptTooLongError as error:
                    raise PromptTooLongError(
                        f"the prompt has {longest:,} tokens when shortened, and the model reads at most {context:,}. "
                        f"Even --window cannot fit it. {error}"
                    ) from error
        return _with_template_noted(tokenizer, named)

    def _is_short(self, tokenizer: Tokenizer, episode: Episode, context: int) -> bool:
        """A long memory does not make a log long: shortening would keep it all the same."""
        memory = sum(size(episode.messages[p.message].content[p.start : p.tail]) for p in episode.placements)
        limit = min(context, max(PRACTICAL, memory + size(episode.tools) + self.budget))
        if log_size(episode) > _SURELY_LONGER * limit:
            return False
        last = replace(episode, steps=(replace(episode.steps[-1], dropped=()),))
        return len(prompts_of(tokenizer, last)[0].ids) <= limit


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
