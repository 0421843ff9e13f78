"""The methods that `eval` compares, each as a way to learn from training tasks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from agmr.app.runtime.guided import SEARCHES
from agmr.app.runtime.runner import Runner, with_labels
from agmr.app.setup.endpoints import make_endpoint
from agmr.app.setup.plugins import make_refiner, make_reflector, resolve
from agmr.app.setup.policies import POLICIES, VERIFIED, check_options, is_system, policy_names
from agmr.app.setup.settings import Settings
from agmr.cache.runs import Played, Run
from agmr.interp.errors import InputError, install_advice
from agmr.interp.policies.policy import Policy
from agmr.interp.protocols import Refiner, Reflector, Writer
from agmr.interp.records import Task
from agmr.interp.repair.controls import Blinded, shuffled, text_only
from agmr.interp.repair.llm import LLMRefiner
from agmr.interp.repair.loop import Loop
from agmr.interp.repair.rivals import Cheatsheet, Reflexion, Retry, Trajectories, Workflows
from agmr.interp.repair.writers import LLMWriter, LocalWriter

_WRITERS = {"awm": Workflows, "dc": Cheatsheet, "reflexion": Reflexion}
_CONTROLS = {"text-only": text_only, "shuffled": shuffled}
_VARIANTS: dict[str, dict[str, Any]] = {
    "agmr": {},
    "agmr-strict": {"gate": "strict"},
    "agmr-confirmed": {"confirm": True},
    "agmr-gain": {"gate": "gain"},
    "agmr-paper": {"gate": "paper"},
    "agmr-rules": {"reflector": "local", "refiner": "local"},
}
METHODS = ("none", "traj", *_WRITERS, *_VARIANTS, *_CONTROLS, "retry", *SEARCHES)
BASELINES = ("none", "traj", *_WRITERS, "retry", "gepa")  # they never read C
Method = str | Refiner | Reflector | Policy
Methods = Method | Sequence[Method] | Mapping[str, Method]


def named_methods(methods: Methods, settings: Settings) -> dict[str, Method]:
    """The methods by the names of their rows, checked as far as that needs no model."""
    if isinstance(methods, Mapping):
        pairs = [(str(name), method) for name, method in methods.items()]
    else:
        listed = methods.split(",") if isinstance(methods, str) else methods
        pairs = [
            (method.strip(), method.strip()) if isinstance(method, str) else (type(method).__name__, method)
            for method in (listed if isinstance(listed, Iterable) else [listed])
        ]
    named = dict(pairs)
    for name, method in pairs or [("", "")]:
        if isinstance(method, type):
            raise InputError(f"the method {method.__name__} is a class: give an object, as {method.__name__}()")
        if not (method in METHODS or is_loop_part(method) or is_policies(method)):
            raise InputError(
                f"cannot evaluate the method {name!r}: choose among {', '.join(METHODS)}; or give your own refiner, "
                f"reflector or policy, as my_pkg:Mine; or join policies with +, among {', '.join(POLICIES)} and "
                f"{VERIFIED}"
            )
        if name != method and (name in METHODS or method in METHODS):
            raise InputError(f"the row {name!r} would be misnamed: a built-in method has its own name, and it alone")
        if named[name] != method:
            raise InputError(f'two methods are called {name}: name each, as methods={{"low": ..., "high": ...}}')
    systems = [method for method in named.values() if is_policies(method)]
    if not systems and (settings.policy_options or settings.library):
        raise InputError("policy options and library files are for methods that are made of policies, such as hybrid")
    if settings.agent_endpoint and any("kv" in policy_names(name) for name in systems if isinstance(name, str)):
        raise InputError("kv puts keys and values into this process's model, so it cannot play on --agent-endpoint")
    if "gepa" in named and not find_spec("gepa"):
        raise InputError(f"gepa is an extra. {install_advice('gepa')}")
    check_options([system if isinstance(system, str) else "vector" for system in systems], settings.policy_options)
    return named


def is_loop_part(method: Method) -> bool:
    """Whether it is a user's refiner or reflector, or the dotted path of such a class."""
    return isinstance(_resolved(method), Refiner | Reflector)


def is_policies(method: Method) -> bool:
    if isinstance(found := _resolved(method), type):
        return issubclass(found, Policy)
    return isinstance(method, Policy) or (isinstance(method, str) and is_system(method))


def _resolved(method: Method) -> object:
    return resolve("method", method, {}) if isinstance(method, str) and ":" in method and "+" not in method else method


def own_learner(part: object, runner: Runner, run: Run, tasks: Sequence[Task]) -> Loop:
    """The loop of `agmr`, with the user's refiner, reflector or both in the place of ours."""
    reflector = with_labels(part, runner.abilities) if isinstance(part, Reflector) else runner.reflector
    refiner = part if isinstance(part, Refiner) else runner.refiner
    return replace(runner.loop(run, tasks), reflector=reflector, refiner=refiner, diagnosed=lambda _: None)


def learner(method: str, runner: Runner, run: Run, tasks: Sequence[Task]) -> Loop:
    runner = replace(runner, settings=replace(runner.settings, **_VARIANTS.get(method, {})))
    loop = runner.loop(run, tasks)
    if method == "agmr-rules":
        reflector = with_labels(make_reflector(runner.settings, runner.agent.model), runner.abilities)
        refiner = make_refiner(runner.settings)
        return replace(loop, reflector=reflector, refiner=refiner, diagnosed=lambda _: None)
    if method == "traj":
        return Trajectories(**vars(loop))
    if method in _WRITERS:
        return _WRITERS[method](**vars(loop), writer=_writer(runner))
    if method == "retry":
        return Retry(**vars(loop), resample=partial(runner.play, run, Played("train")))
    if method in _CONTROLS:
        # Episodes are shared among methods, so a control's findings stay with its trials.
        return replace(loop, refiner=_blinded(loop.refiner, method), diagnosed=lambda _: None)
    return loop


def author(method: Method, settings: Settings) -> str:
    """Who writes a method's memory, if anyone does: a language model, rules, or the user's own refiner."""
    # Reports are shared, and a program's arguments may hold a key.
    language_model = settings.endpoint_model or "".join((settings.endpoint or "").split()[:1])
    if is_loop_part(method):
        return method if isinstance(method, str) else type(method).__name__
    if method == "gepa":
        return language_model or "the agent's model"
    if method in (*SEARCHES, "agmr-rules"):
        return "rules"
    if method not in (*_WRITERS, *_VARIANTS, *_CONTROLS):
        return ""
    if settings.refiner == "llm":
        return language_model
    if method in _WRITERS or settings.refiner == "local":
        return "rules"
    return settings.refiner if isinstance(settings.refiner, str) else type(settings.refiner).__name__


def _blinded(refiner: Refiner, control: str) -> Refiner:
    """A language model can do without C. Thresholds need something in its place."""
    if control == "text-only" and isinstance(refiner, LLMRefiner):
        return replace(refiner, thresholds=None)
    return Blinded(refiner, _CONTROLS[control])


def _writer(runner: Runner) -> Writer:
    if runner.settings.refiner == "llm":
        return LLMWriter(make_endpoint(runner.settings, runner.store))
    return LocalWriter(runner.reflector)
