"""Log-probabilities of many readings under a bias on segments, and their gradient by that bias.

A chunk of the token tree goes through the model at a time, over stored keys and values. For a gradient, the chunks run
again from last to first, and hand back the gradients of the keys and values that they attended to. Only one chunk's
activations ever exist, so memory grows linearly with the prompt.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from agmr.interp.context.external import external_spans
from agmr.interp.models.attention import additive
from agmr.interp.models.engine import MASKED, Bias, Engine
from agmr.interp.models.footprint import require_cache_fits, require_gradient_fits
from agmr.interp.models.tree import Tree
from agmr.interp.records import Floats, Ints, Reading

_CHUNK = 256  # tokens
_States = dict[tuple[int, int], torch.Tensor]  # by (layer, 0 for keys or 1 for values): [1, kv head, node, d_head]


class _ChunkCache(DynamicCache):  # type: ignore[misc]
    """Gives each layer the stored keys and values of `past` before the chunk's, which it keeps in `fresh`."""

    def __init__(self, stored: _States, past: Ints, gradients: _States | None) -> None:
        super().__init__()
        self._stored, self._past, self._gradients = stored, torch.from_numpy(past), gradients
        self.fresh: _States = {}

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return len(self._past)

    get_query_offset = get_seq_length

    def get_mask_sizes(self, queries: int, *_: Any, **__: Any) -> tuple[int, int]:
        return len(self._past) + queries, 0

    def update(self, keys: torch.Tensor, values: torch.Tensor, index: int, *_: Any, **__: Any) -> Any:
        return self._joined((index, 0), keys), self._joined((index, 1), values)

    def _joined(self, name: tuple[int, int], fresh: torch.Tensor) -> torch.Tensor:
        self.fresh[name], past = fresh, self._past.to(fresh.device)
        if not len(past):
            return fresh
        whole = torch.cat([self._stored[name].index_select(2, past), fresh], dim=2)
        if self._gradients is not None and whole.requires_grad:
            whole.register_hook(partial(_hand_back, self._gradients, name, past))
        return whole


def _hand_back(totals: _States, name: tuple[int, int], past: torch.Tensor, gradient: torch.Tensor) -> None:
    totals[name].index_add_(2, past, gradient[:, :, : len(past)].float())


class Scorer:
    """Keeps the last call's keys and values, and reads again only the tokens whose prefix or bias has changed."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._serial, self._clears = engine, count(), engine.clears
        self._stored: _States = {}
        self._known: dict[tuple[Any, ...], tuple[int, int]] = {}  # what decides a node's state: its serial and its row

    def score(self, readings: Sequence[Reading], bias: Sequence[float]) -> list[Floats]:
        found: dict[int, Floats] = {}
        for numbers, part in self._parts(readings):
            tree = Tree.of(part)
            found |= zip(numbers, self._read(tree, part, bias, np.concatenate(tree.picks)), strict=True)
        return [found[n] for n in range(len(readings))]

    def gradient(self, readings: Sequence[Reading], weights: Floats) -> Floats:
        owner = np.repeat(np.arange(len(readings)), [len(reading.picks) for reading in readings])
        parts = [self._gradient(part, weights[:, np.isin(owner, numbers)]) for numbers, part in self._parts(readings)]
        return np.asarray(np.sum(parts, axis=0))

    def _parts(self, readings: Sequence[Reading]) -> Iterator[tuple[list[int], list[Reading]]]:
        """The readings that can share a tree, with their numbers: all, unless LongRoPE sets the long ones apart."""
        lengths = [max(position for position, _ in reading.picks) for reading in readings]
        for long in (False, True):
            if numbers := [n for n, length in enumerate(lengths) if self._engine.is_long(length) == long]:
                self._engine.reach(lengths[numbers[0]])
                yield numbers, [readings[n] for n in numbers]

    def _gradient(self, readings: Sequence[Reading], weights: Floats) -> Floats:
        tree, device = Tree.of(readings), self._engine.hf.device
        zero = torch.zeros(len(readings[0].spans), device=device, requires_grad=True)
        self._read(tree, readings, (), np.zeros(0, np.int64))
        sizes = min(_CHUNK, self._engine.chunk), int(tree.position.max()) + 1, len(tree.token) * len(weights)
        require_gradient_fits(self._engine.hf, *sizes, self._engine.computes_patterns())
        totals = [
            {name: torch.zeros_like(state, dtype=torch.float32) for name, state in self._stored.items()}
            for _ in weights
        ]
        found = torch.zeros(len(weights), len(zero), device=device)
        picks, current = np.concatenate(tree.picks), _States()
        with torch.enable_grad(), frozen(self._engine.hf):
            for chunk in reversed(list(self._chunks(tree, np.flatnonzero(tree.depends_on_bias())))):
                fresh, which, values = self._run(tree, readings, chunk, zero, current)
                behind = ((chunk[:, None] <= picks) & (picks < tree.end[chunk, None])).any(axis=0)
                sums = np.flatnonzero(weights[:, behind].any(axis=1))  # those that this chunk has a part in
                for n in sums:
                    current.update(totals[n])
                    pairs = [(state, current[name][:, :, chunk].to(state)) for name, state in fresh.items()]
                    pairs.append((values, torch.tensor(weights[n, which]).to(values)))
                    outputs, slopes = zip(*(pair for pair in pairs if pair[0].requires_grad), strict=True)
                    found[n] += torch.autograd.grad(outputs, zero, slopes, retain_graph=bool(n != sums[-1]))[0]
                    self._engine.tokens_read += len(chunk)
        return found.cpu().numpy()

    def _read(self, tree: Tree, readings: Sequence[Reading], bias: Sequence[float], needed: Ints) -> list[Floats]:
        """Bring every node's keys and values up to date, and run the `needed` nodes in any case, for their picks."""
        if self._clears != self._engine.clears:
            self._clears, self._known, self._stored = self._engine.clears, {}, {}
        known, rows = self._match(tree, bias)
        missing, self._known = np.flatnonzero(rows < 0), {}  # an interrupted call leaves nothing half true
        require_cache_fits(self._engine.hf, len(missing), self._engine.layers)
        for name, state in self._stored.items():
            self._stored[name] = state[:, :, rows.clip(0)]
        biases = torch.tensor(list(bias), device=self._engine.hf.device).clamp(min=MASKED) if any(bias) else None
        found = np.zeros(sum(map(len, tree.picks)), np.float32)

        def compute(nodes: Ints) -> None:
            for chunk in self._chunks(tree, nodes):
                with torch.no_grad():
                    fresh, which, values = self._run(tree, readings, chunk, biases, None)
                found[which] = values.cpu().numpy()
                for name, state in fresh.items():
                    if name not in self._stored:
                        self._stored[name] = state.new_zeros(*state.shape[:2], len(rows), state.shape[3])
                    self._stored[name][:, :, chunk] = state

        todo = np.union1d(missing, needed)
        for nodes, ids, span in _external_entries(tree, readings):
            if (rows[nodes] < 0).any():
                compute(todo[todo < nodes[0]])
                whole = [self._stored[name] for name in sorted(self._stored)]
                entry = self._engine.external.states(self._engine.extended, ids, [span], whole)
                for stored, state in zip(whole, entry, strict=True):
                    stored[:, :, nodes] = state
                todo = np.setdiff1d(todo[todo > nodes[0]], nodes)
        compute(todo)
        self._known = known
        return np.split(found, np.cumsum([len(picks) for picks in tree.picks])[:-1])

    def _match(self, tree: Tree, bias: Sequence[float]) -> tuple[dict[tuple[Any, ...], tuple[int, int]], Ints]:
        """What decides each node's state, and the row at which the last call stored that state, or -1."""
        known, rows = {}, np.full(len(tree.token), -1)
        serials, biases = {-1: -1}, {-1: 0}  # by node; `biases` hashes those on its path
        table = np.stack([tree.token, tree.position, tree.parent, tree.segment, tree.reached, *tree.hidden.T], axis=1)
        for node, (token, position, parent, segment, reached, *hidden) in enumerate(table.tolist()):
            value = float(bias[segment]) if len(bias) and segment >= 0 else 0.0
            biases[node] = hash((biases[parent], position, value.hex())) if value else biases[parent]
            key = (serials[parent], token, biases[node] if reached else 0, *hidden)
            serials[node], rows[node] = self._known.get(key) or (next(self._serial), -1)
            known[key] = serials[node], node
        return known, rows

    def _chunks(self, tree: Tree, nodes: Ints) -> Iterator[Ints]:
        return tree.chunks(nodes, min(_CHUNK, self._engine.chunk), self._engine.windows() is not None)

    def _run(
        self, tree: Tree, readings: Sequence[Reading], chunk: Ints, bias: torch.Tensor | None, totals: _States | None
    ) -> tuple[_States, Ints, torch.Tensor]:
        """One chunk's keys and values, the numbers of its picks among all, and their log-probabilities."""
        engine, (past, sees) = self._engine, tree.sight(chunk)
        on_device, keys = partial(torch.as_tensor, device=engine.hf.device), np.concatenate([past, chunk])
        states = _ChunkCache(self._stored, past, totals)
        inputs = {"input_ids": on_device(tree.token[chunk])[None], "past_key_values": states, "use_cache": True}

        @cache
        def mask(window: int | None) -> torch.Tensor:
            near = tree.position[chunk, None] - tree.position[keys] < window if window else True
            return additive(on_device(sees & near))[None, None].to(engine.hf.dtype)

        if windows := engine.windows():
            inputs["position_ids"] = on_device(tree.position[chunk])[None]
            inputs["attention_mask"] = on_device([[[[True]]]])  # so that the model builds none
        else:
            inputs["attention_mask"] = on_device(np.ones((1, len(keys)), np.int64))
        nodes = np.concatenate(tree.picks)
        which = np.flatnonzero(np.isin(nodes, chunk))
        wanted, row = np.unique(np.searchsorted(chunk, nodes[which]), return_inverse=True)
        added = None if bias is None else Bias.on_segments(bias, tree.segment[keys], tree.reached[chunk])
        if not windows and not sees[-1].all():  # the model builds its own mask, so what is hidden goes in as a bias
            hiding = on_device(MASKED * ~sees[-1]).float() + (added.keys if added else 0)
            added = Bias(hiding, on_device(tree.reached[chunk]).float())
        with engine.rope():
            logits = engine.run(wanted.tolist(), added, list(map(mask, windows)) if windows else None, **inputs).float()
        engine.tokens_read += len(chunk)
        tokens = np.array([token for reading in readings for _, token in reading.picks])[which]
        return states.fresh, which, logits[row, tokens] - logits.logsumexp(dim=-1)[row]


def _external_entries(tree: Tree, readings: Sequence[Reading]) -> list[tuple[Ints, Sequence[int], range]]:
    """Each external entry's nodes, in their order, with a reading's ids that hold it and its span in those."""
    found = {}
    for reading, picks in zip(readings, tree.picks, strict=True):
        path = tree.path(picks.max())
        for span in external_spans(reading.ids[: len(path)]):
            found[path[span.start], path[span.stop - 1]] = (path[span.start : span.stop], reading.ids, span)
    return [found[ends] for ends in sorted(found)]


@contextmanager
def frozen(hf: Any) -> Iterator[None]:
    """No activation is then kept for the weights' gradients."""
    with ExitStack() as stack:
        for parameter in (parameter for parameter in hf.parameters() if parameter.requires_grad):
            stack.callback(parameter.requires_grad_, True)
            parameter.requires_grad_(False)
        yield
