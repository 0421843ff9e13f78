"""Environments, reflectors and refiners, by built-in name or by dotted path (`my_pkg:MyEnv`)."""

from __future__ import annotations

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from agmr.app.setup.endpoints import make_endpoint
from agmr.app.setup.settings import ENVIRONMENTS, Settings
from agmr.cache.store import Store
from agmr.interp.envs.scienceworld.routes import routes
from agmr.interp.envs.webshop.purchase import bad_purchase
from agmr.interp.errors import InputError
from agmr.interp.importers.validation import validated
from agmr.interp.protocols import Environment, Model, Refiner, Reflector
from agmr.interp.repair.gates import Gate

_REFLECTORS = {"local": "agmr.interp.repair.reflector:LocalReflector", "llm": "agmr.interp.repair.llm:LLMReflector"}
_REFINERS = {"local": "agmr.interp.repair.refiner:LocalRefiner", "llm": "agmr.interp.repair.llm:LLMRefiner"}

# The types of option that are checked, each after its text, since many modules leave their annotations unevaluated.
_SHAPES: dict[str, Any] = {
    "int": int,
    "int | None": int | None,
    "float": float,
    "bool": bool,
    "PositiveInt": PositiveInt,
    "PositiveFloat": PositiveFloat,
    "NonNegativeFloat": NonNegativeFloat,
    "Mapping[str, str]": dict[str, str],
}


def make_env(env: str | Environment, seed: int = 0, options: Mapping[str, Any] | None = None) -> Environment:
    """A named environment gets `seed` if it takes one, and `options` as keyword arguments."""
    made: Environment = _make("environment", env, ENVIRONMENTS, Environment, {"seed": lambda: seed}, options or {})
    return made


def make_reflector(settings: Settings, model: Model, store: Store | None = None) -> Reflector:
    offered = _offer(settings, model, store)
    return cast(Reflector, _make("reflector", settings.reflector, _REFLECTORS, Reflector, offered, {}))


def make_refiner(settings: Settings, model: Model | None = None, store: Store | None = None) -> Refiner:
    return cast(Refiner, _make("refiner", settings.refiner, _REFINERS, Refiner, _offer(settings, model, store), {}))


def make_gate(gate: str | Gate) -> Gate:
    return cast(Gate, _make("gate", gate, {}, Gate, {}, {}))


def make_method(method: object, settings: Settings, model: Model, store: Store) -> Any:
    """A user's method, which is a refiner, a reflector or both."""
    return _make("method", method, {}, object, _offer(settings, model, store), {})


def _offer(settings: Settings, model: Model | None, store: Store | None) -> dict[str, Any]:
    readers = {"routes": lambda: routes, "hindsight": lambda: bad_purchase}
    return {"model": lambda: model, "endpoint": lambda: make_endpoint(settings, store), **readers}


def resolve(what: str, name: str, built_in: Mapping[str, str]) -> Any:
    if name not in built_in and ":" not in name:
        raise InputError(f"unknown {what} {name!r}: use {' or '.join([*built_in, 'your own, as my_pkg:name'])}")
    if name not in built_in and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # a console script, unlike `python -m`, does not look there
    try:
        return pkgutil.resolve_name(built_in.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the {what} {name}: {error}") from error


def arguments_for(factory: Any, offered: Mapping[str, Callable[[], Any]], options: Mapping[str, Any]) -> dict[str, Any]:
    """Each of `offered` that the factory names, and the options in the types it asks for: a shell may quote one."""
    parameters = inspect.signature(factory).parameters
    arguments = {name: get() for name, get in offered.items() if name in parameters} | dict(options)
    for name in options.keys() & parameters.keys():
        annotation = parameters[name].annotation
        if (shape := _SHAPES.get(annotation) if isinstance(annotation, str) else annotation) in _SHAPES.values():
            arguments[name] = validated(shape, options[name], f"the option {name}={options[name]}")
    return arguments


def _make(
    what: str,
    given: Any,
    built_in: Mapping[str, str],
    protocol: type,
    offered: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Any:
    made = given
    if isinstance(given, str):
        factory = resolve(what, given, built_in)
        try:
            arguments = arguments_for(factory, offered, options)
            inspect.signature(factory).bind(**arguments)
        except TypeError as error:
            raise InputError(f"cannot make the {what} {given}: {error}") from error
        made = factory(**arguments)
    needed = [*getattr(protocol, "__annotations__", {}), *(name for name in vars(protocol) if name[0] != "_")]
    if missing := [name for name in needed if not hasattr(made, name)]:
        raise InputError(f"the {what} {type(made).__name__} lacks {', '.join(missing)}")
    return made
