"""Scores and gradients for a model with recurrent layers, whose readings cannot share stored keys and values."""

from collections.abc import Sequence

import numpy as np
import torch

from agmr.interp.context.external import external_spans
from agmr.interp.models.engine import Bias, Engine
from agmr.interp.models.scorer import frozen
from agmr.interp.models.tree import token_rows
from agmr.interp.records import Floats, Reading


class WholeScorer:
    """Scores go through the engine's KV cache. A gradient takes a pass for each reading, and holds its activations."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def score(self, readings: Sequence[Reading], bias: Sequence[float]) -> list[Floats]:
        found = []
        for reading in readings:
            by_position = {p: value for span, value in zip(reading.spans, bias, strict=False) for p in span}
            with self._engine.steered(by_position | dict.fromkeys(reading.hidden, -np.inf), reading.reach):
                found.append(self._engine.log_probs(reading.ids, reading.picks))
        return found

    def gradient(self, readings: Sequence[Reading], weights: Floats) -> Floats:
        zero = torch.zeros(len(readings[0].spans), device=self._engine.hf.device, requires_grad=True)
        found = np.zeros((len(weights), len(zero)), np.float32)
        ends = np.cumsum([len(reading.picks) for reading in readings])
        with torch.enable_grad(), frozen(self._engine.hf):
            for reading, part in zip(readings, np.split(weights, ends[:-1], axis=1), strict=True):
                values = self._picks(reading, zero)
                for n in np.flatnonzero(part.any(axis=1)):
                    (slope,) = torch.autograd.grad(values, zero, torch.tensor(part[n]).to(values), retain_graph=True)
                    found[n] += slope.cpu().numpy()
                    self._engine.tokens_read += len(reading.ids)
        return found

    def _picks(self, reading: Reading, bias: torch.Tensor) -> torch.Tensor:
        if external_spans(reading.ids):
            self._engine.require_attention_only()
        positions, tokens = zip(*reading.picks, strict=True)
        ids, _, segment, reached, *_ = token_rows(reading).T
        inputs = {"input_ids": torch.as_tensor(ids, device=bias.device)[None], "use_cache": False}
        added = Bias.on_segments(bias, segment, reached)
        logits = self._engine.run([p - 1 for p in positions], added, None, **inputs).float()
        self._engine.tokens_read += len(ids)
        return logits.log_softmax(dim=-1)[range(len(tokens)), list(tokens)]
