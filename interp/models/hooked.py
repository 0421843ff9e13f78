"""A Hugging Face causal model behind the Model protocol, read through TransformerLens hooks."""

from __future__ import annotations

import copy
import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby, takewhile
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from agmr.interp.arguments import checked
from agmr.interp.context.external import unmarked
from agmr.interp.context.prompt import require_fit
from agmr.interp.errors import InputError
from agmr.interp.heads.names import check_heads
from agmr.interp.models.batch import BatchedEngine, Batcher
from agmr.interp.models.bridged import BridgedEngine, boot_bridge
from agmr.interp.models.chat import ChatTokenizer
from agmr.interp.models.diversion import diverted, hooked_bridge
from agmr.interp.models.engine import Engine, Hooks
from agmr.interp.models.external import Archived
from agmr.interp.models.fused import FusedEngine, UnsupportedAttentionError
from agmr.interp.models.kernels import tune_for_cpu
from agmr.interp.models.scorer import Scorer
from agmr.interp.models.uncut import UncutScorer
from agmr.interp.protocols import KeyArchive
from agmr.interp.records import Floats, Head, ModelInfo, Reading, digest

_TEMPERATURE = 0.7
_LONGEST_GUESS = 6
_HOOKED = "hooked-"


class HookedModel:
    """Not safe to share between threads: every call works on one KV cache. `lanes` gives one to each thread."""

    def __init__(self, hf: Any, tokenizer: Any, info: ModelInfo, bridge: Any = None) -> None:
        """It takes `hf` for its own, unless that belongs to a `bridge`, which is then only run."""
        self.hf, self.info = hf, info
        self._blocks: tuple[tuple[ExitStack, Hooks, bool], ...] = ()  # each open `_changed`, the outermost first
        self.tokenizer = ChatTokenizer(tokenizer, json.loads(info.template or "{}"))
        if bridge is None:
            tune_for_cpu(hf.eval())
        else:
            self.bridge = bridge
        self.engine: Engine = (_fused(hf) if bridge is None else None) or BridgedEngine(self.bridge)
        self._scorer = _scorer(self.engine)

    @cached_property
    def bridge(self) -> Any:
        """A TransformerBridge over the same weights, for `run_with_cache` and the rest of TransformerLens."""
        try:
            bridge = boot_bridge(self.info.name, self.hf, self.tokenizer.hf)
        except (ValueError, NotImplementedError) as error:
            raise InputError(f"TransformerLens cannot read {self.info.name}: {error}") from error
        for block, fwd_hooks, whole in self._blocks:
            block.enter_context(hooked_bridge(bridge, fwd_hooks, whole))
        return bridge

    @property
    def callables(self) -> set[Any]:
        """The transformers models that the user may call."""
        return {self.hf}

    @checked
    @contextmanager
    def hooks(self, fwd_hooks: Hooks) -> Iterator[None]:
        """Run every call in the block, your own `generate` too, with your TransformerLens hooks.

        As in `run_with_hooks`, each pass is of one whole sequence, with no KV cache. Hooks on `hook_pattern` and
        `hook_z` keep fused attention in the other layers. Any other moves the whole model to eager attention.
        """
        fwd_hooks = list(fwd_hooks)
        if not all(callable(hook) for _, hook in fwd_hooks):
            raise InputError("each hook is a pair: the name of a hook point, and a function of (activation, hook)")
        fast = isinstance(self.engine, FusedEngine) and self.engine.has_points(fwd_hooks)
        with self._changed(self.engine if fast else BridgedEngine(self.bridge), fwd_hooks, whole=True):
            yield

    @checked
    @contextmanager
    def without_heads(self, heads: Sequence[Head]) -> Iterator[None]:
        """Ablate heads for the length of the block: each outputs zero."""

        def silence(head: int, z: torch.Tensor, hook: Any) -> torch.Tensor:
            return z.index_fill(2, torch.tensor([head], device=z.device), 0)

        hooks = [(f"blocks.{n}.attn.hook_z", partial(silence, head)) for n, head in check_heads(heads, self.info)]
        with self._changed(self.engine, hooks, whole=self.engine.reads_whole):
            yield

    @contextmanager
    def lanes(self, count: int) -> Iterator[list[HookedModel]]:
        """Models for `count` threads, whose passes are batched. One that cannot batch gives only itself."""
        if (windows := self.engine.windows()) is None or self.is_altered:
            yield [self]
            return
        with closing(Batcher(self.hf, windows)) as batcher:
            lanes = [copy.copy(self) for _ in range(count)]
            for lane in lanes:
                lane.engine = BatchedEngine(batcher)
                lane.engine.chunk, lane._scorer = self.engine.chunk, Scorer(lane.engine)
            yield lanes

    def in_form(self, form: str) -> HookedModel:
        """The same weights, with prompts in this form. This model keeps its own."""
        if self.tokenizer.arguments.get("form", "chat") == form:
            return self
        other, tokenizer = copy.copy(self), ChatTokenizer(self.tokenizer.hf, {"form": form})
        template = json.dumps(tokenizer.arguments, sort_keys=True) if tokenizer.arguments else ""
        other.tokenizer, other.info = tokenizer, replace(self.info, template=template)
        return other

    @property
    def _ends(self) -> set[int]:
        ends = self.hf.generation_config.eos_token_id
        return {self.tokenizer.end_of_turn, *(ends if isinstance(ends, list) else [ends])}

    def forget(self) -> None:
        """Empty the KV cache and the tokenizer's, so that the next call starts cold."""
        self.engine.clear()
        self._scorer = _scorer(self.engine)
        self.tokenizer.encode_with_offsets("")

    def keep_keys(self, archive: KeyArchive | None) -> None:
        """Until `forget`, take external entries' keys and values from the archive, and add those that it lacks."""
        self.engine.require_attention_only()
        usable = None if self.is_altered else archive  # no later run has the same hooks
        self.engine.external.archived = Archived(usable, self.info, self.tokenizer) if usable else None

    def turn(self) -> AbstractContextManager[None]:
        """Wrap each episode that a lane plays in this, so that the batch waits for it."""
        return self.engine.turn() if isinstance(self.engine, BatchedEngine) else nullcontext()

    @property
    def is_altered(self) -> bool:
        """Whether it is inside `hooks`, `without_heads` or `steered`."""
        return self.info.revision.startswith(_HOOKED)

    @contextmanager
    def _changed(self, engine: Engine, fwd_hooks: Hooks, whole: bool) -> Iterator[None]:
        """The hooks go on the engine and on the bridge, so that any way of calling the model meets them."""
        with ExitStack() as block:
            block.callback(self.forget)  # cached keys belong to the model that computed them
            block.enter_context(patch.object(engine, "reads_whole", whole))
            block.enter_context(patch.multiple(self, engine=engine, _blocks=(*self._blocks, (block, fwd_hooks, whole))))
            block.enter_context(self._revised(secrets.token_hex(8)))
            if isinstance(engine, FusedEngine):
                block.enter_context(engine.hooks(fwd_hooks))
            if "bridge" in vars(self):
                block.enter_context(hooked_bridge(self.bridge, fwd_hooks, whole))
            block.enter_context(diverted(self, self.callables, engine))
            self.forget()
            yield

    @contextmanager
    def _revised(self, change: str) -> Iterator[None]:
        """Heads and episodes that are stored from within the block must not pass for the intact model's."""
        previous, self.info = self.info, replace(self.info, revision=_HOOKED + change)
        try:
            yield
        finally:
            self.info = previous

    def attend(self, ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]) -> Iterator[Floats]:
        require_fit(len(ids), self.info)
        check_heads(heads, self.info)
        alike = groupby(queries, key=lambda group: self.engine.is_long(max(group) + 1))
        return (rows.numpy() for _, groups in alike for rows in self.engine.attend(ids, list(groups), heads))

    def choose(self, ids: Sequence[int], options: Sequence[Sequence[int]], sample: int = 0) -> int:
        """No option may be a prefix of another: end each with the end-of-turn token."""
        require_fit(len(ids) + max(map(len, options)), self.info)
        alive, depth = list(range(len(options))), 0
        while len(alive) > 1 and depth < len(options[alive[0]]):
            allowed = sorted({options[i][depth] for i in alive})
            if len(allowed) > 1:  # a forced token needs no forward pass
                self.engine.expect(range(len(ids) - 1, len(ids) + depth))
                known = [*ids, *options[alive[0]][:depth]]
                (logits,) = self.engine.logits(known, [len(known) - 1])
                best = allowed[int(_sampled(logits[0], known, sample)[allowed].argmax())]
                alive = [i for i in alive if options[i][depth] == best]
            depth += 1
        self.engine.expect(range(len(ids) - 1, len(ids) + len(options[alive[0]])))
        return alive[0]

    def generate(self, ids: Sequence[int], *, max_tokens: int, stop: str = "", sample: int = 0) -> list[int]:
        written: list[int] = []
        tokens = self._continuation(ids, max_tokens, sample)
        while len(written) < max_tokens and not (stop and re.search(stop, self.tokenizer.decode(written))):
            if (token := next(tokens)) in self._ends:
                break
            written.append(token)
        self.engine.keep_only([*ids, *written[:-1]])
        return written

    def until_end(self, written: Sequence[int]) -> list[int]:
        """Generated tokens, without the end of the turn and any padding behind it."""
        return list(takewhile(lambda token: token not in self._ends, written))

    def log_probs(self, ids: Sequence[int], positions: Sequence[int], bias: Mapping[int, float] = {}) -> Floats:
        require_fit(len(ids), self.info)
        with self.engine.steered({**self.engine.steering, **bias}):
            return self.engine.log_probs(ids, [(position, ids[position]) for position in positions])

    @property
    def tokens_read(self) -> int:
        return self.engine.tokens_read

    @contextmanager
    def steered(self, bias: Mapping[int, float]) -> Iterator[None]:
        with self.engine.steered(bias), self._revised(digest(self.info.revision, self.engine.steering)):
            yield

    def score(self, readings: Sequence[Reading], bias: Sequence[float] = ()) -> list[Floats]:
        require_fit(max(len(reading.ids) for reading in readings), self.info)
        return self._scorer.score(readings, bias)

    def gradient(self, readings: Sequence[Reading], weights: Floats) -> Floats:
        require_fit(max(len(reading.ids) for reading in readings), self.info)
        return self._scorer.gradient(readings, weights)

    def _continuation(self, ids: Sequence[int], limit: int, sample: int) -> Iterator[int]:
        """Each pass also reads a guess at what follows. As much of it counts as the model would itself have written."""
        known, end = list(ids), min(len(ids) + limit, self.info.context)
        # Hooks must see no guess, a recurrent state cannot take one back, and one might tip LongRoPE over.
        guesses = not (self.is_altered or self.engine.is_recurrent or self.engine.short_context)
        while True:
            require_fit(len(known) + 1, self.info)
            guess = copied_ahead(unmarked(known))[: end - len(known) - 1] if guesses else []
            self.engine.expect(positions := range(len(known) - 1, len(known) + len(guess)))
            rows = torch.cat(list(self.engine.logits([*known, *guess], positions)))
            for logits, guessed in zip(rows, [*guess, None], strict=True):
                known.append(token := int(_sampled(logits, known, sample).argmax()))
                yield token
                if token != guessed:
                    break


def _fused(hf: Any) -> FusedEngine | None:
    """The fast path, if this architecture's attention can be swapped for it."""
    # Qwen3.5 does not declare itself compatible with other back ends, but takes SDPA through the same interface.
    if hf.is_backend_compatible() or (hf._supports_sdpa and hf._can_set_attn_implementation()):
        with suppress(UnsupportedAttentionError):
            return FusedEngine(hf).install()
    return None


def _scorer(engine: Engine) -> Scorer | UncutScorer:
    return UncutScorer(engine) if engine.reads_whole or engine.is_recurrent else Scorer(engine)


def copied_ahead(ids: Sequence[int]) -> list[int]:
    """What followed the last tokens when they came before. Agents copy a lot; a longer match earns a longer guess."""
    tokens, guess = np.array(ids), list[int]()
    ends = np.arange(_LONGEST_GUESS, len(ids) - 1)
    for length in range(1, _LONGEST_GUESS + 1):
        if not len(ends) or not len(ends := ends[tokens[ends + 1 - length] == ids[-length]]):
            break
        guess = list(ids[ends[-1] + 1 : ends[-1] + 1 + length])
    return guess


def _sampled(logits: torch.Tensor, ids: Sequence[int], sample: int) -> torch.Tensor:
    """The largest of logits with Gumbel noise is a sample. The noise depends on the seed and the prompt alone."""
    if not sample:
        return logits
    noise = np.random.default_rng([sample, *ids]).gumbel(scale=_TEMPERATURE, size=len(logits))
    return logits.cpu() + torch.from_numpy(noise)
