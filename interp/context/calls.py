"""The calls that a user's own loop made of a model, as one episode and its exact prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

from agmr.interp.context.marks import Tokens
from agmr.interp.context.prompt import Prompt, action_span, action_text, prompt_as_read
from agmr.interp.protocols import Tokenizer
from agmr.interp.records import Episode, Message, Placement, Segment, Step


@dataclass(frozen=True)
class Call:
    """`rendered` has the messages and tools of each use of a chat template since the call before."""

    prompt: tuple[int, ...]
    written: tuple[int, ...]
    rendered: tuple[tuple[Any, Any], ...] = ()


def joined(parts: Sequence[Episode]) -> Episode:
    """One episode from one for each call, whose last step is that call's own.

    A loop may rewrite or forget messages between calls. Each step therefore drops those that its call did not show.
    """
    messages, steps, segments = list[Message](), list[Step](), dict[tuple[str, str, str], Segment]()
    placements: dict[Placement, None] = {}
    for part in parts:
        places, at = [], 0
        for number, message in enumerate(part.messages):
            later = range(at, len(messages)) if number < len(part.messages) - 1 else ()
            at = next((n for n in later if _is_same(messages[n], message)), len(messages)) + 1
            messages += [message] * (at > len(messages))
            places.append(at - 1)
        ids = {segment.id: _registered(segment, segments).id for segment in part.memory.segments}
        placements |= {replace(p, segment=ids[p.segment], message=places[p.message]): None for p in part.placements}
        if steps and len(part.steps) > 1:  # what came back is known only from the next call
            steps[-1] = replace(steps[-1], observation=part.steps[-2].observation, rejected=part.steps[-2].rejected)
        dropped = tuple(sorted(set(range(places[-1])).difference(places)))
        steps.append(Step(places[-1], part.steps[-1].action, dropped=dropped))
    return replace(
        parts[0],
        memory=replace(parts[0].memory, segments=tuple(segments.values())),
        messages=tuple(messages),
        placements=tuple(placements),
        steps=tuple(steps),
        tools=parts[-1].tools,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def with_reply(episode: Episode, text: str) -> Episode:
    """The episode with this as its last turn, word for word: a reader of logs might find structure in it."""
    turn = Message("assistant", text)
    last = replace(episode.steps[-1], action=action_text(turn))
    return replace(episode, messages=(*episode.messages[:-1], turn), steps=(*episode.steps[:-1], last))


def exact_prompt(tokenizer: Tokenizer, episode: Episode, step: Step, read: Tokens, written: Tokens) -> Prompt:
    """The ids that the model read, then those that it wrote up to the end of its action."""
    action = written.covering(*action_span(written.text))
    ids = written.ids[action.start : action.stop] or (tokenizer.end_of_turn,)
    prompt = prompt_as_read(tokenizer, episode, step, read)
    return prompt.followed_by(written.ids[: action.start] if action else (), ids)


def spelled(tokenizer: Tokenizer, ids: Sequence[int], texts: Sequence[str]) -> Tokens:
    """Ids with each one's text. Encoding that text again might give other ids."""
    return Tokens(tokenizer, "".join(texts), (ids, list(pairwise([0, *accumulate(map(len, texts))]))))


def _is_same(earlier: Message, shown: Message) -> bool:
    """Loops often strip a reply before they append it."""
    if earlier.role == shown.role == "assistant":
        return (earlier.content.strip(), earlier.tool_calls) == (shown.content.strip(), shown.tool_calls)
    return earlier == shown


def _registered(segment: Segment, segments: dict[tuple[str, str, str], Segment]) -> Segment:
    """The episode's segment with this text. A system prompt may change between calls, and its ids with it."""
    key = (segment.id, segment.text, segment.observation)
    if key not in segments:
        taken = sum(id_ == segment.id for id_, *_ in segments)
        segments[key] = replace(segment, id=f"{segment.id}-{taken + 1}") if taken else segment
    return segments[key]
