"""Scores and gradients from one forward pass for each reading."""

from dataclasses import replace

import torch

from agmr.interp.models.footprint import require_gradient_fits
from agmr.interp.models.whole import WholeScorer
from agmr.interp.records import Reading


class UncutScorer(WholeScorer):
    """A gradient's pass is checked for room. Under the user's hooks, it goes on to the reading's last token."""

    def _picks(self, reading: Reading, bias: torch.Tensor) -> torch.Tensor:
        engine, length = self._engine, len(reading.ids)
        require_gradient_fits(engine.hf, length, length, 0, engine.computes_patterns())
        if not engine.reads_whole:
            return super()._picks(reading, bias)
        return super()._picks(replace(reading, picks=[*reading.picks, (len(reading.ids), 0)]), bias)[:-1]
