"""Name a user's plug-in by its code and its fields, so that an edited one never gets the old one's results.

Code is read as bytecode: that is what runs, a notebook's classes have no source file, and comments do not count.
"""

import copyreg
import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from agmr.cache.runs import Recipe
from agmr.interp.errors import InputError
from agmr.interp.records import ModelInfo, digest

_PLAIN = (type(None), bool, int, float, complex, str, bytes)


def fingerprint(plugin: object, fields: object = None) -> str:
    """A hash of the plug-in's fields and of the user's code that it reaches, with the globals that this code reads.

    The fields are what pickle would save, unless `fields` is given in their place.
    """
    owner = plugin if isinstance(plugin, FunctionType) else type(plugin)
    try:
        return _Hasher(_package(owner)).of(plugin if fields is None else (owner, fields))[:10]
    except RecursionError:
        raise InputError(
            f"the fields of {owner.__name__} are nested too deeply to key its results. "
            "Give it a __getstate__ that returns those that decide what it does."
        ) from None


def part_key(given: object, made: object) -> str:
    """What stands for a part of the loop in a key: the name of a built-in one, or else a fingerprint."""
    if isinstance(given, str) and ":" not in given:
        return given
    kind = type(made)  # our own embedder's only fields are a library's model and a cache
    return kind.__name__ + ("" if kind.__module__ == "agmr.interp.models.embedder" else f"-{fingerprint(made)}")


def env_fingerprint(env: object, recipe: Recipe) -> str:
    """Nothing for a built-in one, whose name says all. Playing changes an environment's other fields, so only those
    count that are named after a parameter of its constructor.
    """
    if _package(type(env)) == "agmr":
        return ""
    names = [prefix + name for name in inspect.signature(type(env).__init__).parameters for prefix in ("", "_")]
    made_with = (recipe.seed, sorted(recipe.options.items()))
    return fingerprint(env, ({name: getattr(env, name, None) for name in names}, made_with))


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(name).partition(".")[0]


class _Hasher:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seen: dict[int, tuple[object, str]] = {}  # it holds each value, so that no id is used again

    def of(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return digest(repr(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, "a cycle")
            self._seen[id(value)] = (value, digest(type(value).__name__, *map(self.of, self._parts(value))))
        return self._seen[id(value)][1]

    def _is_users(self, value: Any) -> bool:
        """Whether a class, a function or a module is the user's. A library's counts by its name alone."""
        if (package := _package(value)) == "agmr" or package in sys.stdlib_module_names:
            return False
        folders = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
        return package == self._package or not {"site-packages", "dist-packages"} & set(folders)

    def _parts(self, value: Any) -> Iterator[object]:
        if isinstance(value, ModuleType):
            yield value.__name__
        elif isinstance(value, type | FunctionType):
            yield value.__qualname__
            if self._is_users(value):
                yield from _class_parts(value) if isinstance(value, type) else self._function_parts(value)
            elif isinstance(value, FunctionType):  # such as a library's decorator around the user's function
                yield _closure(value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names, value.co_exceptiontable)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property):
            yield from (value.fget, value.fset)
        elif isinstance(value, cached_property):
            yield value.func
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.of, value))
        elif type(value) in (list, tuple):
            yield from value
        elif type(value) is dict:
            yield from (part for pair in value.items() for part in pair)
        elif isinstance(info := inspect.getattr_static(value, "info", None), ModelInfo):
            yield info.identity
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield from (value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest())
        elif hasattr(type(value), "data_ptr") and hasattr(value, "detach"):  # a tensor's pickle holds its address
            yield hashlib.sha256(value.detach().cpu().double().numpy().tobytes()).hexdigest()
        else:
            yield from (type(value), getattr(value, "__wrapped__", None), _pickled_state(value))

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__, _closure(function))
        steps = list(_instructions(function.__code__))
        attributes = sorted({step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")})
        read = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        values, modules = [function.__globals__.get(name) for name in read], set[ModuleType]()
        for value in values:  # which grows by what is read from the user's modules, as in `helpers.LIMIT`
            yield value
            if isinstance(value, ModuleType) and value not in modules and self._is_users(value):
                modules.add(value)
                values += (vars(value)[name] for name in attributes if name in vars(value))


def _class_parts(kind: type) -> Iterator[object]:
    yield kind.__bases__
    yield {name: member for name, member in vars(kind).items() if name[:2] != "__" or inspect.isfunction(member)}


def _closure(function: FunctionType) -> list[object]:
    contents = []
    for cell in function.__closure__ or ():
        try:
            contents.append(cell.cell_contents)
        except ValueError:  # a variable that has no value yet
            contents.append(None)
    return contents


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _pickled_state(value: Any) -> object:
    """Of what cannot be pickled, such as a lock or a client, whatever attributes it has."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        state = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        return dict(value) if isinstance(value, Mapping) else getattr(value, "__dict__", None)
    return state if isinstance(state, str) else (*state[:3], *(items and list(items) for items in state[3:5]))
