"""Inside a block of hooks, the user's own calls of their model run on the modules that have the hooks."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial, update_wrapper
from typing import Any
from unittest.mock import patch

from torch.nn import Module

from agmr.interp.errors import InputError
from agmr.interp.models.engine import Engine, Hooks


class _StandIn:
    """Takes a method's place for the length of a block. A copy of the model gets the method itself."""

    def __init__(self, method: Callable[..., Any], call: Callable[..., Any], owner: Any) -> None:
        update_wrapper(self, method)  # `generate` reads the signature of `forward`
        self.method, self.call, self.owner = method, call, owner

    def __call__(self, *arguments: Any, **how: Any) -> Any:
        return self.call(*arguments, **how)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.method, memo)


def replaced(target: Any, name: str, call: Callable[..., Any], owner: Any = None) -> AbstractContextManager[Any]:
    return patch.object(target, name, _StandIn(getattr(target, name), call, owner))


@contextmanager
def diverted(owner: Any, models: Iterable[Any], engine: Engine) -> Iterator[None]:
    """The forward passes of these transformers `models` go to the engine's, which has the same weights."""
    hooked = engine.hf.forward

    def forward(*arguments: Any, **how: Any) -> Any:
        with engine.live_hooks():
            return hooked(*arguments, **how)

    with ExitStack() as stack:
        for hf in models:
            stack.enter_context(replaced(hf, "forward", forward, owner))
            if engine.reads_whole:
                stack.enter_context(replaced(hf, "generate", _uncached(hf.generate)))
        yield


@contextmanager
def hooked_bridge(bridge: Any, fwd_hooks: Hooks, whole: bool) -> Iterator[None]:
    generate = partial(bridge.generate, use_past_kv_cache=False) if whole else bridge.generate
    with ExitStack() as stack:
        try:
            stack.enter_context(bridge.hooks(fwd_hooks=list(fwd_hooks)))
        except KeyError as error:
            raise InputError(f"{error.args[0]} `model.bridge.hook_dict` has the names of the hook points.") from error
        stack.enter_context(replaced(bridge, "generate", generate))
        yield


def diverter(hf: Any) -> Any:
    """The model from `load_model` in whose block of hooks a transformers model or a bridge is now, or None."""
    hf = getattr(hf, "original_model", hf)
    forwards = (vars(module).get("forward") for module in hf.modules()) if isinstance(hf, Module) else ()
    return next((forward.owner for forward in forwards if isinstance(forward, _StandIn)), None)


def _uncached(generate: Callable[..., Any]) -> Callable[..., Any]:
    """With a KV cache, a hook would see each new token alone, at position 0."""

    def call(*arguments: Any, **how: Any) -> Any:
        how.pop("past_key_values", None)
        if how.get("generation_config") is not None and "use_cache" not in how:  # transformers wants one of the two
            how["generation_config"] = copy.copy(how["generation_config"])
            how["generation_config"].use_cache = False
        else:
            how["use_cache"] = False
        return generate(*arguments, **how)

    return call
