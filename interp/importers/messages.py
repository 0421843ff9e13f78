"""One conversation's messages, in any vendor's dialect, as Message records.

OpenAI chat messages and Responses items, Anthropic blocks, ShareGPT turns, LangChain dumps and OpenTelemetry parts
differ in names and not in kind, so one reader takes them all, even mixed. A dialect with shapes of its own registers
a translation into these with `registry.dialect`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from agmr.interp.context.prompt import shared_prefix
from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.failures import flagged
from agmr.interp.importers.registry import translated
from agmr.interp.importers.text import Caveat, embedded_json
from agmr.interp.importers.values import Object, as_text, at, first, listed, lowered, shown, text_at
from agmr.interp.records import Message, Role, ToolCall

_ROLE_NAMES: dict[Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "ai", "model", "bot", "chatgpt", "function_call", "tool_call"),
    "tool": ("tool", "function", "observation", "ipython", "function_response", "tool_response", "tool_result"),
}
_ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in names}
_ROLE_KEYS = ("role", "from")
_CONTENT_KEYS = ("content", "value", "parts", "text")
_TEXT_BLOCKS = ("text", "input_text", "output_text", "refusal")
_CALL_BLOCKS = (
    "tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call", "function_call", "custom_tool_call",
)  # fmt: skip
_RESULT_BLOCKS = (
    "tool_result",
    "mcp_tool_result",
    "tool_call_response",
    "server_tool_call_response",
    "function_call_output",
    "custom_tool_call_output",
)
_MEDIA_BLOCKS = ("image", "image_url", "input_image", "input_file", "document", "search_result")


def call_block(name: Any, arguments: Any, id_: Any) -> Object:
    return {"type": "tool_use", "name": name, "input": arguments, "id": id_}


def result_block(content: Any, id_: Any, failed: bool, name: Any = None) -> Object:
    return {"type": "tool_result", "content": content, "tool_use_id": id_, "is_error": failed, "name": name}


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return _is_plain_message(_unwrapped(next((item for item in translated(value) if isinstance(item, dict)), value)))


def _is_plain_message(item: Object) -> bool:
    typed = _kind(item) in (*_CALL_BLOCKS, *_RESULT_BLOCKS) or (_kind(item) in _ROLES and "content" in item)
    return typed or any(key in item for key in _ROLE_KEYS)


def read_messages(items: Iterable[Any], name: str, where: str, **fields: Any) -> Log:
    transcript = Transcript()
    for number, item in enumerate(items):
        with at(f"{where}, message {number}"):
            transcript.add(item)
    return transcript.log(name, **fields)


def with_system(system: Any, items: list[Any]) -> list[Any]:
    """Many formats keep the system prompt beside the messages, and some among them as well. It counts once."""
    if not system:
        return items
    prompt = {"role": "system", "content": system}
    held = [item for item in items if isinstance(item, dict) and item.get("role") in _ROLE_NAMES["system"]]
    return (
        items if held and _words([prompt]) in (_words(held), *(_words([item]) for item in held)) else [prompt, *items]
    )


def tool_definitions(value: Any) -> str:
    """The JSON of a list of tools, or nothing if this is something else."""
    tools = [embedded_json(tool) for tool in tools] if isinstance(tools := embedded_json(value), list) else []
    return as_text(tools) if tools and all(isinstance(tool, dict) for tool in tools) else ""


class Transcript:
    """A Log, built one entry at a time."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.errors: set[int] = set()
        self.left_out: Counter[str] = Counter()
        self.unread: Counter[str] = Counter()  # unlike what is left out, these may be things that the agent did
        self.agent = ""
        self._turn: object = None  # the id of the assistant turn that a further line may continue
        self._tool_names: dict[str, str] = {}  # by the call's id
        self._compactions: dict[int, tuple[int, ...]] = {}
        self._repeated: set[int] = set()
        self._retained: list[int] = []  # what the last compaction left of the messages before it

    def log(self, name: str, default_agent: str = "", **fields: Any) -> Log:
        """`fields` are those of the Log that its messages do not tell."""
        notes = [f"left out {count} x {what}" for what, count in self.left_out.items()]
        notes += [Caveat(f"{name}: did not read {count} x {what}") for what, count in (+self.unread).items()]
        if count := len(self._compactions):
            notes.append(f"{count} x compaction: the steps after one see only what the agent kept")
        fields = {"agent": self.agent or default_agent, "compactions": self._compactions} | fields
        messages, repeated = tuple(self.messages), frozenset(self._repeated)
        return Log(name, messages, frozenset(self.errors), tuple(notes), repeated=repeated, **fields)

    def add(self, value: Any, is_step: bool = True) -> None:
        start = len(self.messages)
        for item in translated(value):
            if not isinstance(item, dict):
                raise InputError(f"expected an object with a role, found {shown(item)}")
            self._read(_unwrapped(item))
        if not is_step:
            added = range(start, len(self.messages))
            self._repeated.update(n for n in added if self.messages[n].role in ("assistant", "user"))

    def mark_failed(self) -> None:
        """The last message is a failure."""
        self.errors.add(len(self.messages) - 1)

    def compact(self, context: Iterable[Any]) -> None:
        """From here on the agent sees its system prompt and `context`, and nothing else of what came before."""
        new = Transcript()
        for item in context:
            new.add(item)
        now = len(self.messages)
        seen = [*self._retained, *range(next(reversed(self._compactions), 0), now)]
        system = next((n for n, index in enumerate(seen) if self.messages[index].role != "system"), len(seen))
        again = shared_prefix([self.messages[index] for index in seen[:system]], new.messages)
        shared = shared_prefix([self.messages[index] for index in seen[system:]], new.messages[again:])
        if system + shared == len(seen) and again + shared == len(new.messages):
            return
        self._retained, forgotten = seen[: system + shared], seen[system + shared :]
        self._compactions[now] = (*self._compactions.get(now, ()), *forgotten)
        self.messages += new.messages[again + shared :]
        self._repeated.update(range(now, len(self.messages)))
        self._turn = None

    def _read(self, item: Object) -> None:
        kind = _kind(item)
        if kind in (*_CALL_BLOCKS, *_RESULT_BLOCKS) and not any(key in item for key in _ROLE_KEYS):
            # A Responses item: a call belongs to the assistant turn before it.
            return self._add("assistant" if kind in _CALL_BLOCKS else "tool", [item], [], joins=kind in _CALL_BLOCKS)
        if not _is_plain_message(item):
            if not kind:
                raise InputError(f"it has no role; its keys are {', '.join(item) or 'none'}")
            self.left_out[f"{kind} entry"] += 1
            return None
        said = str(first(item, *_ROLE_KEYS) or kind).strip().lower()
        if said not in _ROLES:
            raise InputError(f"unknown role {said!r}; expected system, user, assistant or tool")
        content, role = first(item, *_CONTENT_KEYS, "refusal"), _ROLES[said]
        calls = listed(embedded_json(first(item, "tool_calls", "toolcalls", "function_call")))
        if said in _CALL_BLOCKS:  # ShareGPT keeps the call in the turn's text
            content, calls = None, listed(embedded_json(content))
        blocks = [part for block in listed(content) for part in translated(block)]
        if role == "tool" and not any(_kind(block) in _RESULT_BLOCKS for block in blocks):
            blocks = [{**item, "type": "tool_result", "content": content}]
        for key in ("reasoning_content", "audio"):
            self.left_out.update([f"{key} field"] if item.get(key) else [])
        if role == "assistant" and isinstance(item.get("model"), str):
            self.agent = item["model"]
        joins = role == "assistant" and item.get("id") is not None and item["id"] == self._turn
        made = [_call(block) for call in calls for block in translated(call)]
        self._add(role, blocks, made, joins, text_at(item, "name"))
        if role == "user" and flagged(item):  # a command's output, where the agent acts in text and not by tools
            self.mark_failed()
        self._turn = item.get("id") if role == "assistant" else None
        return None

    def _add(self, role: Role, blocks: list[Any], calls: list[ToolCall], joins: bool, name: str = "") -> None:
        texts, results, ids = list[str](), 0, {call.id for call in calls}
        for block in blocks:
            kind = _kind(block)
            if kind in _RESULT_BLOCKS:
                if role == "assistant" and (texts or calls):  # a server ran this tool in the middle of the turn
                    self._say(role, texts, calls, joins, name)
                    texts, calls = [], []
                self._result(block)
                results += 1
            elif kind in _CALL_BLOCKS:
                # LangChain lists a call both as a block and under tool_calls.
                if not (call := _call(block)).id or call.id not in ids:
                    calls.append(call)
                    ids.add(call.id)
            elif kind == "compaction" and block.get("content"):  # the provider's summary of all before it
                self.compact([{"role": "user", "content": as_text(block["content"])}])
                results += 1
            else:
                texts += self._texts(block)
        if texts or calls or not results:
            self._say(role, texts, calls, joins, name)

    def _say(self, role: Role, texts: Sequence[str], calls: Sequence[ToolCall], joins: bool, name: str) -> None:
        if calls and role != "assistant":
            raise InputError(f"a {role} message has tool calls; only the assistant makes them")
        self._tool_names.update((call.id, call.name) for call in reversed(calls))
        last = len(self.messages) - 1
        settled = last in self._repeated or last + 1 in self._compactions
        if joins and self.messages and self.messages[last].role == "assistant" and not settled:
            earlier = self.messages.pop()
            texts, calls = [*filter(None, [earlier.content]), *texts], [*earlier.tool_calls, *calls]
        self.messages.append(Message(role, "\n".join(texts), tuple(calls), name=name))

    def _texts(self, block: Any) -> list[str]:
        if not isinstance(block, dict):
            return [] if block is None else [as_text(block)]
        kind = _kind(block)
        if kind in _TEXT_BLOCKS or (not kind and isinstance(block.get("text"), str)):
            return [text_at(block, "text", "content", "refusal")]
        if not kind:
            return [as_text(block)]
        self.left_out[f"{kind} block"] += 1
        return []

    def _result(self, block: Object) -> None:
        content = first(block, "content", "output", "response", "result", "server_tool_call_response")
        # A list of typed blocks is content; any other JSON is the tool's own data.
        blocks = isinstance(content, list) and any(_kind(part) in (*_TEXT_BLOCKS, *_MEDIA_BLOCKS) for part in content)
        text = "\n".join(text for part in content for text in self._texts(part)) if blocks else as_text(content)
        ids = listed(first(block, "tool_call_id", "tool_use_id", "call_id", "tool_call_ids", "id"))
        id_ = as_text(next(iter(ids), ""))
        if flagged(block):
            self.errors.add(len(self.messages))
        name = text_at(block, "name") or self._tool_names.get(id_, "")
        self.messages.append(Message("tool", text, tool_call_id=id_, name=name))


def _kind(item: Any) -> str:
    return str(item.get("type") or "").strip().lower() if isinstance(item, dict) else ""


def _unwrapped(value: Object) -> Object:
    """Log lines, completion choices and LangChain's dumps keep the message one level down."""
    item = lowered(value)
    inner = first(item, "message", "data", "kwargs", "payload")
    if isinstance(inner, dict) and not any(key in item for key in _ROLE_KEYS):
        return {"type": item.get("type"), **lowered(inner)}
    if "message" in item and not any(key in item for key in _CONTENT_KEYS):  # the role stands outside, as in Cursor's
        return item | (lowered(inner) if isinstance(inner, dict) else {"content": inner})
    return item


def _words(items: Iterable[Object]) -> list[str]:
    texts = (text for item in items for b in listed(first(item, *_CONTENT_KEYS)) for text in Transcript()._texts(b))
    return " ".join(texts).split()


def _call(value: Any) -> ToolCall:
    function = value.get("function") or value.get("custom") or value if isinstance(value, dict) else None
    if isinstance(function, str):  # Inspect names the function beside its arguments
        function = {**value, "name": function}
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError(f"a tool call needs a name, but this one is {as_text(value)[:60]!r}")
    arguments = text_at(function, "arguments", "input", "args", "parameters", "server_tool_call")
    return ToolCall(function["name"], arguments or "{}", text_at(value, "call_id", "id"))
