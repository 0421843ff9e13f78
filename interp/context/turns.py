"""The action in an assistant's turn, as text."""

import json
import re

from agmr.interp.records import Message

_ACTION = re.compile(r"^[ \t]*Action(?: \d+)?:\s*(\S.*?)\s*\Z", re.MULTILINE | re.DOTALL)
# A log lacks the opening tag where the template wrote it.
_THOUGHT = re.compile(r"\s*<think>(.*)</think>|(.*)</think>(?=\n)", re.DOTALL)


def action_span(content: str) -> tuple[int, int]:
    """The characters of a turn's `Action:` part, and otherwise of the whole turn. Thinking counts only if it is all."""
    start, stop = 0, len(content)
    if "</think>" in content and (thought := _THOUGHT.match(content)):
        start, stop = (
            (thought.end(), stop) if content[thought.end() :].strip() else thought.span(thought.lastindex or 0)
        )
    said = content[start:stop]
    if match := _ACTION.search(said):
        return start + match.start(1), start + match.end(1)
    end = len(said.rstrip())
    return start + min(end, len(said) - len(said.lstrip())), start + end


def action_text(turn: Message) -> str:
    if turn.tool_calls:
        return "\n".join(f"{call.name}({call.arguments})" for call in turn.tool_calls)
    return turn.content[slice(*action_span(turn.content))]


def tool_call_text(name: str, arguments: str) -> str:
    """A tool call for a template that knows none."""
    return f'<tool_call>\n{{"name": {json.dumps(name, ensure_ascii=False)}, "arguments": {arguments}}}\n</tool_call>'
