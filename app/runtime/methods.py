"""The methods that `eval` compares, each as a way to learn from training tasks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agmr.app.runtime.guided import SEARCHES
from agmr.app.runtime.runner import Runner
from agmr.app.setup.endpoints import make_endpoint
from agmr.cache.runs import Played, Run
from agmr.interp.protocols import Writer
from agmr.interp.records import Task
from agmr.interp.repair.controls import Blinded, shuffled, text_only
from agmr.interp.repair.loop import Loop
from agmr.interp.repair.rivals import Cheatsheet, Reflexion, Retry, Trajectories, Workflows

_WRITERS = {"awm": Workflows, "dc": Cheatsheet, "reflexion": Reflexion}
_CONTROLS = {"text-only": text_only, "shuffled": shuffled}
_GATES: dict[str, dict[str, Any]] = {
    "agmr": {},
    "agmr-strict": {"gate": "strict"},
    "agmr-confirmed": {"confirm": True},
    "agmr-gain": {"gate": "gain"},
}
METHODS = ("none", "traj", *_WRITERS, *_GATES, *_CONTROLS, "retry", *SEARCHES)


def learner(method: str, runner: Runner, run: Run, tasks: Sequence[Task]) -> Loop:
    runner = replace(runner, settings=replace(runner.settings, **_GATES.get(method, {})))
    loop = runner.loop(run, tasks)
    if method == "traj":
        return Trajectories(**vars(loop))
    if method in _WRITERS:
        return _WRITERS[method](**vars(loop), writer=_writer(runner))
    if method == "retry":
        return Retry(**vars(loop), resample=partial(runner.play, run, Played("train")))
    if method in _CONTROLS:
        # Episodes are shared among methods, so a control's findings stay with its trials.
        return replace(loop, refiner=Blinded(loop.refiner, _CONTROLS[method]), diagnosed=lambda _: None)
    return loop


def _writer(runner: Runner) -> Writer:
    from agmr.interp.repair.writers import LLMWriter, LocalWriter

    if runner.settings.refiner == "llm":
        return LLMWriter(make_endpoint(runner.settings, runner.store))
    return LocalWriter(runner.reflector)
