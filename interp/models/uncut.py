"""Scores and gradients from one forward pass for each reading."""

from dataclasses import replace

import torch

from agmr.interp.models.whole import WholeScorer
from agmr.interp.records import Reading


class UncutScorer(WholeScorer):
    """Under the user's hooks, a gradient's pass does not stop at the last token that predicts a pick."""

    def _picks(self, reading: Reading, bias: torch.Tensor) -> torch.Tensor:
        return super()._picks(replace(reading, picks=[*reading.picks, (len(reading.ids), 0)]), bias)[:-1]
