"""Scores and gradients for a model with recurrent layers, whose readings cannot share stored keys and values."""

from collections.abc import Sequence

import numpy as np
import torch

from agmr.interp.context.external import external_spans
from agmr.interp.models.engine import MASKED, Bias, Engine
from agmr.interp.models.scorer import frozen
from agmr.interp.records import Floats, Reading


class WholeScorer:
    """Each reading takes one pass of its own, and a gradient holds all of that pass's activations."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @torch.no_grad()
    def score(self, readings: Sequence[Reading], bias: Sequence[float]) -> list[Floats]:
        biases = torch.tensor(list(bias), device=self._engine.hf.device).clamp(min=MASKED) if any(bias) else None
        return [self._picks(reading, biases).cpu().numpy() for reading in readings]

    def gradient(self, readings: Sequence[Reading], weights: Floats) -> Floats:
        zero = torch.zeros(len(readings[0].spans), device=self._engine.hf.device, requires_grad=True)
        found = np.zeros((len(weights), len(zero)), np.float32)
        ends = np.cumsum([len(reading.picks) for reading in readings])
        with torch.enable_grad(), frozen(self._engine.hf):
            for reading, own in zip(readings, np.split(weights, ends[:-1], axis=1), strict=True):
                values = self._picks(reading, zero)
                for n in np.flatnonzero(own.any(axis=1)):
                    (slope,) = torch.autograd.grad(values, zero, torch.tensor(own[n]).to(values), retain_graph=True)
                    found[n] += slope.cpu().numpy()
                    self._engine.tokens_read += len(reading.ids)
        return found

    def _picks(self, reading: Reading, bias: torch.Tensor | None) -> torch.Tensor:
        if external_spans(reading.ids):
            self._engine.require_attention_only()
        (positions, tokens), device = zip(*reading.picks, strict=True), self._engine.hf.device
        length, added = max(positions), None
        if bias is not None:
            segment = torch.full((length,), -1, device=device)
            for row, span in enumerate(reading.spans):
                segment[span.start : span.stop] = row
            reached = (torch.arange(length, device=device) >= reading.reach).float()
            added = Bias(torch.cat([bias, bias.new_zeros(1)])[segment], reached)
        ids = torch.tensor([reading.ids[:length]], device=device)
        logits = self._engine.run([p - 1 for p in positions], added, None, input_ids=ids, use_cache=False).float()
        self._engine.tokens_read += length
        return logits.log_softmax(dim=-1)[range(len(tokens)), list(tokens)]
