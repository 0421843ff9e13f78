"""Messages to token ids, with the span of every segment and action."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from agmr.interp.context.clip import clip_around, clip_message
from agmr.interp.context.external import marked
from agmr.interp.context.marks import ESCAPE, TASK_END, Point, Tokens, call_span, carried, render_marked, thought_closed
from agmr.interp.context.turns import action_span as action_span
from agmr.interp.context.turns import action_text as action_text
from agmr.interp.context.turns import tool_call_text as tool_call_text
from agmr.interp.errors import InputError, PromptTooLongError
from agmr.interp.protocols import Model, Tokenizer
from agmr.interp.records import Episode, Message, ModelInfo, Placement, Query, Step

_ANY_TASK = Message("user", "Go on.")


@dataclass(frozen=True)
class Prompt:
    """One step as the model sees it: the prompt, then the action."""

    ids: tuple[int, ...]  # those of an external entry are marked
    length: int  # n_t: the tokens before the action
    segments: Mapping[str, range]  # each segment's scored tokens
    memory: tuple[range, ...]  # each segment with its observation
    history: int  # where the instructions and the task end

    @property
    def action(self) -> range:
        return range(self.length, len(self.ids))

    def queries(self, query: Query) -> range:
        """q_t: the last prompt token, or the positions that predict the action's tokens."""
        return range(max(self.length - 1, 0), self.length if query == "last" else len(self.ids) - 1)

    def followed_by(self, lead: Sequence[int], action: Sequence[int]) -> Prompt:
        """This prompt, going on with `lead` and then the action."""
        ids = (*self.ids[: self.length], *lead)
        return replace(self, ids=(*ids, *action), length=len(ids))


UNMEASURED = Prompt((), 0, {}, (), 0)


def is_measured(step: Step) -> bool:
    """A step that is not measured keeps its place and its number, and has its own turn among the dropped messages."""
    return step.message not in step.dropped


def require_fit(tokens: int, model: ModelInfo, advice: str = "") -> None:
    if tokens > model.context:
        raise PromptTooLongError(
            f"the prompt has {tokens:,} tokens, but {model.name} reads at most {model.context:,}. "
            f"Use a model with a longer context (--model). {advice}".strip()
        )


def open_prompt(
    tokenizer: Tokenizer, messages: Sequence[Message], placements: Sequence[Placement] = (), lead: str = ""
) -> Prompt:
    """The prompt from which the assistant writes its next turn, which is made to begin with `lead`."""
    text, marks = render_marked(tokenizer, messages, _points(messages, placements), "", open_turn=True)
    return _prompt(Tokens(tokenizer, thought_closed(text) + lead if lead else text), marks, placements, None)


def turn_prompt(
    tokenizer: Tokenizer, messages: Sequence[Message], placements: Sequence[Placement] = (), tools: str = ""
) -> Prompt:
    """The prompt and the action of the last message, which is the assistant's."""
    return _turn(tokenizer, messages, placements, tools)[0]


def prompt_as_read(tokenizer: Tokenizer, episode: Episode, step: Step, read: Tokens) -> Prompt:
    """A step's prompt on the very tokens that a model `read`, however the user's own code had rendered them."""
    messages, placements = visible(episode.messages[: step.message], episode.placements, step.dropped)
    text, marks = render_marked(tokenizer, messages, _points(messages, placements), episode.tools, open_turn=True)
    return _prompt(read, carried(marks, text, read.text), placements, None)


def step_prompt(tokenizer: Tokenizer, episode: Episode, step: Step) -> Prompt:
    """A recorded step, as this tokenizer's template would have shown it."""
    return _step(tokenizer, episode, step)[0]


def visible(
    messages: Sequence[Message], placements: Sequence[Placement], dropped: Collection[int]
) -> tuple[list[Message], list[Placement]]:
    """The messages that were not dropped, and the places in them."""
    shown = {old: new for new, old in enumerate(sorted(set(range(len(messages))).difference(dropped)))}
    moved = [replace(p, message=shown[p.message]) for p in placements if p.message in shown]
    return [messages[n] for n in shown], moved


def shown_at(episode: Episode, step: Step) -> tuple[list[Message], list[Placement]]:
    """The messages of a step's prompt and then its own turn, and the places in them."""
    if not step.excerpt:
        return visible(episode.messages[: step.message + 1], episode.placements, step.dropped)
    messages, placements = list[Message](), list[Placement]()
    for n, tokens in step.excerpt:
        message, held = episode.messages[n], [p for p in episode.placements if p.message == n]
        if tokens:
            message, held = clip_around(message, held, tokens) if held else (clip_message(message, tokens), [])
        placements += (replace(p, message=len(messages)) for p in held)
        messages.append(message)
    return messages, placements


def episode_prompts(model: Model, episode: Episode) -> list[Prompt]:
    """One for each step. A step that is not measured gets `UNMEASURED`, which has no tokens."""
    advice = f"--window cuts old turns of {episode.task.id} and keeps its memory."
    return prompts_of(model.tokenizer, episode, lambda tokens: require_fit(tokens, model.info, advice))


def prompts_of(tokenizer: Tokenizer, episode: Episode, check: Callable[[int], object] = int) -> list[Prompt]:
    """`check` gets each prompt's length, the latest first, so that a refusal is quick."""
    if not episode.steps:
        return []
    steps, prompts = [step for step in episode.steps if is_measured(step)], list[Prompt]()
    for prompt in _latest_first(tokenizer, episode, steps or episode.steps):
        check(len(prompt.ids))
        prompts.append(prompt)
    if steps[1:] and prompts[-1] != step_prompt(tokenizer, episode, steps[0]):  # later turns change the opening
        prompts = [step_prompt(tokenizer, episode, step) for step in reversed(steps)]
    return [prompts.pop() if is_measured(step) else UNMEASURED for step in episode.steps]


def last_prompt(model: Model, episode: Episode) -> Prompt:
    """That of the last step that is measured."""
    steps = tuple(filter(is_measured, episode.steps)) or episode.steps
    return episode_prompts(model, replace(episode, steps=steps[-1:]))[0]


def passes(prompts: Sequence[Prompt]) -> Iterator[range]:
    """Runs of steps that one forward pass covers, since each is a prefix of the next. The latest run comes first.

    Unmeasured steps are in no run. The parts of a run that they interrupt come in order, so each extends the KV cache.
    """
    measured = [t for t, prompt in enumerate(prompts) if prompt.ids]
    breaks = [
        n for n, (s, t) in enumerate(pairwise(measured), 1) if prompts[t].ids[: len(prompts[s].ids)] != prompts[s].ids
    ]
    for start, stop in reversed(list(pairwise([0, *breaks, len(measured)]))):
        for _, neighbours in groupby(range(start, stop), key=lambda n: measured[n] - n):
            part = [measured[n] for n in neighbours]
            yield range(part[0], part[-1] + 1)


def shared_prefix(a: Sequence[object], b: Sequence[object]) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def rewritten_segments(tokenizer: Tokenizer, episode: Episode) -> list[str]:
    """The segments that the template shows in other words, as SmolLM3's does by deleting `/think` from them."""
    last = episode.steps[-1]
    messages, placements = visible(episode.messages[: last.message], episode.placements, last.dropped)
    if not placements:
        return []
    text, marks = render_marked(tokenizer, messages, _points(messages, placements), episode.tools)

    def is_intact(p: Placement) -> bool:
        shown = text[marks[p.message, p.start] : marks[p.message, p.end]].replace(ESCAPE, "")
        return shown.strip() == messages[p.message].content[p.start : p.end].replace(ESCAPE, "").strip()

    return [p.segment for p in placements if not is_intact(p)]


def _latest_first(tokenizer: Tokenizer, episode: Episode, steps: Sequence[Step]) -> Iterator[Prompt]:
    """The steps' prompts. One that is the start of the next is cut from it, so most logs are rendered once."""
    prompt, tokens = _step(tokenizer, episode, steps[-1])
    end = len(tokens.text)
    yield prompt
    for later, step in pairwise(reversed(steps)):
        if found := _earlier_turn(tokenizer, episode, step, later, tokens.text, end):
            action, end = tokens.covering(*found[0]), found[1]
            prompt = replace(prompt, ids=prompt.ids[: action.stop], length=action.start)
            if prompt.memory and prompt.memory[-1].start >= action.start:  # some of the memory came later
                segments = {id_: span for id_, span in prompt.segments.items() if span.start < action.start}
                prompt = replace(prompt, segments=segments, memory=prompt.memory[: len(segments)])
        else:
            prompt, tokens = _step(tokenizer, episode, step)
            end = len(tokens.text)
        yield prompt


def _earlier_turn(
    tokenizer: Tokenizer, episode: Episode, step: Step, later: Step, text: str, end: int
) -> tuple[tuple[int, int], int] | None:
    """The characters of a step's action and the end of its turn in `text[:end]`, which is a later step's text.

    The turn is rendered alone, and then with what follows it. If what follows changes the turn, there is no answer.
    """
    turn, hidden = episode.messages[step.message], set(later.dropped)
    if step.excerpt or later.excerpt or _is_empty(turn) or _is_empty(episode.messages[later.message]):
        return None
    if {n for n in hidden if n <= step.message} != set(step.dropped):
        return None
    following = [episode.messages[n] for n in range(step.message + 1, later.message + 1) if n not in hidden]
    alone, _, (start, stop) = _with_action(tokenizer, [_ANY_TASK, turn], set(), "")
    joined = tokenizer.render([_ANY_TASK, turn, *following])
    if not joined.startswith(alone) or not text.endswith(joined[start:], 0, end):
        return None
    shift = end - len(joined)
    return (shift + start, shift + stop), shift + len(alone)


def _step(tokenizer: Tokenizer, episode: Episode, step: Step) -> tuple[Prompt, Tokens]:
    if not is_measured(step):
        number = sum(message.role == "assistant" for message in episode.messages[: step.message])
        raise InputError(f"step {number} of {episode.task.id} was not measured: analyze the log with --steps {number}")
    return _turn(tokenizer, *shown_at(episode, step), episode.tools)


def _turn(
    tokenizer: Tokenizer, messages: Sequence[Message], placements: Sequence[Placement], tools: str
) -> tuple[Prompt, Tokens]:
    before = [p for p in placements if p.message < len(messages) - 1]
    if _is_empty(messages[-1]):  # its only act is to end
        text, marks = render_marked(tokenizer, messages[:-1], _points(messages, before), tools, open_turn=True)
        tokens = Tokens(tokenizer, text)
        return _prompt(tokens, marks, before, None).followed_by((), (tokenizer.end_of_turn,)), tokens
    text, marks, action = _with_action(tokenizer, messages, _points(messages, before), tools)
    tokens = Tokens(tokenizer, text)
    return _prompt(tokens, marks, before, action), tokens


def _with_action(
    tokenizer: Tokenizer, messages: Sequence[Message], points: set[Point], tools: str
) -> tuple[str, dict[Point, int], tuple[int, int]]:
    """The template's text, where the points land in it, and the characters of the last turn's action."""
    if messages[-1].tool_calls:
        text, marks = render_marked(tokenizer, messages, points, tools)
        return text, marks, call_span(tokenizer, messages, tools, text)
    start, end = ((len(messages) - 1, at) for at in action_span(messages[-1].content))
    text, marks = render_marked(tokenizer, messages, points | {start, end}, tools)
    return text, marks, (marks[start], marks[end])


def _is_empty(turn: Message) -> bool:
    return not action_text(turn)


def _points(messages: Sequence[Message], placements: Sequence[Placement]) -> set[Point]:
    return {(p.message, at) for p in placements if p.message < len(messages) for at in (p.start, p.end, p.tail)}


def _prompt(
    tokens: Tokens, marks: Mapping[Point, int], placements: Sequence[Placement], action: tuple[int, int] | None
) -> Prompt:
    segments, memory, external, floor = {}, [], [], 0
    for p in sorted((p for p in placements if (p.message, p.start) in marks), key=lambda p: marks[p.message, p.start]):
        start = marks[p.message, p.start]
        segments[p.segment] = tokens.covering(start, marks[p.message, p.end], floor)
        memory.append(tokens.covering(start, marks[p.message, p.tail], floor))
        if p.external:  # with its line end, or that one token between two entries would need a forward pass
            tail = marks[p.message, p.tail]
            external.append(tokens.covering(start, tail + tokens.text.startswith("\n", tail), floor))
        floor = segments[p.segment].stop  # a token that straddles two segments counts once
    span = tokens.covering(*action) if action else range(len(tokens.ids), len(tokens.ids))
    history = tokens.covering(0, marks[TASK_END]).stop
    ids = marked(tokens.ids, external) if external else tokens.ids
    return Prompt(ids[: span.stop], span.start, segments, tuple(memory), history)
