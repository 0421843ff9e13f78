"""A Hugging Face tokenizer with its chat template, made to carry any conversation."""

import json
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import Any

from jinja2 import TemplateError
from rapidfuzz.distance import Prefix
from tokenizers import Tokenizer

from agmr.interp.context.marks import ESCAPE, thought_closed
from agmr.interp.context.prompt import tool_call_text
from agmr.interp.context.roles import one_system, system_as_user
from agmr.interp.errors import InputError
from agmr.interp.models.template import THINKING, dated, template_arguments
from agmr.interp.records import Message, ToolCall

# For base models, which ship no template.
_BASE_TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role | capitalize }}:\n{{ m.content }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:\n{% endif %}"
)
# The plain form has no roles, so an episode reads on from a memory of the same shape, as in ReAct.
_PLAIN_TEMPLATE = "{% for m in messages %}{{ m.content }}{{ '\\n\\n' if m.role == 'system' else '\\n' }}{% endfor %}"
_PROBE_CALL = ToolCall("probe_function", '{"probe_argument": 1}', "probe0001")
_PROBE_TOOLS = json.dumps(
    [{"type": "function", "function": {"name": "probe_tool", "description": "", "parameters": {"properties": {}}}}]
)
_THOUGHT_TAGS = ("<think>", "</think>")
_Turn = dict[str, Any]


class ChatTokenizer:
    """Uses the template's own forms for tools and system prompts where it has them, and plain text where not."""

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any] | None = None) -> None:
        if not tokenizer.is_fast:
            raise InputError("this model's tokenizer gives no character offsets; agmr needs one with a tokenizer.json")
        self.hf = tokenizer
        given = dict(arguments or {})
        if (form := given.pop("form", "chat")) not in ("chat", "plain"):
            raise InputError(f"a prompt's form is chat or plain, and not {form!r}")
        # Granite names a BOS token, but starts no text with it, and follows a memory far worse behind one.
        plain = "{{ bos_token }}" * (tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id) + _PLAIN_TEMPLATE
        self._template = plain if form == "plain" else "" if tokenizer.chat_template else _BASE_TEMPLATE
        source = self._template or tokenizer.chat_template
        source = "".join(source.values()) if isinstance(source, dict) else source
        self.arguments = template_arguments(source, given) | ({"form": form} if form == "plain" else {})
        self._special = {
            id_: token.content
            for id_, token in tokenizer.added_tokens_decoder.items()
            if token.special and not (token.normalized or token.lstrip or token.single_word)
        }
        self._last: tuple[str, list[int], list[tuple[int, int]]] = ("", [], [])

    @cached_property
    def end_of_turn(self) -> int:
        text = self.render([Message("user", "q"), Message("assistant", "probe")])
        (closing,) = self.encode([text.rpartition("probe")[2]])
        special = [token for token in closing if token in self.hf.added_tokens_decoder]
        return int((special or closing or [self.hf.eos_token_id])[0])

    def render(self, messages: Sequence[Message], *, tools: str = "", open_turn: bool = False) -> str:
        """A control token inside a message is escaped, so that `encode_with_offsets` reads it as text."""
        if self._knows_tools:
            turns, declared = [_native(m) for m in messages], tools
        else:
            turns, declared = _as_text(messages, tools), ""
        if not self._knows_system:
            turns = system_as_user(turns)
        elif self.joins(messages):
            turns = one_system(turns)
        if not turns or (turns[0]["role"] == "assistant" and self._alternates):
            turns.insert(0, {"role": "user", "content": ""})
        try:
            text = self._apply(_merged(turns) if self._alternates else turns, declared, open_turn, self._control)
        except (TemplateError, TypeError) as error:
            raise InputError(f"the model's chat template refuses this conversation: {error}") from error
        return thought_closed(text) if open_turn and not any(map(self.arguments.get, THINKING)) else text

    def joins(self, messages: Sequence[Message]) -> bool:
        """Whether these have a later system message, which the template would drop or refuse."""
        later = any(message.role == "system" for message in messages[1:])
        return later and self._knows_system and not self._alternates and not self._knows_later_system

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return list(self.hf(list(texts), add_special_tokens=False, verbose=False)["input_ids"])

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """A step's prompt mostly repeats another's. No token spans a special one, so the work resumes at one."""
        old, ids, offsets = self._last
        shared = bisect_right(offsets, Prefix.similarity(old, text), key=itemgetter(1))

        def is_special(n: int) -> bool:
            return ids[n] in self._special and old.startswith(self._special[ids[n]], offsets[n][0])

        # The last but one: at the last, a longer special token might match in the new text.
        reused = next(islice(filter(is_special, reversed(range(shared))), 1, None), 0)
        start = offsets[reused][0] if reused else 0
        if ESCAPE in text:
            encoded = self._unescaping.encode(text[start:], add_special_tokens=False)
        else:
            (encoded,) = self.hf(text[start:], add_special_tokens=False, verbose=False).encodings
        ids = ids[:reused] + encoded.ids
        offsets = offsets[:reused] + [(start + first, start + last) for first, last in encoded.offsets]
        self._last = (text, ids, offsets)
        return list(ids), list(offsets)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.hf.decode(list(ids), clean_up_tokenization_spaces=False))

    def _apply(
        self, turns: list[_Turn], tools: str = "", open_turn: bool = False, control: re.Pattern[str] | None = None
    ) -> str:
        declared = _escaped(json.loads(tools), control) if tools else None
        template = self._template or self.hf.get_chat_template(tools=declared)
        text = self.hf.apply_chat_template(
            _escaped(turns, control),
            tools=declared,
            chat_template=dated(template, self.arguments.get("date")),
            add_generation_prompt=open_turn,
            tokenize=False,
            **self.arguments,
        )
        return str(text)

    @cached_property
    def _control(self) -> re.Pattern[str] | None:
        """The special tokens, and any other added token with which the template marks plain turns."""
        plain = self._probe([{"role": role, "content": "q"} for role in ("user", "assistant", "user")]) or ""
        for tag in _THOUGHT_TAGS:  # they are the assistant's own words, and templates look for them in its turns
            plain = plain.replace(tag, "")
        added = self.hf.added_tokens_decoder.values()
        words = [
            token.content for token in added if token.special or (token.content.strip() and token.content in plain)
        ]
        return re.compile("|".join(map(re.escape, words))) if words else None

    @cached_property
    def _unescaping(self) -> Tokenizer:
        """A copy that finds added tokens in the raw text, and only then drops the escapes and reads the rest."""
        spec = json.loads(self.hf.backend_tokenizer.to_str())
        drop = {"type": "Replace", "pattern": {"String": ESCAPE}, "content": ""}
        spec["normalizer"] = {"type": "Sequence", "normalizers": [drop, *filter(None, [spec["normalizer"]])]}
        spec["added_tokens"] = [token | {"normalized": False} for token in spec["added_tokens"]]
        return Tokenizer.from_str(json.dumps(spec | {"truncation": None, "padding": None}))

    def _probe(self, turns: list[_Turn], tools: str = "") -> str | None:
        """The template's text, or None if it refuses these turns."""
        try:
            return self._apply(turns, tools)
        except (TemplateError, TypeError):
            return None

    def _shows(self, turns: list[_Turn], *words: str, tools: str = "") -> bool:
        text = self._probe(turns, tools)
        return text is not None and all(word in text for word in words)

    @cached_property
    def _knows_tools(self) -> bool:
        """A template counts only if it loses nothing: Llama 3's takes one call a turn, and drops the text beside it."""
        messages = [
            Message("user", "q"),
            Message("assistant", "probe_text", (_PROBE_CALL, _PROBE_CALL)),
            Message("tool", "probe_result", tool_call_id=_PROBE_CALL.id, name=_PROBE_CALL.name),
        ]
        turns = [_native(message) for message in messages]
        words = ("probe_tool", "probe_text", "probe_function", "probe_argument", "probe_result")
        return self._shows(turns, *words, tools=_PROBE_TOOLS) and not self._alternates

    @cached_property
    def _knows_system(self) -> bool:
        return self._shows(_probe_turns("system", "user", "assistant"), "probe_0")

    @cached_property
    def _knows_later_system(self) -> bool:
        turns = _probe_turns("system", "system", "user", "assistant", "system", "user")
        return self._shows(turns, "probe_0", "probe_1", "probe_4")

    @cached_property
    def _alternates(self) -> bool:
        return not self._shows(_probe_turns("user", "user"))


def _probe_turns(*roles: str) -> list[_Turn]:
    return [{"role": role, "content": f"probe_{n}"} for n, role in enumerate(roles)]


def _escaped(value: Any, control: re.Pattern[str] | None) -> Any:
    """A JSON value with an escape inside each control token of its strings."""
    if isinstance(value, dict):
        return {_escaped(key, control): _escaped(item, control) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item, control) for item in value]
    if isinstance(value, str) and control:
        return control.sub(lambda found: f"{found[0][0]}{ESCAPE}{found[0][1:]}", value)
    return value


def _native(message: Message) -> _Turn:
    turn: _Turn = {"role": message.role, "content": message.content}
    if message.role == "tool":
        turn |= {"tool_call_id": message.tool_call_id, "name": message.name}
    if message.tool_calls:
        turn["tool_calls"] = [
            {"type": "function", "id": call.id, "function": {"name": call.name, "arguments": _arguments(call)}}
            for call in message.tool_calls
        ]
    return turn


def _arguments(call: ToolCall) -> Any:
    try:
        return json.loads(call.arguments)
    except ValueError:
        return call.arguments


def _as_text(messages: Sequence[Message], tools: str) -> list[_Turn]:
    turns: list[_Turn] = []
    for m in messages:
        if m.role == "tool":
            turns.append({"role": "user", "content": f"<tool_response>\n{m.content}\n</tool_response>"})
        else:
            calls = [tool_call_text(call.name, call.arguments) for call in m.tool_calls]
            turns.append({"role": m.role, "content": "\n".join(filter(None, [m.content, *calls]))})
    if tools:
        if not turns or turns[0]["role"] != "system":
            turns.insert(0, {"role": "system", "content": "You can call tools."})
        turns[0]["content"] += f"\n\n<tools>\n{tools}\n</tools>"
    return turns


def _merged(turns: list[_Turn]) -> list[_Turn]:
    """Join neighbours of one role, for templates that insist on taking turns."""
    merged = turns[:1]
    for turn in system_as_user(turns[1:]):
        if turn["role"] == merged[-1]["role"]:
            merged[-1] = {"role": turn["role"], "content": f"{merged[-1]['content']}\n\n{turn['content']}"}
        else:
            merged.append(turn)
    return merged
