"""Actions that the agent might have taken at a step."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher

from agmr.interp.context.prompt import action_span, action_text, is_measured, shared_prefix
from agmr.interp.context.trajectory import ACTION
from agmr.interp.errors import InputError
from agmr.interp.protocols import Tokenizer
from agmr.interp.records import Case, Episode, ToolCall

_MOST_FORKS = 8  # each can cost the model a call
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
    if not wanted.strip():
        raise InputError("the wanted action is empty")
    if is_taken(episode, step, wanted):
        raise InputError(f"the wanted action is the one that the agent took at step {step}, so there is nothing to fix")
    return Case(episode, step, wanted)


def is_taken(episode: Episode, step: int, action: str) -> bool:
    """Whether the agent took `action` at the step, however it is spaced and a call's arguments are ordered."""
    wanted, taken = sides_of(episode, step, action[slice(*action_span(action))])
    texts = (action_text(side.messages[side.steps[0].message]) for side in (wanted, taken))
    return next(texts).split() == next(texts).split()


def sides_of(episode: Episode, step: int, wanted: str) -> tuple[Episode, Episode]:
    """The step with the wanted action, and with the one taken. A call's spacing and order of arguments make no fork."""
    sides, order, at = [], dict[str, None](), episode.step(step).message
    for side in (at_step(episode, step), at_step(episode, step, wanted)):
        messages, calls = list(side.messages), list(side.messages[at].tool_calls)
        for n, call in enumerate(calls):
            with suppress(ValueError, TypeError):  # a logged call's arguments need not be a JSON object
                arguments = {**json.loads(call.arguments)}
                order |= dict.fromkeys(arguments)
                ordered = {name: arguments[name] for name in order if name in arguments}
                calls[n] = replace(call, arguments=json.dumps(ordered, ensure_ascii=False))
        messages[at] = replace(messages[at], tool_calls=tuple(calls))
        sides.append(replace(side, messages=tuple(messages)))
    return sides[1], sides[0]


def forks_between(wanted: Sequence[int], taken: Sequence[int]) -> list[tuple[int, int]]:
    """Each position of `wanted` at which a difference begins, with the token that `taken` has instead."""
    shared = shared_prefix(wanted, taken)
    wanted, taken = wanted[shared:], taken[shared:]
    starts = [(i, k) for _, i, _, k, _ in SequenceMatcher(None, wanted, taken, autojunk=False).get_opcodes()]
    forks = [(shared + i, taken[k]) for i, k in starts if i < len(wanted) and k < len(taken) and wanted[i] != taken[k]]
    return forks[:_MOST_FORKS]


def measured_cases(episode: Episode) -> list[Case]:
    """Every step that has a prompt: a long log's others were left out."""
    return [Case(episode, t) for t, step in enumerate(episode.steps) if is_measured(step)]
