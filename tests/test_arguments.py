"""No public function answers a wrong argument with a bare TypeError."""

import inspect
import pickle
from functools import wraps
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import SAMPLES, ScriptedModel, scripted_settings

import agmr
from agmr.interp.arguments import checked

PUBLIC = {name: getattr(agmr, name) for name in agmr.__all__}
FUNCTIONS = [name for name, found in PUBLIC.items() if inspect.isfunction(found)]
RECORDS = [name for name, found in PUBLIC.items() if hasattr(found, "__dataclass_fields__")]
WRONG = object()


def call(function, **arguments):
    if hasattr(found := function(**arguments), "__enter__"):
        with found:
            pass


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_public_function_names_its_wrong_argument(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, parameters = PUBLIC[name], inspect.signature(PUBLIC[name]).parameters
    with pytest.raises(agmr.AgmrError, match=f"{name}: there is no argument 'colour'"):
        call(function, colour=1)
    with pytest.raises(agmr.AgmrError):
        call(function, **dict.fromkeys(parameters, WRONG))
    assert pickle.loads(pickle.dumps(function)) is function

    # Wherever in its work the function fails, each parameter can be found at fault, and only if it is.
    failing = checked(wraps(function)(lambda **_: len(None)))
    right = {p.name: Mock() if p.default is p.empty else p.default for p in parameters.values()}
    with pytest.raises(TypeError, match="NoneType") as own:
        call(failing, **right)
    assert not isinstance(own.value, agmr.AgmrError)
    for parameter in (p.name for p in parameters.values() if p.annotation != "Any"):
        with pytest.raises(agmr.AgmrError, match=f"{name}: `{parameter}` must be"):
            call(failing, **right | {parameter: WRONG})


@pytest.mark.parametrize("name", RECORDS)
def test_every_public_record_names_a_field_that_it_lacks(name):
    with pytest.raises(agmr.AgmrError, match=f"{name}: there is no argument 'colour'"):
        PUBLIC[name](colour=1)


def test_common_mistakes(tiny, tmp_path):
    log, how = SAMPLES / "desk.json", {"model": tiny, "heads": "0-1"}
    results = agmr.analyze(log, **how)
    loop = {"model": ScriptedModel(), "store": tmp_path, "tasks": 1}
    for mistake, message in [
        (lambda: agmr.figure(results), r"`episode` must be str \| Analysis.*and is the list \[<Result"),
        (lambda: agmr.analyze(log, model=tiny, head="0-1"), "Use 'heads'"),
        (lambda: agmr.analyze(log, tiny), r"too many positional arguments\. It takes \(path_or_messages, \*, model"),
        (lambda: agmr.analyze(log, model=tiny, heads=(0, 1)), r"`heads` must be .* the tuple \(0, 1\)"),
        (lambda: agmr.analyze(log, step="1", **how), "`step` must be"),
        (lambda: agmr.ablate(results[0], model=tiny, progress=lambda done: None), "`progress` must be"),
        (lambda: agmr.refine(settings=scripted_settings(retries="3"), **loop), "`settings.retries` must be int"),
        (lambda: call(tiny.hooks, fwd_hooks=("blocks.0.attn.hook_z", print)), "`fwd_hooks` must be"),
        (lambda: call(tiny.hooks, fwd_hooks=[("blocks.0.attn.hook_z", 3)]), "each hook is a pair"),
        (lambda: agmr.read_logs([{"role": "user", "content": print}]), "JSON values"),
        (lambda: results[0].scaled("raw", heads=3), "`heads` must be"),
    ]:
        with pytest.raises(agmr.AgmrError, match=message):
            mistake()


def test_an_error_in_the_users_own_code_stays_theirs(tiny):
    def progress(done, total, message):
        raise TypeError("mine")

    with pytest.raises(TypeError, match=r"^mine$"):  # the arguments only act like their types
        agmr.analyze(SAMPLES / "desk.json", model=tiny, heads=[[0, np.int64(1)]], progress=progress)
    with pytest.raises(TypeError, match=r"^mine$"), agmr.record(tiny, heads="0-1", memory_tools=None):
        progress(0, 0, "")
