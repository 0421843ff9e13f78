"""Actions that the agent might have taken at a step."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from agmr.interp.context.prompt import action_span, action_text
from agmr.interp.context.trajectory import ACTION
from agmr.interp.errors import InputError
from agmr.interp.protocols import Tokenizer
from agmr.interp.records import Case, Episode, Message, ToolCall

_CALL = re.compile(r"([\w.-]+)\((\{.*\}|)\)", re.DOTALL)


def at_step(episode: Episode, step: int, action: str | None = None) -> Episode:
    """One step of the episode, in which the agent takes `action` if given: text, or `tool_name({"argument": 1})`."""
    only, messages = episode.step(step), list(episode.messages)
    if action is not None:
        turn = messages[only.message]
        start, end = action_span(turn.content)
        if (call := _CALL.fullmatch(action.strip())) and any(message.tool_calls for message in messages):
            try:
                json.loads(call[2] or "{}")
            except ValueError as error:
                raise InputError(f"the wanted call's arguments are not JSON: {error}") from error
            id_ = turn.tool_calls[0].id if turn.tool_calls else "wanted001"
            turn = replace(
                turn,
                content=turn.content if turn.tool_calls else "",
                tool_calls=(ToolCall(call[1], call[2] or "{}", id_),),
            )
        else:
            turn = replace(
                turn,
                content=action if turn.tool_calls else turn.content[:start] + action + turn.content[end:],
                tool_calls=(),
            )
        messages[only.message] = turn
    return replace(episode, messages=tuple(messages), steps=(only,))


def option_ids(tokenizer: Tokenizer, options: Sequence[str]) -> list[list[int]]:
    """Each option's tokens behind `Action:`, as the template will encode them, and then the end of the turn."""
    lead, *encoded = tokenizer.encode([ACTION, *(f"{ACTION} {option}" for option in options)])
    return [[*ids[len(lead) :], tokenizer.end_of_turn] for ids in encoded]


def wanted_case(episode: Episode, step: int, wanted: str) -> Case:
    """A step with the action that the user wanted there, which must differ from the one taken."""

    def act(turn: Message) -> object:
        calls = [(call.name, _parsed(call.arguments)) for call in turn.tool_calls]
        return calls or action_text(turn).split()

    if not wanted.strip():
        raise InputError("the wanted action is empty")
    index = episode.step(step).message
    if act(at_step(episode, step, wanted).messages[index]) == act(episode.messages[index]):
        raise InputError(f"the wanted action is the one that was taken at step {step}; name what should have been done")
    return Case(episode, step, wanted)


def _parsed(arguments: str) -> object:
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments
