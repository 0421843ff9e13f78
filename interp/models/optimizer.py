"""The objectives that train a small network, climbed by Adam.

It runs on the CPU: the networks have about a hundred weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from agmr.interp.learning.network import Decision, Network, forward

_CLIP = 0.2
_KL = 0.02
_DECAY = 0.5  # of the squared weights, against the summed log-likelihood
_NO_OPTION = -1e4  # the score of padding
Objective = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # of log-probabilities, and the weights end to end


def clipped_objective(ratio: torch.Tensor, advantage: torch.Tensor) -> torch.Tensor:
    """A decision earns nothing more once its probability has moved by `_CLIP` in the right direction."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantage)


class Adam:
    def reinforce(self, network: Network, decisions: Sequence[Decision], advantages: Sequence[float]) -> Network:
        rows, present, chosen = _padded(decisions)
        old, advantage = _log_probs(_tensors(network), rows, present).detach(), torch.tensor(advantages)

        def objective(new: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
            ratio, divergence = ((new - old) * chosen).sum(1).exp(), (old.exp() * (old - new)).sum(1)
            return (clipped_objective(ratio, advantage) - _KL * divergence).mean()

        return _climb(network, rows, present, objective, steps=40, rate=0.02)

    def fit(self, network: Network, decisions: Sequence[Decision]) -> Network:
        rows, present, target = _padded(decisions)

        def objective(new: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
            return (new * target).sum() - _DECAY * weights.square().sum()

        return _climb(network, rows, present, objective, steps=200, rate=0.05)


def _climb(
    network: Network, rows: torch.Tensor, present: torch.Tensor, objective: Objective, steps: int, rate: float
) -> Network:
    weights = _tensors(network)
    adam = torch.optim.Adam(weights.values(), rate, maximize=True)
    with torch.enable_grad():
        for _ in range(steps):
            adam.zero_grad()
            flat = torch.cat([tensor.ravel() for tensor in weights.values()])
            objective(_log_probs(weights, rows, present), flat).backward()
            adam.step()
    return replace(network, weights={name: tensor.detach().numpy() for name, tensor in weights.items()})


def _tensors(network: Network) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(values, requires_grad=True) for name, values in network.weights.items()}


def _padded(decisions: Sequence[Decision]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The features, which options exist, and the targets, each as [decision, option, ...]."""
    parts = zip(*((one.rows, np.ones(len(one.rows), bool), one.target) for one in decisions), strict=True)
    rows, present, targets = (pad_sequence(list(map(torch.tensor, part)), batch_first=True) for part in parts)
    return rows, present, targets


def _log_probs(weights: dict[str, torch.Tensor], rows: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    return torch.where(present, forward(weights, rows), _NO_OPTION).log_softmax(dim=1)
