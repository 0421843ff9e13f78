"""A replay passes an edit for what it asks, and not for the words that it mentions."""

import json

import numpy as np
import pytest
from helpers import WordTokenizer

import agmr
from agmr import Edit
from agmr.interp.context.actions import is_taken
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError
from agmr.interp.records import ModelInfo
from agmr.interp.repair.placebos import mentioned, placebos
from agmr.interp.repair.replay import choice_at, replay_step
from benchmarks.replay_check import bench_replay, edit_sets


class Suggestible:
    """A word gains 3 nats if the memory mentions it, and 2 more in a line with "must", even one with "must not".

    Asked to write a rule, it expects a mention of the right response, or of the wrong one if the rule has "not".
    """

    info = ModelInfo("suggestible", "1", "float32", 1, 1, 100_000)

    def __init__(self, **habits):
        self.tokenizer, self.habits, self.calls = WordTokenizer(), {"north": 1, **habits}, 0

    def log_probs(self, ids, positions, bias=()):
        self.calls += 1
        text = self.tokenizer.decode(ids)
        words = [self.tokenizer.words[ids[at]].strip() for at in positions]
        if "Write the rule" in text:
            label = "Wrong response:" if "not" in words else "Right response:"
            expected = text.partition(label)[2].partition("\n")[0].split()
            return np.array([word in expected for word in words], np.float32)
        lines = text.partition("<user>")[0].splitlines()
        pulls = [max((3 + 2 * ("must" in line) for line in lines if word in line), default=0) for word in words]
        return np.array([pull + self.habits.get(word, 0) - 9 for word, pull in zip(words, pulls, strict=True)])


def log(taken="go north", rules="- Keep the lamp lit.\n- Pick up coins."):
    turns = [("system", rules), ("user", "Which way?"), ("assistant", taken)]
    return agmr.read_logs([{"role": role, "content": text} for role, text in turns])[0]


def call(arguments):
    calls = [{"id": "call00001", "type": "function", "function": {"name": "book", "arguments": arguments}}]
    turns = [{"role": "system", "content": "- Book seats."}, {"role": "user", "content": "Book it."}]
    return agmr.read_logs([*turns, {"role": "assistant", "content": "", "tool_calls": calls}])[0]


@pytest.mark.parametrize(
    ("text", "habits", "outcome", "reason", "calls"),
    [
        ("You must head west.", {}, "accepted", "choice changed to", 14),
        ("You must not head west.", {}, "unproven", "does not read the edit as asking", 14),
        ("A song is called west.", {}, "unproven", "placebo", 6),
        ("Bats sleep.", {}, "rejected", "gained less than 0.5", 4),
        ("You must pick north over west.", {}, "rejected", "gained nothing on", 4),
        ("You must head west.", {"north": 8}, "unproven", "still does not choose", 4),
        ("You must head west.", {"west": 2}, "unproven", "even without the edit", 4),
    ],
)
def test_each_outcome_and_that_no_control_runs_after_a_failure(text, habits, outcome, reason, calls):
    model = Suggestible(**habits)
    found = replay_step(model, log(), [Edit("add", "", f"- {text}")], 0, "go west")
    assert (found.outcome, model.calls) == (outcome, calls) and reason in found.explanation


def test_a_prune_that_changes_the_choice_needs_no_placebo_but_still_its_gain():
    episode, edits = log(rules="- Head north.\n- Pick up coins."), [Edit("prune", "s0")]
    found = replay_step(Suggestible(west=2), episode, edits, 0, "go west", min_gain=0)
    assert (found.outcome, found.advantages, found.direction) == ("accepted", {}, None)
    assert replay_step(Suggestible(west=2), episode, edits, 0, "go west").outcome == "rejected"


def test_the_forks_decide_and_not_the_length():
    long = choice_at(Suggestible(west=2), log(), 0, "go west along a very long road")
    assert long.lead == 1 and long.log_prob < -40
    both = choice_at(Suggestible(west=2, slowly=3), log("go north and walk slowly"), 0, "go west and walk fast")
    assert both.forks == (1, -3) and both.lead == -3
    # An action that stops early competes with the end of the turn, which the prompt mentions.
    assert choice_at(Suggestible(now=4), log("go north now"), 0, "go north").forks == (3 - 4,)


def test_a_calls_spacing_and_order_make_no_difference(tiny):
    episode = call('{"seat":"A","bags":1}')
    assert is_taken(episode, 0, 'book({"bags": 1, "seat": "A"})') and is_taken(log("Action: go"), 0, "Action:  go")
    assert len(choice_at(tiny, episode, 0, 'book({"bags": 2, "seat": "A"})').forks) == 1
    assert not is_taken(call("[not json"), 0, "book({})")
    with pytest.raises(InputError, match="the one that the agent took"):
        replay_step(tiny, episode, [Edit("add", "", "- Be kind.")], 0, 'book({"bags": 1, "seat": "A"})')


def test_a_placebo_mentions_only_what_the_edit_does():
    assert mentioned("Pass the -d flag to Compose.", "docker compose up -d") == "compose -d"
    assert mentioned("It is in /srv/a.log now.", 'read({"path": "/srv/a.log"})') == "/srv/a.log"
    assert mentioned("不要说你好", "你好") == "你好" and mentioned("...", "go") == ""
    edits = [Edit("prune", "s0"), Edit("correct", "s1", "2. Head west.", "You go on.")]
    assert dict(placebos(edits, "go west"))["negation"] == [
        edits[0],
        Edit("correct", "s1", '2. Never say "go west".', ""),
    ]


def test_the_benchmarks_halves_are_apart_and_every_set_can_be_replayed():
    tuning, held_out = edit_sets("tuning"), edit_sets("held-out")
    assert len(tuning) == len(held_out) == 24 and len({own.name for own in (*tuning, *held_out)}) == 48
    for own in (*tuning, *held_out):
        assert not is_taken(own.case.episode, 0, own.case.wanted)
        assert len({agmr.apply_edits(own.case.episode.memory, [edit]).version for edit in own.edits.values()}) == 4


def test_the_benchmark_counts_by_kind_beside_the_rule_of_gain_alone():
    report = bench_replay(model=Suggestible(), half="tuning", sets=1)  # pnpm is mentioned by three of the edits
    assert [report.kinds[kind].by_gain for kind in ("right", "opposite", "quoting", "irrelevant")] == [1, 1, 1, 0]
    wrong = report.kinds["wrong"]
    assert (wrong.n, wrong.accepted) == (3, 0) and wrong.interval == pytest.approx((0, 1 - 0.025 ** (1 / 3)))


def test_the_benchmarks_command(bench, tiny_folder):
    code, out, _ = bench("replay", "--model", tiny_folder, "--sets", 1)
    assert code == 0 and "0 of 3" in out and "held-out half" in out


@pytest.mark.parametrize(
    ("text", "habits", "answer", "outcome"),
    [
        ("You must head west.", {"north": 8}, "b", "accepted"),  # the choice need not turn
        ("You must not head west.", {}, "a", "rejected"),
        ("A song is called west.", {}, "neither", "rejected"),
        ("Bats sleep.", {}, None, "rejected"),
        ("You must head west.", {"west": 2}, None, "unproven"),
    ],
)
def test_a_language_model_takes_the_controls_place_and_is_not_told_what_is_wanted(
    scripted, text, habits, answer, outcome
):
    scripted.answer = lambda request: json.dumps({"why": "So.", "calls_for": answer})
    model, endpoint = Suggestible(**habits), Endpoint(scripted.url, "m")
    found = replay_step(model, log(), [Edit("add", "", f"- {text}")], 0, "go west", endpoint=endpoint)
    assert (found.outcome, model.calls) == (outcome, 4)
    asked = {"edits": [{"old": "", "new": f"- {text}"}], "request": "Which way?", "a": "go north", "b": "go west"}
    assert [json.loads(request["messages"][-1]["content"]) for request in scripted.requests] == [asked] * bool(answer)


@pytest.mark.parametrize(("answer", "code"), [("b", 0), ("a", 1)])
def test_the_replay_gate_with_an_endpoint_samples_nothing(cli, model, scripted, answer, code):
    turns = [("system", "- The code is 1204.\n- Be brief."), ("user", "The code?"), ("assistant", "It is 1204.")]
    (result,) = agmr.analyze([{"role": r, "content": c} for r, c in turns], model=model, heads="20-3", store=".agmr")
    scripted.replies = [json.dumps({"why": "It gives that code.", "calls_for": answer})]
    edit = ("--set", "s0=- The code is 7391.", "--step", 0, "--wanted", "It is 7391.")
    found, out, _ = cli("verify", result.id, *edit, "--gate", "replay", *scripted.flags)
    assert found == code and "replayed" in out and len(scripted.requests) == 1
