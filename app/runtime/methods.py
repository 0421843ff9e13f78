"""The methods that `eval` compares, each as a way to learn from training tasks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agmr.app.runtime.guided import SEARCHES
from agmr.app.runtime.runner import Runner, make_parts
from agmr.app.setup.endpoints import make_endpoint
from agmr.app.setup.settings import Settings
from agmr.cache.runs import Played, Run
from agmr.interp.protocols import Refiner, Writer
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


def learner(method: str, runner: Runner, run: Run, tasks: Sequence[Task]) -> Loop:
    runner = replace(runner, settings=replace(runner.settings, **_VARIANTS.get(method, {})))
    loop = runner.loop(run, tasks)
    if method == "agmr-rules":
        reflector, refiner = make_parts(runner.settings, runner.agent.model, runner.abilities, runner.store)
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


def author(method: str, settings: Settings) -> str:
    """Who writes a method's memory, if anyone does: a language model, rules, or the user's own refiner."""
    # Reports are shared, and a program's arguments may hold a key.
    language_model = settings.endpoint_model or "".join((settings.endpoint or "").split()[:1])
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
