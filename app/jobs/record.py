"""Measure C inside the user's own loop, on the very ids that their model read and wrote."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agmr.app.jobs.analyze import log_key
from agmr.app.jobs.estimate import require_measurable
from agmr.app.jobs.read_logs import read_logs
from agmr.app.memory.decisions import track
from agmr.app.memory.sources import copy_files
from agmr.app.results.episode import Result
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.models import as_model, load_model, require_hooked
from agmr.app.setup.settings import OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.context.calls import Call, exact_prompt, joined, spelled, with_reply
from agmr.interp.context.marks import Tokens
from agmr.interp.context.prompt import prompts_of
from agmr.interp.errors import InputError
from agmr.interp.evidence.utilization import measure, token_texts
from agmr.interp.records import Analysis, Episode, Head, Message, Query, digest
from agmr.interp.repair.breaches import findings_of
from agmr.interp.repair.rules import RuleReflector

if TYPE_CHECKING:
    from agmr.interp.models.hooked import HookedModel

_ANY_REPLY = {"role": "assistant", "content": "?"}
_OTHER_IDS = (
    "C is for the ids that the loop's model read. Ablations, explanations and edits render the messages again, and "
    "get other ids: give load_model the loop's template_args"
)
_UNREAD = (
    "this prompt was not rendered inside the block, and is not in the form of the model's chat template, so its system "
    "prompt cannot be told from the rest. Call apply_chat_template inside the block, or name the rules with memory=FILE"
)


class Recording:
    """An episode under way. Set `reward` (0 to 1) and `name` at any time in the block.

    `result` is the Result for the calls so far, and the recording has a Result's attributes, such as `matrix`.
    """

    def __init__(self, model: HookedModel, heads: Sequence[Head], query: Query, reading: dict[str, Any]) -> None:
        from agmr.interp.models.tap import Tap

        self.reward: float | None = None
        self.name = "recording"
        self._model, self._info, self._heads, self._query = model, model.info, heads, query
        self._tap, self._reading = Tap(model), reading
        self._measured: tuple[object, Result] | None = None

    @property
    def result(self) -> Result:
        state = (list(self._tap.calls), self.reward, self.name)
        if self._measured is None or self._measured[0] != state:
            with self._tap.measuring():
                self._measured = state, self._measure(state[0])
        return self._measured[1]

    def __getattr__(self, name: str) -> Any:
        if not (hasattr(Result, name) or name in Result.__dataclass_fields__) or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.result, name)

    def _measure(self, calls: Sequence[Call]) -> Result:
        model, tokenizer = self._model, self._model.tokenizer
        if not calls:
            raise InputError("nothing was recorded: within the block, call generate on the model that record was given")
        if self.reward is not None and not 0 <= self.reward <= 1:
            raise InputError(f"rewards run from 0 to 1, and this one is {self.reward}")
        if as_model(model).info != self._info:
            raise InputError("the model changed while it was recorded: train between recordings, not within one")
        sides = [(self._tokens(call.prompt), self._tokens(model.until_end(call.written))) for call in calls]
        episode = joined(
            [self._episode(call, *sides_of_call) for call, sides_of_call in zip(calls, sides, strict=True)]
        )
        reward = None if self.reward is None else float(self.reward)
        task = replace(episode.task, id=self.name)
        episode = replace(episode, task=task, reward=reward, origin="recording", agent=model.info.name)
        require_measurable(episode)
        prompts = [
            exact_prompt(tokenizer, episode, step, *sides_of_call)
            for step, sides_of_call in zip(episode.steps, sides, strict=True)
        ]
        if [p.ids for p in prompts] != [p.ids for p in prompts_of(tokenizer, episode)]:
            episode = replace(episode, notes=(*episode.notes, _OTHER_IDS))
        key = digest(log_key(model.info, self._heads, self._query, episode), [prompt.ids for prompt in prompts])
        analysis = Analysis(key, episode, model.info, measure(model, episode.memory, prompts, self._heads, self._query))
        return Result.of(replace(analysis, findings=findings_of(analysis, RuleReflector())), prompts)

    def _tokens(self, ids: Sequence[int]) -> Tokens:
        return spelled(self._model.tokenizer, ids, list(token_texts(self._model.tokenizer, ids)))

    def _episode(self, call: Call, read: Tokens, written: Tokens) -> Episode:
        """One call as a log. A prompt whose messages were not seen, and cannot be read from it, is one message."""
        from agmr.interp.models.turns import messages_in

        shown = [rendered for rendered in reversed(call.rendered) if _is_in(rendered[0], read.text)]
        shown.sort(key=lambda rendered: any(str(m.get("content")).strip() not in read.text for m in rendered[0]))
        turns = [] if shown else messages_in(self._model.tokenizer, read.text) or [Message("user", read.text)]
        messages, tools = shown[0] if shown else ([{"role": m.role, "content": m.content} for m in turns], [])
        if messages[-1]["role"] == "assistant" and read.text.rstrip().endswith(
            str(messages[-1].get("content")).strip()
        ):
            messages = messages[:-1]  # the start of the reply, which the loop wrote itself
        (episode,) = read_logs({"messages": [*messages, _ANY_REPLY], "tools": tools}, **self._reading)
        if len(turns) == 1 and turns[0].content == read.text and not episode.memory.segments:
            raise InputError(_UNREAD)
        return with_reply(episode, written.text)


@contextmanager
def record(
    model: Any,
    *,
    memory: PathLike | Sequence[PathLike] | None = None,
    store: PathLike | Store | None = None,
    tokenizer: Any = None,
    heads: str | Sequence[Head] | None = None,
    query: Query = "action",
    memory_messages: Sequence[int] = (),
    memory_tools: Sequence[str] = (),
    progress: OnProgress = quiet,
) -> Iterator[Recording]:
    """Within the block, each time that your model generates is a step. What it generates does not change.

    `model` is from `load_model`, or your own with its `tokenizer`. `read_logs` explains the choice of memory. The
    episode is measured and stored when the block ends.
    """
    reading: dict[str, Any] = {"memory": memory, "memory_messages": memory_messages, "memory_tools": memory_tools}
    opened = None if store is None else as_store(store)
    # A file that cannot be read stops the loop before it starts, and the copies are of the files as they were.
    unplayed = read_logs([{"role": "user", "content": "?"}, _ANY_REPLY], memory=memory)
    copies = copy_files(unplayed, opened) if opened and memory else None
    loaded = require_hooked(as_model(model) if tokenizer is None else load_model(model, tokenizer=tokenizer))
    recording = Recording(loaded, pick_heads(loaded, heads, query, opened, progress), query, reading)
    with recording._tap.listening():
        yield recording
    result = recording.result
    if opened is not None:
        opened.put(result)
        if copies:
            track(result, copies, opened, first=True)


def _is_in(messages: Sequence[Any], prompt: str) -> bool:
    """Whether a prompt was rendered from these messages, going by the end of the last one's text."""
    content = messages[-1].get("content") if messages else None
    return bool(messages) and (not isinstance(content, str) or content.strip()[-40:].rpartition("\n")[2] in prompt)
