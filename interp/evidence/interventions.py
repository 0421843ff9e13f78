"""Ways to change what the model attends to. Another is a subclass of `Intervention`, which `margins` takes as it is."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import cast

from agmr.interp.context.prompt import Prompt
from agmr.interp.context.splice import edit_episode
from agmr.interp.errors import InputError
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Edit, Episode, Steering


class Intervention:
    def shown(self, episode: Episode) -> Episode:
        """The episode that the model reads."""
        return episode

    def bias(self, prompt: Prompt) -> dict[int, float]:
        """What every head adds to the attention score of a token, by its position."""
        return {}

    def applied(self, model: Model, prompt: Prompt) -> AbstractContextManager[None]:
        """Within the block, the model reads this prompt, and whatever goes on from it, under the bias."""
        return steerable(model).steered(bias) if (bias := self.bias(prompt)) else nullcontext()


UNCHANGED = Intervention()


@dataclass(frozen=True)
class SegmentBias(Intervention):
    """A bias on each named segment's scored tokens. A positive one boosts the segment, and None masks it."""

    steering: Steering

    def bias(self, prompt: Prompt) -> dict[int, float]:
        spans = ((prompt.segments.get(id_, ()), -math.inf if b is None else b) for id_, b in self.steering)
        return {position: b for span, b in spans if b for position in span}

    def __str__(self) -> str:
        return ", ".join(f"{id_} masked" if bias is None else f"{id_} {bias:+g}" for id_, bias in self.steering)


@dataclass(frozen=True)
class Removal(Intervention):
    """The segments' text and observations are cut from the prompt."""

    segments: Sequence[str]

    def shown(self, episode: Episode) -> Episode:
        return edit_episode(episode, [Edit("prune", id_) for id_ in self.segments])


def masking(segments: Sequence[str]) -> SegmentBias:
    return SegmentBias(tuple((id_, None) for id_ in segments))


def steerable(model: Model) -> Steerable:
    if not hasattr(model, "gradient"):
        raise InputError(f"{model.info.name} takes no bias on its attention: this needs a model from load_model")
    return cast(Steerable, model)
