"""The baselines, the controls and the stricter gates, on the scripted model."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import ScriptedModel, scripted_refine, scripted_settings

import agmr
from agmr.app.runtime.methods import METHODS, SEARCHES
from agmr.interp.context.trajectory import action_of
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.envs.runbook.families import TUNING_FAMILIES
from agmr.interp.repair.controls import shuffled, text_only


def evaluate(store, methods, model=None, **changes):
    env, settings = Runbook(families=TUNING_FAMILIES), scripted_settings(**changes)
    return agmr.evaluate(
        env, methods, model=model or ScriptedModel(), store=store, tasks=5, train_tasks=10, settings=settings
    )


def memory_of(store, evaluation, method, family="server"):
    return agmr.open_store(store).memories.get(f"{evaluation.run}-{method}.{family}")


def test_methods_share_their_tasks_and_keep_to_the_budget(tmp_path):
    methods = [method for method in METHODS if method not in ("agmr-confirmed", *SEARCHES)]  # those need a real model
    found = evaluate(tmp_path, methods, retries=2)
    assert len({tuple(row.task for row in found.rows if row.method == method) for method in methods}) == 1
    rewards, reruns = ({name: getattr(s, what) for name, s in found.methods.items()} for what in ("reward", "reruns"))
    assert rewards["agmr"] == rewards["agmr-strict"] == rewards["dc"] == 100 > rewards["shuffled"]
    assert rewards["traj"] == rewards["retry"] == rewards["awm"] == 20
    assert (reruns["retry"], reruns["dc"], reruns["awm"]) == (2 * 8, 0, 0) and reruns["agmr-strict"] > reruns["agmr"]
    right = action_of(Runbook().gold_memory("server").segments[int(Runbook().planted("server").segment[1:])])
    assert f", {right}. Do not" in memory_of(tmp_path, found, "reflexion").segments[-1].text
    alone = evaluate(tmp_path / "alone", ["shuffled"], retries=2)
    assert alone.rows == tuple(row for row in found.rows if row.method == "shuffled")
    store = agmr.open_store(tmp_path)
    first = next(trial for trial in store.trials() if "-agmr." in trial.memory_name)
    assert store.get(first.episode).findings == (first.finding,)  # no control wrote over it
    for suffix in ("csv", "json", "html"):
        found.write(tmp_path / f"out.{suffix}")
    assert len(list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))) == 5 * len(methods)
    assert json.loads((tmp_path / "out.json").read_text())["methods"]["agmr"]["reward"] == 100
    assert '"showSendToCloud": false' in (tmp_path / "out.html").read_text()


def test_rules_can_stand_beside_a_language_model_and_ask_it_nothing(tmp_path):
    found = evaluate(tmp_path, ["agmr-rules"], reflector="llm", refiner="llm", endpoint=f"batch:{tmp_path / 'batch'}")
    assert (found.methods["agmr-rules"].reward, found.rows[0].written_by) == (100, "rules")


def test_a_second_eval_on_more_tasks_keeps_the_first_ones_scores(tmp_path):
    how = {"model": ScriptedModel(), "store": tmp_path, "train_tasks": 1, "settings": scripted_settings()}
    few, more, _ = (agmr.evaluate("runbook", "traj", tasks=tasks, **how) for tasks in (2, 3, 3))
    assert few.run == more.run
    assert [scored.rows for scored in agmr.open_store(tmp_path).run(few.run).scored()] == [few.rows, more.rows]


def test_the_controls_see_no_true_c(tmp_path):
    result = agmr.open_store(tmp_path).get(scripted_refine(tmp_path, tasks=1).tasks[0].episode)
    attention = result.utilization.attention
    assert sorted(shuffled(result)[0].tolist()) == sorted(attention[0].tolist()) != shuffled(result)[0].tolist()
    assert not np.array_equal(shuffled(result), attention)
    other = replace(result, utilization=replace(result.utilization, attention=attention[:, ::-1]))
    assert np.array_equal(text_only(other), text_only(result)) and text_only(result)[0, :, 0].argmax() == 0


def test_the_strict_gate_rejects_an_edit_that_harms_a_neighbour(tmp_path):
    class Split(Runbook):
        """Every unit but the first training task's still follows the memory's stale step."""

        def reset(self, task):
            feedback = super().reset(task)
            if task != self.tasks("train", 1)[0] and hasattr(self, "stale"):
                self._todo = list(self.stale)
            return feedback

        def seed_memories(self):
            (memory,) = super().seed_memories()
            self.stale = [action_of(segment).split()[0] for segment in memory.segments]
            return [memory]

    def trials(gate):
        env, settings = Split(families=TUNING_FAMILIES[:1]), scripted_settings(gate=gate)
        return agmr.refine(env, model=ScriptedModel(), store=tmp_path / gate, tasks=2, settings=settings).trials

    (strict,) = trials("strict")
    assert (strict.reward_after, strict.committed, strict.checks, len(strict.regressed)) == (1, False, 2, 1)
    assert trials("paper")[0].committed


def test_the_gain_gate_keeps_the_best_edit_short_of_a_success(tmp_path):
    class Unwinnable(Runbook):
        def step(self, action):
            feedback = super().step(action)
            return replace(feedback, reward=feedback.reward / 2)

    def refine(gate):
        settings = scripted_settings(gate=gate)
        return agmr.refine(Unwinnable(), model=ScriptedModel(), store=tmp_path / gate, tasks=1, settings=settings)

    (kept,) = (trial for trial in refine("gain").trials if trial.committed)
    assert (kept.reward_before, kept.reward_after, refine("paper").commits) == (0, 0.5, 0)
    assert agmr.open_store(tmp_path / "gain").memories.get(kept.memory).version == kept.version


@pytest.mark.parametrize(("drop", "trials"), [(3, 1), (0, 0)])
def test_a_finding_that_ablation_contradicts_gets_no_rerun(tmp_path, drop, trials):
    class Ablatable(ScriptedModel):
        def log_probs(self, ids, positions, bias=()):
            return np.full(len(positions), -drop * bool(bias), np.float32)

    refinement = agmr.refine(model=Ablatable(), store=tmp_path, tasks=1, settings=scripted_settings(confirm=True))
    assert len(refinement.trials) == trials


def test_a_sampled_retry_is_seeded_and_differs_from_greedy(tiny):
    ids, options = list(range(100, 120)), [[n] for n in range(200, 260)]
    picks = [[tiny.choose(ids, options, sample) for sample in range(8)] for _ in range(2)]
    assert picks[0] == picks[1] and len(set(picks[0])) > 1
