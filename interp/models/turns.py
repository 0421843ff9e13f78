"""The messages of a prompt that a chat template has already rendered."""

import re
from itertools import chain, cycle

from agmr.interp.models.chat import ChatTokenizer
from agmr.interp.records import Message, Role

_MARK = "probe_content"
_TURNS: tuple[Role, ...] = ("user", "assistant")
_OPENINGS: tuple[tuple[Role, ...], ...] = ((), ("system",))  # a template's own default is not the user's system prompt


def messages_in(tokenizer: ChatTokenizer, prompt: str) -> list[Message]:
    """The text is cut at what the template writes between messages. None count unless they render as it again."""

    def without_bos(text: str) -> str:  # a rendered prompt often gets a second one when it is encoded
        return re.sub(f"^(?:{re.escape(tokenizer.hf.bos_token or '')})+", "", text)

    for opening in _OPENINGS:
        probe = tokenizer.render([Message(role, _MARK) for role in (*opening, *_TURNS, "user")])
        start, *between, _ = probe.split(_MARK)
        if not start.strip() or len(between) != len(opening) + 2 or not all(between):
            continue
        rest, messages = without_bos(prompt).removeprefix(without_bos(start)), list[Message]()
        for role, end in zip(chain(opening, cycle(_TURNS)), chain(between[:-2], cycle(between[-2:])), strict=True):
            content, found, rest = rest.partition(end)
            if not found:
                break
            messages.append(Message(role, content))
        asks = messages and messages[-1].role == "user"
        if asks and without_bos(prompt).startswith(without_bos(tokenizer.render(messages))):
            return messages
    return []
