"""ReAct text, in both of its styles: `Thought:`/`Action:`/`Observation:` lines, and `> action` prompts."""

from __future__ import annotations

import re
from dataclasses import replace

from agmr.interp.importers.messages import Log
from agmr.interp.importers.registry import log_format
from agmr.interp.records import Message, Role

_ACTION = re.compile(r"^[ \t]*Action(?: \d+)?:", re.MULTILINE)
_LABEL = re.compile(r"[ \t]*(Thought|Action|Action Input|Final Answer|Observation|Question)(?: \d+)?:")
_PROMPT = re.compile(r"^> ?\S.*\n(?!>)\s*\S", re.MULTILINE)


@log_format(lambda value: isinstance(value, str) and bool(_ACTION.search(value) or _PROMPT.search(value)))
def read_react(text: str, name: str, where: str) -> list[Log]:
    """Text before the first step is the user's turn. Each further `Question:` starts another episode."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    episodes = _labelled(lines) if _ACTION.search(text) else [_prompted(lines)]
    return [Log(name, tuple(messages)) for messages in episodes]


def _say(messages: list[Message], role: Role, line: str) -> None:
    if messages and messages[-1].role == role:
        messages[-1] = replace(messages[-1], content=f"{messages[-1].content}\n{line}")
    else:
        messages.append(Message(role, line))


def _labelled(lines: list[str]) -> list[list[Message]]:
    episodes: list[list[Message]] = [[]]
    role: Role = "user"
    for line in lines:
        if match := _LABEL.match(line):
            role = "user" if match[1] in ("Observation", "Question") else "assistant"
            if match[1] == "Question" and any(message.role == "assistant" for message in episodes[-1]):
                episodes.append([])
        _say(episodes[-1], role, line)
    return episodes


def _prompted(lines: list[str]) -> list[Message]:
    """A `think:` joins the next action's turn as its thought, and the `OK.` that answers it goes."""
    messages: list[Message] = []
    thinking = False
    for line in lines:
        said = line.removeprefix(">").strip()
        if line.startswith(">"):
            thinking = said.startswith("think:")
            _say(messages, "assistant", f"Thought:{said.removeprefix('think:')}" if thinking else f"Action: {said}")
        elif not (thinking and said == "OK."):
            _say(messages, "user", line)
    return messages
