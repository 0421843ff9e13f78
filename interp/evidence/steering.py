"""Steering: a bias on the attention scores of a segment's tokens. Positive boosts it, and a mask hides it."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import cast

from agmr.interp.context.prompt import Prompt
from agmr.interp.errors import InputError
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Steering


def steerable(model: Model) -> Steerable:
    if not hasattr(model, "gradient"):
        raise InputError(f"{model.info.name} takes no bias on its attention: this needs a model from load_model")
    return cast(Steerable, model)


def steered(model: Model, prompt: Prompt, steering: Steering) -> AbstractContextManager[None]:
    """Within the block, the model reads this prompt, and whatever goes on from it, under the steering."""
    bias = {j: -math.inf if b is None else b for id_, b in steering for j in prompt.segments.get(id_, ())}
    return steerable(model).steered(bias) if steering else nullcontext()


def describe_steering(steering: Steering) -> str:
    return ", ".join(f"{id_} masked" if bias is None else f"{id_} {bias:+g}" for id_, bias in steering)
