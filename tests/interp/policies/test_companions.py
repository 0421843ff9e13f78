"""Policies that act during an episode: recall, summaries, the window, and the proactive memory agent."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from flask import Flask, request
from helpers import ForgetfulModel, ScriptedModel, eager_matrix, scripted_settings
from tiny_models import load_eager
from worlds import serving

import agmr
from agmr import Entry, Library
from agmr.app.results.episode import Result
from agmr.app.setup.policies import make_system
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.envs.runbook.long import LongRunbook
from agmr.interp.policies.entries import episodic
from agmr.interp.policies.keeper import Event, LLMKeeper, Notebook, RuleKeeper
from agmr.interp.policies.policy import as_prompt


def play(names, env, model, entries=(), shown=(), heads=((0, 0),), **options):
    companion = pickle.loads(pickle.dumps(make_system(names, options, {}).companion(Library(entries))))
    return rollout(Agent(model, heads), env, env.tasks("train", 1)[0], as_prompt(shown), companion=companion)


def test_recall_asks_again_in_other_words_when_the_refusal_finds_nothing():
    gold, unrelated = episodic(Runbook().gold_memory("server")), Entry("lunch", "Lunch is at noon.")
    plain = play("recall", Runbook(), ScriptedModel())
    refusal = next(t for t, step in enumerate(plain.episode.steps) if step.rejected)
    direct = Entry("direct", plain.episode.steps[refusal].observation)
    indirect = Entry("indirect", "The web cluster: reboot last.")
    for entries, found in [([unrelated, direct, gold], "direct"), ([unrelated, indirect], "indirect")]:
        result = play("recall", Runbook(), ScriptedModel(), entries, recalls=1)
        assert [s.id for s in result.episode.memory.segments] == [found]
        assert result.utilization.arrival.tolist() == [refusal + 1]
    assert not play("recall", Runbook(), ScriptedModel(), [unrelated]).episode.memory.segments


def test_a_summarys_source_follows_only_after_a_refusal():
    source = replace(episodic(Runbook().gold_memory("server")), archived=True)
    for text, ids in [(source.text, ["short"]), ("Task: none", ["short", source.id])]:
        summary = Entry("short", text, "episodic", sources=(source.id,))
        result = play("summary-first", Runbook(), ScriptedModel(), [source, summary], [summary])
        assert [segment.id for segment in result.episode.memory.segments] == ids


def test_the_window_pins_the_opening_and_reminders_and_c_stays_exact(tiny, tiny_folder):
    class Lenient(LongRunbook):
        def step(self, action):
            return replace(super().step(action), rejected=len(self._queue) == self._length - 2)

    result = play("remind-schedule+window", Lenient(delay=12), tiny, heads=((1, 0), (2, 3)), turns=2, interval=6)
    steps = result.episode.steps
    gone = [t for t, step in enumerate(steps) if step.message in steps[-1].dropped]
    assert gone[:4] == [0, 2, 3, 4] and 5 not in gone and min(steps[-1].dropped) == 2 and max(gone) < len(steps) - 3
    shown = Result.of(result, episode_prompts(tiny, result.episode))
    assert len(shown.segments) >= 3
    for row, step in enumerate(shown.to_dict(tokens=True)["steps"][-1:], len(steps) - 1):
        last = shown.to_dict(tokens=True) | {"steps": [step]}
        np.testing.assert_allclose(shown.matrix[:, row], eager_matrix(load_eager(tiny_folder), last)[:, 0], rtol=1e-4)


def test_watching_attention_reads_no_step_twice(tiny):
    tiny.engine.clear()
    before = tiny.engine.tokens_read
    result = play("remind-attention", LongRunbook(delay=8), tiny, heads=((1, 0),))
    assert tiny.engine.tokens_read - before < 1.5 * result.utilization.prompt_tokens[-1]


def test_the_notebook_adds_changes_and_deletes():
    notebook = Notebook()

    def after(*events):
        operations = [(update.operation, notebook.apply(update)) for update in RuleKeeper().updates(notebook, events)]
        return [operation for operation, id_ in operations if id_[0] != "s"], list(notebook.parts["knowledge"].values())

    rules = ["Never reboot a red server.", "Parcels must go to bay 3."]
    assert after(Event(f"Good morning. {' '.join(rules)}"), Event(rules[0])) == (["add", "add"], rules)
    new = "From now on parcels go to bay 4."
    assert after(Event(new, "ping server")) == (["change"], [rules[0], new])
    assert after(Event("The red server rule no longer applies.")) == (["delete"], [new])
    assert after(Event("No.", "drain it", True))[0] == ["add"] and len(notebook.parts["history"]) == 1
    assert after(Event("Done.", "drain it"))[0] == ["delete"] and not notebook.parts["history"]
    assert list(notebook.parts["status"].values()) == ['Last did "drain it".']


def test_a_language_model_can_keep_the_notebook():
    app, asked = Flask(__name__), []

    @app.post("/chat/completions")
    def complete():
        asked.append(request.json["messages"][-1]["content"])
        updates = [{"operation": "add", "part": part, "text": f"My {part}."} for part in ("knowledge", "status")]
        return {"choices": [{"message": {"content": json.dumps({"updates": updates[: 2 * (len(asked) == 1)]})}}]}

    with serving(app) as url:
        keeper = LLMKeeper(Endpoint(url, "scripted"))
        system = make_system("remind-schedule", {"interval": 10}, {"keeper": lambda: keeper})
        companion, env = pickle.loads(pickle.dumps(system.companion(Library()))), LongRunbook()
        episode = rollout(Agent(ForgetfulModel(), ((0, 0),)), env, env.tasks("dev", 1)[0], companion=companion).episode
    assert len(asked) == 3 and "Rule: if the alarm" in asked[0] and asked[1].count("Action:") == 10
    said = " ".join(message.content for message in episode.messages)
    assert said.count("Reminder: My knowledge.") == 2 and "My status" not in said


def test_triggers_are_compared_and_random_has_the_attention_triggers_rate(tmp_path):
    methods = [f"remind-{when}" for when in ("never", "always", "schedule", "random", "attention")]
    found = agmr.evaluate(
        "runbook-long", methods, model=ForgetfulModel(), store=tmp_path, tasks=12, settings=scripted_settings()
    )
    never, always, schedule, chance, attention = found.methods.values()
    assert attention.reward == always.reward == 100 > schedule.reward > never.reward
    assert (never.reminders, attention.reminders, always.reminders) == (0, 1, always.steps - 1)
    assert schedule.reminders == 4 and 0.5 < chance.reminders < 1.5 and chance.reward < 100
    assert len(agmr.open_store(tmp_path).episodes()) == 5 * 12  # none was trained


def test_the_attention_trigger_also_speaks_after_an_error_but_not_after_each():
    class Clumsy(LongRunbook):
        def step(self, action):
            return super().step("oops" if self._length - len(self._queue) in (7, 8, 13, 14) else action)

    result = play("remind-attention", Clumsy(), ForgetfulModel())
    assert result.utilization.arrival.tolist() == [0, 8, 15, len(result.episode.steps) - 1]


@pytest.mark.parametrize("delay", [0, 20])
def test_only_the_rule_tells_what_to_do_at_the_alarm(delay):
    env = LongRunbook(delay=delay)
    for task in env.tasks("test", 10):
        feedback, steps = env.reset(task), 0
        ruled = feedback.observation.split(", ")[1].split()[0]
        while "Ticket" in feedback.observation:
            ticket = feedback.observation.rpartition("Ticket: ")[2].rstrip(".")
            assert not ticket.startswith(ruled) and ticket in feedback.options
            feedback, steps = env.step(ticket), steps + 1
        (right,) = (option for option in feedback.options if option.startswith(f"{ruled} "))
        assert delay <= steps < env.max_steps and len(feedback.options) == 9 and env.step(right).reward == 1
