"""Count tokens roughly, with no model: to plan a shortening, and to say what a run will cost before one loads."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agmr.interp.context.turns import tool_call_text
from agmr.interp.records import Message

# About one token of a modern vocabulary: a short word, a few digits or signs, some whitespace, or any other character.
TOKEN = re.compile(r"[ _./-]?(?:[A-Z]{2,4}|[A-Za-z][a-z]{0,9})|\d{1,3}| ?[!-/:-@\[-`{-~]{1,3}\n{0,2}|\s{1,16}|.")


def size(text: str) -> int:
    return TOKEN.subn("", text)[1]


def message_size(message: Message) -> int:
    return size(_turn(message))


class RoughTokenizer:
    """A tokenizer with a plain chat template, and a model's tokenizer.json or else a vocabulary of what it reads."""

    end_of_turn = 0

    def __init__(self, file: Path | None = None) -> None:
        from tokenizers import Tokenizer

        self._ids, self._exact = {"\n": self.end_of_turn}, None
        with suppress(Exception):  # it raises nothing narrower
            self._exact = Tokenizer.from_file(str(file))
            self._exact.no_truncation()

    def render(self, messages: Sequence[Message], *, tools: str = "", open_turn: bool = False) -> str:
        return "".join([tools, *map(_turn, messages), "<assistant>\n" if open_turn else ""])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.encode_with_offsets(text)[0] for text in texts]

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        exact = self._exact.encode(text, add_special_tokens=False).offsets if self._exact else None
        offsets = exact or [found.span() for found in TOKEN.finditer(text)]
        return [self._ids.setdefault(text[start:end], len(self._ids)) for start, end in offsets], offsets

    def decode(self, ids: Sequence[int]) -> str:
        words = list(self._ids)
        return "".join(words[id_] for id_ in ids)


def _turn(message: Message) -> str:
    calls = "".join(tool_call_text(call.name, call.arguments) for call in message.tool_calls)
    return f"<{message.role}>\n{message.content}{calls}\n"
