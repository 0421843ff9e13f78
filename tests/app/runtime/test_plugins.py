"""A user's parts: each is keyed by its code and its fields, and a method of theirs stands beside ours."""

import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from helpers import ScriptedModel, WordEmbedder, scripted_settings

import agmr
from agmr.app.setup.fingerprint import fingerprint
from agmr.interp.errors import InputError
from agmr.interp.repair.refiner import LocalRefiner

SOURCE = """
import functools, re
from dataclasses import dataclass
LIMIT, WORDS = 1, {"a", "b", "c", "d"}
@functools.cache
def helper(): return 2
def closed(n): return lambda: n
class Base:
    def inherited(self): return 3
@dataclass
class Mine(Base):
    threshold: float = 0.4
    level = 5
    call = staticmethod(closed(6))
    pattern = re.compile("seven")
    @property
    def eight(self): return 8
    def run(self, by=9):  # a remark
        return [LIMIT + helper() + other.VALUE + 11 for word in WORDS if word in {"x", "y", "z"}]
"""


def mine(source=SOURCE, value=10):
    """As in a notebook, the class has no file."""
    other = ModuleType("other")
    other.VALUE = value
    exec(source, space := {"__name__": "__main__", "other": other})
    return space["Mine"]()


@pytest.mark.parametrize("old", ["= 1,", "n 2", "n 3", "0.4", "= 5", "(6", "seven", "n 8", "=9", "+ 11", '"d', '"z'])
def test_an_edit_anywhere_in_the_code_that_a_plugin_reaches_changes_its_key(old):
    new = re.sub(r"(\d+|[a-z]+)(,?)$", r"\g<1>7\2", old)
    assert SOURCE.count(old) == 1 and fingerprint(mine(SOURCE.replace(old, new))) != fingerprint(mine())


def test_a_key_outlasts_comments_and_processes_but_not_another_modules_value():
    assert fingerprint(mine(f"\n\n{SOURCE.replace('a remark', 'another')}")) == fingerprint(mine())
    assert fingerprint(mine(value=12)) != fingerprint(mine())
    code = f"{SOURCE}\nfrom agmr.app.setup.fingerprint import fingerprint\nprint(fingerprint(Mine()))"
    run = partial(subprocess.check_output, [sys.executable, "-c", code])
    assert run(env=os.environ | {"PYTHONHASHSEED": "1"}) == run(env=os.environ | {"PYTHONHASHSEED": "2"})


def test_every_kind_of_field_counts(tiny):
    import torch

    def key(value):
        plugin = mine()
        plugin.value, plugin.itself, plugin.lock, plugin.model = value, plugin, threading.Lock(), tiny
        return fingerprint(plugin)

    def values():
        long = np.zeros(5000)
        other = np.where(np.arange(5000) == 2500, 1.0, 0)  # the two print alike
        tensors = (torch.tensor(long), torch.tensor(other))
        return [1, 1.0, "1", [1], {1: 2}, {1: 3}, Path("a"), Path("b"), partial(max, 1), partial(max, 2), long, other,
                *tensors, LocalRefiner(), agmr.Task("a", "b"), agmr.Task("a", "c")]  # fmt: skip

    keys = list(map(key, values()))
    tiny.generate([1, 2, 3], max_tokens=1)  # its KV cache is no field
    assert len(set(keys)) == len(keys) and keys == list(map(key, values()))


@dataclass(frozen=True)
class Picky(LocalRefiner):
    """Our refiner, for the patterns that it names."""

    patterns: tuple[str, ...] = ("missed",)

    def propose(self, analysis, finding, attempt):
        return super().propose(analysis, finding, attempt) if finding.pattern in self.patterns else []


def evaluate(store, methods="agmr", env="runbook", **changes):
    how = {"model": ScriptedModel(), "store": store, "tasks": 3, "train_tasks": 3}
    return agmr.evaluate(env, methods, settings=scripted_settings(**changes), **how)


def test_a_sweep_of_a_refiners_field_is_not_flat_and_a_resumed_run_says_what_it_reused(tmp_path, caplog):
    first = evaluate(tmp_path, refiner=Picky(patterns=()))
    assert first.methods["agmr"].reward == 0 and not caplog.messages
    second = evaluate(tmp_path, refiner=Picky())
    assert second.methods["agmr"].reward > 0 and second.run != first.run
    assert caplog.messages == [
        "Reused from the store: 0 finished training tasks and 5 other episodes. Newly played: 2 episodes."
    ]
    assert evaluate(tmp_path, refiner=Picky()) == second
    assert caplog.messages[1].startswith(f"Resuming the run {second.run}")
    assert "3 finished training tasks and 3 other episodes. Newly played: 0" in caplog.messages[2]


PLUGINS = """
import agmr
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.repair.refiner import LocalRefiner

class Refiner(LocalRefiner):
    def propose(self, *arguments):
        return super().propose(*arguments) if WORKS else []

class World(Runbook):
    def seed_memories(self):
        return [self.gold_memory(m.name) if WORKS else m for m in super().seed_memories()]

class Rewards(Runbook):
    def step(self, action):
        return agmr.Feedback("", float(WORKS), True)

class Watcher(agmr.Policy):
    def watch(self, task, library):
        return lambda scene: scene.told(agmr.Segment(f"r{len(scene.steps)}", "Go.", source="reminder")) if WORKS else scene
"""  # noqa: E501


@pytest.mark.parametrize(
    "how",
    [
        {"refiner": "edited:Refiner"},
        {"methods": "edited:Refiner"},
        {"methods": "edited:Watcher"},
        {"methods": "traj", "env": "edited:World"},
        {"methods": "traj", "env": "edited:Rewards"},
    ],
    ids=str,
)
def test_an_edited_plugin_is_run_again(how, tmp_path, monkeypatch):
    def effect(works):
        monkeypatch.setitem(sys.modules, "edited", module := ModuleType("edited"))
        exec(PLUGINS.replace("WORKS", str(works)), vars(module))
        (score,) = evaluate(tmp_path, **how).methods.values()
        return score.reminders if "Watcher" in str(how) else score.reward

    assert effect(False) == 0 < effect(True)


def test_built_in_parts_keep_the_keys_that_stores_have(tmp_path, monkeypatch):
    monkeypatch.setattr("agmr.app.runtime.runner.as_embedder", lambda name: WordEmbedder())
    how = {"model": ScriptedModel(), "store": tmp_path, "settings": scripted_settings(embedder="words")}
    found = agmr.evaluate("runbook", "traj,agmr,hybrid+remind-always", tasks=1, train_tasks=1, **how)
    assert [row.episode for row in found.rows] == ["bedc752784db308c", "a7eb68e55b45ce4d", "df6b23217f2cf1b7"]
    assert {name.partition(".")[0] for name in agmr.open_store(tmp_path).memories.names()} == {
        "runbook-0-seeds",
        *(f"eval-cf321412ee-{method}" for method in ("traj", "agmr", "hybrid-remind-always-236dc0")),
    }


def test_a_users_methods_have_their_own_rows_and_paired_gains_over_ours(tmp_path, caplog):
    class Blind:
        def reflect(self, episode):
            return agmr.Reflection()

    class Nothing(agmr.Policy):
        def read(self, request, library, found):
            return []

    ours = evaluate(tmp_path, "traj,agmr")
    found = evaluate(tmp_path, ["traj", "agmr", Picky(), Blind(), Nothing()])
    assert "3 finished training tasks" in caplog.text and found.methods["agmr"] == ours.methods["agmr"]
    rewards = {name: round(score.reward) for name, score in found.methods.items()}
    assert rewards == {"traj": 0, "agmr": 100, "Picky": 33, "Blind": 0, "Nothing": 0}
    picky = found.methods["Picky"]
    assert (round(picky.gain), round(picky.gain_over_agmr), picky.written_by) == (33, -67, "Picky")
    assert picky.gain_over_agmr_interval == (-100, 0) and "gain over agmr" in found._repr_html_()
    swept = evaluate(tmp_path, {"never": Picky(patterns=()), "missed": Picky()})
    assert [round(score.reward) for score in swept.methods.values()] == [0, 33]


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ([Picky(), Picky(patterns=())], "two methods are called Picky"),
        ({"agmr": Picky()}, "misnamed"),
        ({"ours": "agmr"}, "misnamed"),
        ([Picky], r"is a class: give an object, as Picky\(\)"),
        (["agmr", 3], "cannot evaluate the method 'int'"),
        ([], "cannot evaluate"),
        ("no_such_module:Mine", "cannot import the method"),
        ("json:JSONDecoder", "cannot evaluate the method 'json:JSONDecoder'"),
    ],
)
def test_a_wrong_method_is_refused_before_a_model_loads(methods, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        agmr.evaluate("runbook", methods, model="no/such-model", store=tmp_path)


def test_the_command_line_takes_a_users_method(cli, monkeypatch):
    monkeypatch.setattr("agmr.app.runtime.runner.as_model", lambda name: ScriptedModel())
    monkeypatch.setattr("agmr.app.runtime.runner.as_embedder", lambda name: WordEmbedder())
    monkeypatch.setattr("agmr.app.runtime.runner._BATCH", 1)
    command = ("eval", "--methods", "agmr,test_plugins:Picky", "--heads", "0-0", "--tasks", 2, "--train-tasks", 2)
    assert json.loads(cli(*command, "--json")[1])["methods"]["test_plugins:Picky"]["gain"] == -50
    _, shown, said = cli(*command)
    assert "test_plugins:Picky" in shown and "Resuming the run eval-" in said
