"""Messages to token ids, with the span of every segment and action.

Spans are found by construction: numbered marks go through the chat template with the text, and are then taken out.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agmr.interp.errors import InputError, PromptTooLongError
from agmr.interp.protocols import Model, Tokenizer
from agmr.interp.records import Episode, Message, ModelInfo, Placement, Query, Step

_ACTION = re.compile(r"^[ \t]*Action(?: \d+)?:\s*(\S.*?)\s*\Z", re.MULTILINE | re.DOTALL)
_PRIVATE_USE = range(0xF0000, 0xFFFFE)


@dataclass(frozen=True)
class Prompt:
    """One step as the model sees it: the prompt, then the action."""

    ids: tuple[int, ...]
    length: int  # n_t: the tokens before the action
    segments: Mapping[str, range]  # each segment's scored tokens
    memory: tuple[range, ...]  # each segment with its observation
    history: int  # where the instructions and the task end

    @property
    def action(self) -> range:
        return range(self.length, len(self.ids))

    def queries(self, query: Query) -> range:
        """q_t: the last prompt token, or the positions that predict the action's tokens."""
        return range(self.length - 1, self.length if query == "last" else len(self.ids) - 1)

    def followed_by(self, lead: Sequence[int], action: Sequence[int]) -> Prompt:
        """This prompt, going on with `lead` and then the action."""
        ids = (*self.ids[: self.length], *lead)
        return replace(self, ids=(*ids, *action), length=len(ids))


def action_span(content: str) -> tuple[int, int]:
    """The characters of a turn's `Action:` part, and otherwise of the whole turn."""
    if match := _ACTION.search(content):
        return match.span(1)
    end = len(content.rstrip())
    return min(end, len(content) - len(content.lstrip())), end


def action_text(turn: Message) -> str:
    if turn.tool_calls:
        return "\n".join(f"{call.name}({call.arguments})" for call in turn.tool_calls)
    return turn.content[slice(*action_span(turn.content))]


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
    text, marks = _render(tokenizer, messages, _points(messages, placements), "", open_turn=True)
    return _tokenize(tokenizer, text + lead, marks, placements, None)


def turn_prompt(
    tokenizer: Tokenizer, messages: Sequence[Message], placements: Sequence[Placement] = (), tools: str = ""
) -> Prompt:
    """The prompt and the action of the last message, which is the assistant's."""
    last, turn = len(messages) - 1, messages[-1]
    points = _points(messages[:-1], placements)
    if turn.tool_calls:
        text, marks = _render(tokenizer, messages, points, tools)
        return _tokenize(tokenizer, text, marks, placements, _call_span(tokenizer, messages, tools, text))
    start, end = action_span(turn.content)
    if start == end:
        # An empty turn's only act is to end.
        prompt = _tokenize(tokenizer, *_render(tokenizer, messages[:-1], points, tools, True), placements, None)
        return prompt.followed_by((), (tokenizer.end_of_turn,))
    text, marks = _render(tokenizer, messages, points | {(last, start), (last, end)}, tools)
    return _tokenize(tokenizer, text, marks, placements, (marks[last, start], marks[last, end]))


def step_prompt(tokenizer: Tokenizer, episode: Episode, step: Step) -> Prompt:
    """A recorded step, as this tokenizer's template would have shown it."""
    shown = visible(episode.messages[: step.message + 1], episode.placements, step.dropped)
    return turn_prompt(tokenizer, *shown, episode.tools)


def visible(
    messages: Sequence[Message], placements: Sequence[Placement], dropped: Collection[int]
) -> tuple[list[Message], list[Placement]]:
    """The messages that were not dropped, and the places in them."""
    kept = {old: new for new, old in enumerate(n for n in range(len(messages)) if n not in dropped)}
    return [messages[n] for n in kept], [replace(p, message=kept[p.message]) for p in placements if p.message in kept]


def episode_prompts(model: Model, episode: Episode) -> list[Prompt]:
    prompts = []
    for step in reversed(episode.steps):  # the longest first, so that a refusal is quick
        prompts.append(step_prompt(model.tokenizer, episode, step))
        require_fit(
            len(prompts[-1].ids), model.info, f"--window cuts old turns of {episode.task.id} and keeps its memory."
        )
    return prompts[::-1]


def last_prompt(model: Model, episode: Episode) -> Prompt:
    return episode_prompts(model, replace(episode, steps=episode.steps[-1:]))[0]


def passes(prompts: Sequence[Prompt]) -> Iterator[range]:
    """Runs of steps that one forward pass covers, since each is a prefix of the next. The latest run comes first."""
    stop = len(prompts)
    for t in reversed(range(len(prompts))):
        if t == 0 or prompts[t].ids[: len(prompts[t - 1].ids)] != prompts[t - 1].ids:
            yield range(t, stop)
            stop = t


def shared_prefix(a: Sequence[object], b: Sequence[object]) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def tool_call_text(name: str, arguments: str) -> str:
    """A tool call for a template that knows none."""
    return f'<tool_call>\n{{"name": {json.dumps(name, ensure_ascii=False)}, "arguments": {arguments}}}\n</tool_call>'


_Point = tuple[int, int]  # a message, and a character in it
_TASK_END = (-1, -1)


def _points(messages: Sequence[Message], placements: Sequence[Placement]) -> set[_Point]:
    return {(p.message, at) for p in placements if p.message < len(messages) for at in (p.start, p.end, p.tail)}


def _unused_character(text: str) -> str:
    return next(chr(code) for code in _PRIVATE_USE if chr(code) not in text)


def _render(
    tokenizer: Tokenizer, messages: Sequence[Message], points: set[_Point], tools: str, open_turn: bool = False
) -> tuple[str, dict[_Point, int]]:
    """The template's text, and where in it each point of a message lands."""
    text = tokenizer.render(messages, tools=tools, open_turn=open_turn)
    task = next((i for i, m in enumerate(messages) if m.role == "assistant"), len(messages)) - 1
    task_end = (task, len(messages[task].content.rstrip())) if task >= 0 and messages[task].content.strip() else None
    ordered = sorted(points | ({task_end} if task_end else set()))
    mark, marked = _unused_character(text), list(messages)
    for number, (index, at) in reversed(list(enumerate(ordered))):
        content = marked[index].content
        marked[index] = replace(marked[index], content=f"{content[:at]}{mark}{number}{mark}{content[at:]}")
    pieces = tokenizer.render(marked, tools=tools, open_turn=open_turn).split(mark)
    offsets = np.cumsum([len(piece) for piece in pieces[::2]])
    marks = {ordered[int(number)]: int(offset) for number, offset in zip(pieces[1::2], offsets, strict=False)}
    if "".join(pieces[::2]) != text or not points <= marks.keys():
        raise InputError("this model's chat template rewrites or drops the memory or an action, so it cannot be traced")
    marks[_TASK_END] = marks.get(task_end, 0) if task_end else 0
    return text, marks


def _call_span(tokenizer: Tokenizer, messages: Sequence[Message], tools: str, text: str) -> tuple[int, int]:
    """Templates write tool calls in their own ways, so the span is what differs from the turn without them."""
    turn = messages[-1]
    bare = replace(turn, content=turn.content + _unused_character(text), tool_calls=())
    without = tokenizer.render([*messages[:-1], bare], tools=tools)
    start = shared_prefix(text, without)
    end = len(text) - shared_prefix(text[start:][::-1], without[::-1])
    return end - len(text[start:end].lstrip()), end


def _tokenize(
    tokenizer: Tokenizer,
    text: str,
    marks: Mapping[_Point, int],
    placements: Sequence[Placement],
    action: tuple[int, int] | None,
) -> Prompt:
    ids, offsets = tokenizer.encode_with_offsets(text)
    starts = np.maximum.accumulate([start for start, _ in offsets])
    # Some tokenizers give whitespace a zero-width offset; it then counts with the character after it.
    ends = np.maximum.accumulate([max(end, start + 1) for start, end in offsets])

    def tokens(start: int, end: int, floor: int = 0) -> range:
        first = max(floor, int(np.searchsorted(ends, start, side="right")))
        return range(first, max(first, int(np.searchsorted(starts, end))))

    segments, memory, floor = {}, [], 0
    for p in sorted((p for p in placements if (p.message, p.start) in marks), key=lambda p: marks[p.message, p.start]):
        start = marks[p.message, p.start]
        segments[p.segment] = tokens(start, marks[p.message, p.end], floor)
        memory.append(tokens(start, marks[p.message, p.tail], floor))
        floor = segments[p.segment].stop  # a token that straddles two segments counts once
    span = tokens(*action) if action else range(len(ids), len(ids))
    return Prompt(tuple(ids[: span.stop]), span.start, segments, tuple(memory), tokens(0, marks[_TASK_END]).stop)
