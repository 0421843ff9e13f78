"""Listen to the user's own calls of a model: the messages that they render, and the ids that go in and come out."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase
from transformers.utils import get_json_schema

from agmr.interp.context.calls import Call
from agmr.interp.errors import InputError
from agmr.interp.models.diversion import diverter, replaced
from agmr.interp.models.hooked import HookedModel
from agmr.interp.records import Floats, Head


class Tap:
    """`calls` gets one for each `generate`, and for each run of forward passes that decodes token by token."""

    def __init__(self, model: HookedModel) -> None:
        self.calls: list[Call] = []
        self._model, self._deaf, self._decoding = model, False, False
        self._hooks = self._open_hooks()
        self._rendered: list[tuple[Any, Any]] = []  # the messages and tools of each template call since the last prompt

    @contextmanager
    def listening(self) -> Iterator[None]:
        model = self._model
        with ExitStack() as stack:
            rendering = self._rendering(PreTrainedTokenizerBase.apply_chat_template)
            stack.enter_context(patch.object(PreTrainedTokenizerBase, "apply_chat_template", rendering))
            stack.enter_context(patch.object(model, "generate", self._writing(model.generate)))
            for hf in model.callables:
                stack.enter_context(replaced(hf, "generate", self._generating(hf.generate)))
                # A function, since a copy of the model would copy a bound method's object too.
                hook = hf.register_forward_pre_hook(lambda *call: self._forward(*call[1:]), with_kwargs=True)
                stack.enter_context(hook)
            yield

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """A hook may treat the last position apart, so under hooks each query gets the pass that it had in the loop."""
        model, attend = self._model, self._model.attend

        def by_token(ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]) -> Iterator[Floats]:
            for group in queries:
                rows = np.zeros((len(heads), len(ids)), np.float32)
                for position in group:
                    rows[:, : position + 1] += next(attend(ids[: position + 1], [[position]], heads)) / len(group)
                yield rows

        with self._paused(), patch.object(model, "attend", by_token if model.engine.reads_whole else attend):
            yield

    @contextmanager
    def _paused(self) -> Iterator[None]:
        deaf, self._deaf = self._deaf, True
        try:
            yield
        finally:
            self._deaf = deaf

    def _rendering(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)
        def render(tokenizer: Any, conversation: Any, tools: Any = None, *others: Any, **how: Any) -> Any:
            if not self._deaf:
                messages = getattr(conversation, "messages", conversation)
                messages = messages[0] if messages and isinstance(messages[0], list) else messages  # a batch of one
                schemas = [get_json_schema(tool) if callable(tool) else tool for tool in tools or ()]
                self._rendered.append(copy.deepcopy((list(messages), schemas)))  # the loop goes on to change them
            return original(tokenizer, conversation, tools, *others, **how)

        return render

    def _generating(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def generate(*arguments: Any, **how: Any) -> Any:
            if self._deaf:
                return original(*arguments, **how)
            given = _one(arguments[0] if arguments else how.get("input_ids", how.get("inputs")))
            with self._paused():
                output = original(*arguments, **how)
            written = _one(getattr(output, "sequences", output))[len(given) :]
            self._require_no_bias()
            self._add(_unpadded(given, how.get("attention_mask")), written)
            return output

        return generate

    def _writing(self, original: Callable[..., list[int]]) -> Callable[..., list[int]]:
        def generate(ids: Sequence[int], **how: Any) -> list[int]:
            with self._paused():
                written = original(ids, **how)
            if not self._deaf:
                self._add(ids, written)
            return written

        return generate

    def _forward(self, arguments: tuple[Any, ...], how: Mapping[str, Any]) -> None:
        """A pass that adds one token to the last goes on with its turn. Any other begins a new one."""
        last, cache = self.calls[-1] if self.calls else Call((), ()), how.get("past_key_values")
        ours = isinstance(how.get("logits_to_keep"), list) or type(cache).__module__.startswith("agmr.")
        if self._deaf or ours:
            return
        known, past = [*last.prompt, *last.written], cache.get_seq_length() if cache is not None else 0
        self._require_no_bias()
        if past and self._model.engine.reads_whole:
            raise InputError("your hooks must see the whole sequence: call the model with use_cache=False")
        if past > len(known):
            raise InputError("this KV cache was filled before agmr.record began, so its tokens are not known")
        ids = known[:past] + _one(arguments[0] if arguments else how.get("input_ids"))
        if self._decoding and ids[:-1] == known:
            self.calls[-1] = replace(last, written=(*last.written, ids[-1]))
        else:
            self._add(ids, ())
            self._decoding = True

    def _require_no_bias(self) -> None:
        if self._model.engine.steering:
            raise InputError("`steered` reaches only agmr's own calls: within it, record `model.generate`")

    def _open_hooks(self) -> object:
        return self._model.info, [diverter(hf) for hf in self._model.callables]

    def _add(self, prompt: Sequence[int], written: Sequence[int]) -> None:
        if self._open_hooks() != self._hooks:
            raise InputError(
                "the model changed while it was recorded: open a block of hooks before `record`, not in it"
            )
        self.calls.append(Call(tuple(prompt), tuple(written), tuple(self._rendered)))
        self._rendered, self._decoding = [], False


def _one(ids: Any) -> list[int]:
    if not torch.is_tensor(ids) or ids.ndim != 2 or len(ids) != 1:
        raise InputError("agmr.record follows one conversation: give the model one sequence of token ids at a time")
    return list(ids[0].tolist())


def _unpadded(ids: Sequence[int], mask: Any) -> list[int]:
    return [id_ for id_, seen in zip(ids, [1] * len(ids) if mask is None else mask[0].tolist(), strict=True) if seen]
