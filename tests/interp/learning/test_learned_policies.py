"""The learned reader, writer and trigger as methods of `eval`."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import ForgetfulModel, VotingModel, scripted_settings, write_topics

import agmr
from agmr.app.runtime import practice
from agmr.interp.agent.retrieval import terms
from agmr.interp.envs.runbook.long import LongRunbook
from agmr.interp.errors import InputError
from agmr.interp.learning.weights import decode_weights
from agmr.interp.models.optimizer import Adam
from agmr.interp.records import ModelInfo

TOPICS = ("fruit", "tool", "bird")
SHORT = {"delay": 4}


def misfiled_cases(folder):
    """Each thing has three cases of its topic, and a misfiled one that is nearer to every query."""
    rng, rows, lines = random.Random(0), ["input,answer,split"], []
    for n, thing in enumerate(f"{a}{b}" for a in ("zan", "vor", "kel") for b in ("ab", "od", "ik", "ux")):
        topic, other = TOPICS[n % 3], TOPICS[(n + 1 + n // 3 % 2) % 3]
        lines += [f"- {thing} {thing}{end} {end} -> {topic}" for end in ("red", "old", "wet")] + [
            f"- {thing} -> {other}"
        ]
        rows += [f"big {thing},{topic},train", f"tiny {thing},{topic},test"]
    (folder / "data.csv").write_text("\n".join(rows))
    (folder / "memory.md").write_text("\n".join(rng.sample(lines, len(lines))))
    return {"data": str(folder / "data.csv"), "memory": str(folder / "memory.md")}


def evaluate(env, methods, model, store, options, tasks=12, **policy_options):
    settings = scripted_settings(env_options=options, policy_options=policy_options, min_similarity=None)
    return agmr.evaluate(env, methods, model=model, store=store, tasks=tasks, train_tasks=12, settings=settings)


def test_the_reader_learns_to_pass_over_misfiled_cases_from_either_signal(tmp_path):
    methods = [f"{name}+read-only" for name in ("vector", "read-learned", "read-learned-reward")]
    found = evaluate("dataset", methods, VotingModel(), tmp_path, misfiled_cases(tmp_path), rounds=5, candidates=4)
    assert [score.reward for score in found.methods.values()] == [0, 100, 100]
    assert [len(learning.curve) for (learning,) in found.learned.values()] == [5, 5]


@pytest.mark.parametrize("writer", ["evict-learned", "evict-learned-reward"])
def test_the_writer_keeps_to_its_budget_and_keeps_better_cases_than_recency(tmp_path, writer):
    class Patient(VotingModel):
        def choose(self, ids, options, sample=0):
            return super().choose(ids, options) if "->" in self.tokenizer.decode(ids) else 0

    methods = [f"{name}+read-only" for name in ("evict-recency", writer)]
    options = misfiled_cases(tmp_path)
    found = evaluate("dataset", methods, Patient(), tmp_path, options, budget=170, rounds=6, k=1)
    recency, learned = found.methods.values()
    assert learned.reward > recency.reward + 15
    memories = agmr.open_store(tmp_path).memories
    (name,) = (name for name in memories.names() if "learned" in name)
    assert 150 < sum(map(len, Patient().tokenizer.encode([s.text for s in memories.get(name).segments]))) <= 170


def test_the_trigger_learns_to_speak_once_and_its_controls_speak_as_often(tmp_path):
    methods = [f"remind-{name}" for name in ("never", "learned", "words", "random", "schedule")]
    found = evaluate("runbook-long", methods, ForgetfulModel(), tmp_path, {"delay": 8}, rounds=6, cost=0.05)
    never, learned, words, chance, schedule = found.methods.values()
    assert learned.reward == words.reward == 100 > max(never.reward, chance.reward, schedule.reward)
    assert learned.reminders == words.reminders == schedule.reminders == 1 and 0.5 < chance.reminders < 1.5
    (learning,) = found.learned["remind-learned"]
    assert learning.curve[-1].score > learning.curve[0].score


def test_a_reworded_alarm_shares_no_word_with_its_rule_and_escapes_the_trigger_on_words(tmp_path):
    env, plain = LongRunbook(delay=0, reworded=True), LongRunbook(delay=0)
    for task in env.tasks("dev", 20):
        opening = feedback = env.reset(task)
        assert opening.options == plain.reset(task).options
        while "Ticket" in feedback.observation:
            feedback = env.step(feedback.options[0])
        rule, alarm = terms([opening.observation.split(",")[0], feedback.observation.splitlines()[-1]])
        assert not set(rule) & set(alarm)
    found = evaluate("runbook-long", "remind-words", ForgetfulModel(), tmp_path, SHORT | {"reworded": True}, 4)
    assert found.methods["remind-words"].reminders == 0


def test_training_resumes_to_the_same_weights_and_those_can_be_given(tmp_path, monkeypatch):
    def train(store, method="remind-learned", model=None, **options):
        return evaluate("runbook-long", method, model or ForgetfulModel(), tmp_path / store, SHORT, 2, **options)

    def dying(*arguments, **keywords):
        if played.append(1) or len(played) == 20:
            raise KeyboardInterrupt
        return act(*arguments, **keywords)

    whole, act, played = train("whole", rounds=2), practice.act, []
    monkeypatch.setattr(practice, "act", dying)
    with pytest.raises(KeyboardInterrupt):
        train("cut", rounds=2)
    (first,), (again,) = whole.learned["remind-learned"], train("cut", rounds=2).learned["remind-learned"]
    assert len(played) == 2 * 16 + 1 and Path(first.weights).name == Path(again.weights).name
    assert train("given", weights=first.weights).methods == whole.methods and len(played) == 33
    other = ForgetfulModel()
    other.info = ModelInfo("other", "1", "float32", 1, 1, 100_000)
    for how, said in (
        ({"model": other}, "trained beside scripted"),
        ({"method": "remind-learned-blind"}, "cannot use"),
    ):
        with pytest.raises(InputError, match=said):
            train("given", weights=first.weights, **how)
    store = agmr.open_store(tmp_path / "whole")
    assert not store.check()
    Path(first.weights).write_bytes(Path(first.weights).read_bytes()[:-4])
    assert Path(first.weights).name in "".join(store.check())


def test_training_resumes_on_a_machine_that_rounds_differently(tmp_path, monkeypatch):
    def train():
        return evaluate("runbook-long", "remind-learned", ForgetfulModel(), tmp_path, SHORT, 2, rounds=2).learned

    def rounded(*arguments):
        network = reinforce(*arguments)
        return replace(network, weights={name: np.nextafter(own, own + 1) for name, own in network.weights.items()})

    first, reinforce, act, played = train(), Adam.reinforce, practice.act, []
    monkeypatch.setattr(Adam, "reinforce", rounded)
    monkeypatch.setattr(practice, "act", lambda *given, **named: played.append(1) or act(*given, **named))
    assert train() == first and not played


@pytest.mark.parametrize("option", [{"rounds": 0}, {"group": 1}, {"batch": -1}, {"cost": -1}, {"weights": "absent"}])
def test_options_that_cannot_train_are_refused(tmp_path, option):
    with pytest.raises(InputError, match=next(iter(option)) if "weights" not in option else "cannot read absent"):
        evaluate("runbook-long", "remind-learned", ForgetfulModel(), tmp_path, SHORT, **option)


def test_a_real_model_trains_a_reader_on_influence(tmp_path, model, embedder):
    options = {"rounds": 2, "batch": 3, "k": 2, "candidates": 6}
    settings = agmr.Settings(
        heads="20-0", embedder=embedder, env_options=write_topics(tmp_path), policy_options=options
    )
    found = agmr.evaluate("dataset", "read-learned+read-only", model=model, store=tmp_path, tasks=3, settings=settings)
    ((learning,),) = found.learned.values()
    assert len(learning.curve) == 2 and learning.curve[-1].score > 0.5
    result = agmr.open_store(tmp_path).get(found.rows[0].episode)
    assert [segment.source for segment in result.episode.memory.segments] == ["retrieved"] * 2


def test_the_trigger_reaches_the_same_weights_on_ray(tmp_path, tiny_folder, monkeypatch):
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or the other tests would starve it

    def weights(**scale):
        options = {"env_options": {"delay": 2}, "policy_options": {"rounds": 1, "batch": 2}}
        how = {"model": tiny_folder, "store": tmp_path / str(len(scale)), "tasks": 1, "train_tasks": 2}
        found = agmr.evaluate(
            "runbook-long", "remind-learned-blind", **how, settings=scripted_settings(**options, **scale)
        )
        return decode_weights(Path(found.learned["remind-learned-blind"][0].weights).read_bytes(), "weights").network

    here = weights(batch=1)
    assert here.weights["outer"].any() and weights(workers=1, batch=2).key == here.key
