"""ReAct text, in both of its styles: `Thought:`/`Action:`/`Observation:` lines, and `> action` prompts."""

import re
from itertools import groupby
from operator import itemgetter

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.registry import log_format
from agmr.interp.records import Message, Role

_ACTION = re.compile(r"^[ \t]*Action(?: \d+)?:", re.MULTILINE)
_LABEL = re.compile(r"[ \t]*(Thought|Action|Action Input|Final Answer|Observation|Question)(?: \d+)?:")
_PROMPT = re.compile(r"^> ?\S.*\n(?!>)\s*\S", re.MULTILINE)
_Line = tuple[Role, str]


@log_format(lambda v: isinstance(v, str) and bool(_ACTION.search(v) or _PROMPT.search(v)), suffixes=[".txt", ".log"])
def read_react(text: str, name: str, where: str) -> list[Log]:
    """Text before the first step is the user's turn. Each further `Question:` starts another episode."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    episodes = _labelled(lines) if _ACTION.search(text) else [_prompted(lines)]
    return [Log(name, _turns(episode)) for episode in episodes]


def _turns(lines: list[_Line]) -> tuple[Message, ...]:
    return tuple(Message(role, "\n".join(line for _, line in turn)) for role, turn in groupby(lines, itemgetter(0)))


def _labelled(lines: list[str]) -> list[list[_Line]]:
    episodes: list[list[_Line]] = [[]]
    role: Role = "user"
    for line in lines:
        if match := _LABEL.match(line):
            role = "user" if match[1] in ("Observation", "Question") else "assistant"
            if match[1] == "Question" and any(who == "assistant" for who, _ in reversed(episodes[-1])):
                episodes.append([])
        episodes[-1].append((role, line))
    return episodes


def _prompted(lines: list[str]) -> list[_Line]:
    """A `think:` joins the next action's turn as its thought, and the `OK.` that answers it goes."""
    spoken: list[_Line] = []
    thinking = False
    for line in lines:
        said = line.removeprefix(">").strip()
        if line.startswith(">"):
            thinking = said.startswith("think:")
            spoken.append(("assistant", f"Thought:{said.removeprefix('think:')}" if thinking else f"Action: {said}"))
        elif not (thinking and said == "OK."):
            spoken.append(("user", line))
    return spoken
