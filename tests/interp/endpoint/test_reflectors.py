"""The language-model reflector and refiner: against `transformers serve`, and against a server that misbehaves."""

import json
import re
import socket
from dataclasses import replace

import pytest
from helpers import SAMPLES, SMALL_MODEL, ScriptedModel, scripted_refine, scripted_settings
from servers import KEY, mending

import agmr
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.context.trajectory import replayed
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.endpoint.conversation import turn_request
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.errors import EndpointError, InputError
from agmr.interp.records import Message
from agmr.interp.repair.llm import LLMRefiner, LLMReflector
from agmr.interp.repair.writers import LLMWriter


@pytest.fixture
def failure():
    env = Runbook()
    return rollout(Agent(ScriptedModel(), ((0, 0),)), env, env.tasks("train", 1)[0], env.planted("server").memory)


def test_a_real_server_gives_a_valid_reflection_and_edit(served, failure):
    endpoint = Endpoint(served, SMALL_MODEL, max_tokens=200)
    reflection = LLMReflector(endpoint).reflect(failure.episode)
    assert reflection.step in range(len(failure.episode.steps))
    refiner = LLMRefiner(endpoint)
    edits = refiner.propose(failure, refiner.diagnose(failure, reflection), 0)
    assert agmr.apply_edits(failure.episode.memory, edits).version != failure.episode.memory.version


def test_the_loop_commits_a_language_models_edit_after_bad_replies(scripted, tmp_path):
    env = Runbook()
    planted = env.planted("server")
    right = env.gold_memory("server").segments[int(planted.segment[1:])].text
    named = {"reasoning": "It copied a wrong step.", "pattern": "attended-but-wrong", "segments": [planted.segment]}
    scripted.replies = [
        429,
        "I cannot say.",
        '{"step": 1, "relevant": ["s99"]}',
        f'```json\n{{"step": {planted.segment[1:]}, "relevant": ["{planted.segment}"]}}\n```',
        '{"reasoning": "It was unused.", "pattern": "redundant"}',
        json.dumps(named),
        json.dumps(named | {"edits": [{"kind": "correct", "segment": planted.segment, "text": right}]}),
    ]
    (trial,) = scripted_refine(tmp_path, 1, **scripted.arguments).trials
    assert trial.committed and trial.finding.pattern == "attended-but-wrong"
    assert trial.finding.explanation == "It copied a wrong step."
    assert "no pattern of a failure" in scripted.requests[5]["messages"][-1]["content"]
    assert "change nothing" in scripted.requests[6]["messages"][-1]["content"] and len(scripted.requests) == 7
    assert "'s99' is not a segment id" in scripted.requests[3]["messages"][-1]["content"]
    sent = json.dumps(scripted.requests)
    assert "Attention in percent" in sent and planted.fault not in sent and right not in sent
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_replies_that_never_validate_leave_the_episode_inconclusive(scripted, tmp_path, caplog):
    scripted.replies = ["no"] * 3
    refinement = scripted_refine(tmp_path, 1, refiner="local", endpoint=scripted.url, endpoint_model="m")
    assert (refinement.tasks[0].patterns, refinement.trials) == (("inconclusive",), ())
    assert "no valid reply in 3 tries" in caplog.text


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([None, None], "no answer within 0.2 s, in 2 tries"),
        ([500, 503], "answered 503"),
        ([401], r"answered 401.*Bearer \[key\]"),
        ([b"<html>"], "not a chat completion"),
        ([b"{}"], "not a chat completion"),
    ],
)
def test_a_failing_endpoint_gets_a_clear_error(scripted, failure, replies, cause):
    scripted.replies = list(replies)
    with pytest.raises(EndpointError, match=cause):
        LLMReflector(Endpoint(scripted.url, "m", timeout=0.2 if None in replies else 30, retries=1)).reflect(
            failure.episode
        )


def test_an_endpoint_that_is_down_or_unnamed(failure, tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        with pytest.raises(EndpointError, match="cannot be reached"):
            LLMReflector(Endpoint(f"http://127.0.0.1:{ours.getsockname()[1]}/v1", "m", retries=0)).reflect(
                failure.episode
            )
    with pytest.raises(InputError, match="needs --endpoint URL"):
        scripted_refine(tmp_path, refiner="llm")


@pytest.mark.parametrize(
    "url", [f"http://:{KEY}@127.0.0.1/v1", f"http://127.0.0.1/v1?key={KEY}", "http://[", "http://a:b"]
)
def test_an_address_with_a_secret_or_a_slip_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="put its key in") as refusal:
        Endpoint(url, "m")
    assert KEY not in str(refusal.value)


def test_a_key_that_the_server_repeats_reaches_no_file_and_no_log(scripted, tmp_path, caplog):
    caplog.set_level("DEBUG")
    edit = {"kind": "correct", "segment": "s1", "text": f"Action: use {KEY}"}
    named = {"reasoning": KEY, "pattern": "missed", "segments": ["s1"], "edits": [edit]}
    scripted.replies = [json.dumps({"step": 1, "relevant": [KEY]})] * 3 + [json.dumps(named)]
    how = {"reflector": "llm", "refiner": "llm", "endpoint": scripted.url, "endpoint_model": "m", "retries": 1}
    (trial,) = scripted_refine(tmp_path, 1, **how).trials
    store = agmr.open_store(tmp_path)
    kept = [path.read_bytes() for path in tmp_path.rglob("*.json")] + [repr(store.get(trial.after).episode).encode()]
    assert "[key]" in trial.edits[0].text and "[key]" in caplog.text
    assert not any(KEY.encode() in content for content in [*kept, caplog.text.encode()])


def test_a_null_is_a_field_left_out_unless_the_field_is_needed(scripted, failure):
    scripted.replies = ['{"step": 1, "relevant": ["s1"], "irrelevant": null, "before": null}', '{"step": null}']
    reflector = LLMReflector(Endpoint(scripted.url, "m", retries=0))
    assert [reflector.reflect(failure.episode) for _ in range(2)] == [agmr.Reflection(1, ("s1",)), agmr.Reflection()]
    scripted.replies = [
        '{"reasoning": "", "pattern": "missed", "edits": [{"kind": null, "segment": "s1"}]}',
        '{"reasoning": "", "pattern": "missed", "edits": [{"kind": "prune", "segment": "s1", "text": null}]}',
    ]
    edits = LLMRefiner(Endpoint(scripted.url, "m")).propose(failure, agmr.Finding("missed", 1, ("s1",), ""), 0)
    assert edits == [agmr.Edit("prune", "s1")] and len(scripted.requests) == 4


def test_the_reflector_sees_the_whole_episode(scripted):
    seen = [("ls", f"{'a.py ' * 500}z.py"), ("rm z.py", "Denied.")]
    episode = replayed(
        "Tidy up.", agmr.from_steps("m", "Old.", [("ls", "b.py")]), agmr.Task("t", "New."), seen, "A shell."
    )
    messages = (*episode.messages[:4], Message("assistant", "Thought: z.py is old.\nAction: rm z.py"))
    steps = (
        replace(episode.steps[0], progress=0.25, options=("ls", "rm a", "rm b")),
        replace(episode.steps[1], rejected=True, options=("rm ./z.py",)),
    )
    scripted.replies = ['{"step": 1}']
    LLMReflector(Endpoint(scripted.url, "m")).reflect(replace(episode, messages=messages, steps=steps, reward=0.25))
    assert scripted.requests[0]["messages"][-1]["content"].split("\n") == [
        "The agent's instructions: Tidy up. Here is how a similar task was done. Task: Old.",
        "Memory, for the task: Old.",
        "[s0] Action: ls -> b.py",
        "Episode, for the task: New.",
        "It began with: A shell. Task: New.",
        "Some of the actions on offer then: ls; rm b",
        f"Step 0, which brought the task to 25%: Action: ls -> {seen[0][1]}",
        "Step 1, refused: Thought: z.py is old. Action: rm z.py -> Denied. (The nearest actions on offer: rm ./z.py)",
        "Result: failure, with a reward of 25%",
    ]


def test_the_refiner_sees_all_of_c_and_its_attempts_and_the_controls_differ_in_c_alone(scripted, tmp_path):
    scripted.answer, asked = mending, {}
    for method in ("agmr", "text-only", "shuffled"):
        scripted.requests, settings = [], scripted_settings(retries=2, **scripted.arguments)
        how = {"model": ScriptedModel(), "store": tmp_path / method, "tasks": 1, "train_tasks": 1, "settings": settings}
        found = agmr.evaluate("runbook", ["traj", method], **how)
        assert [row.written_by for row in found.rows] == ["", "m"]
        asked[method] = [request["messages"] for request in scripted.requests if "repair the memory" in str(request)]
    found.write(tmp_path / "plot.svg")
    assert "shuffled, by m" in (tmp_path / "plot.svg").read_text()
    first, _, second = (messages[-1]["content"] for messages in asked["agmr"])
    assert "were tried" not in first and second.startswith(first) and "Action: try" in second.removeprefix(first)
    assert second.count("Result: failure") == 2

    def table(method):
        return re.findall(r"^\[s\d+\] ([\d ]+)$", asked[method][0][-1]["content"], re.M)

    assert len(table("agmr")) == first.count("] Action:") and len(table("agmr")[0].split()) == first.count("\nStep ")
    assert table("shuffled") != table("agmr") and sorted(table("shuffled")) == sorted(table("agmr"))
    without_c = re.sub(r"\nAttention in percent.*(\n\[s.*)+\nHint: .*", "", first)
    assert asked["text-only"][0] == [*asked["agmr"][0][:-1], {"role": "user", "content": without_c}]


def test_the_baselines_can_write_with_the_endpoint(scripted, failure):
    writer, memory = LLMWriter(Endpoint(scripted.url, "m", retries=0)), failure.episode.memory
    scripted.replies = ['{"lines": ["Encrypt second."]}', '{"lines": ["Action: a {x}", " ", "Action: b"]}', "no"]
    assert writer.note(failure.episode) == "Note: Encrypt second."
    assert [segment.text for segment in writer.induce(memory).segments] == ["Action: a {x}", "Action: b"]
    assert writer.curate(failure.episode) == memory


def test_a_real_server_samples_a_logged_step_and_says_when_it_cuts_a_reply_off(served):
    (episode,) = agmr.read_logs(SAMPLES / "desk.json")
    request = turn_request(episode, len(episode.steps) - 1)
    assert "cut off" in Endpoint(served, SMALL_MODEL, max_tokens=1).send(request).fault
    question = {"messages": [{"role": "user", "content": "Say hello."}], "temperature": 0}
    found = Endpoint(served, SMALL_MODEL, max_tokens=200).send(question)
    assert "hello" in found.text.lower() and not found.fault
