"""The language-model reflector and refiner: against `transformers serve`, and against a server that misbehaves."""

import json
import socket

import pytest
from helpers import SAMPLES, SMALL_MODEL, ScriptedModel, scripted_refine
from servers import KEY

import agmr
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.endpoint.conversation import turn_request
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.errors import EndpointError, InputError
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
    scripted.replies = [
        429,
        "I cannot say.",
        '{"step": 1, "relevant": ["s99"]}',
        f'```json\n{{"step": {planted.segment[1:]}, "relevant": ["{planted.segment}"]}}\n```',
        '{"edits": [{"kind": "rewrite", "segment": "s1"}]}',
        json.dumps({"edits": [{"kind": "correct", "segment": planted.segment, "text": right}]}),
    ]
    (trial,) = scripted_refine(
        tmp_path, 1, reflector="llm", refiner="llm", endpoint=scripted.url, endpoint_model="m"
    ).trials
    assert trial.committed and trial.finding.pattern == "attended-but-wrong"
    assert "'s99' is not a segment id" in scripted.requests[3]["messages"][-1]["content"]
    sent = json.dumps(scripted.requests)
    assert "Attention at step" in sent and planted.fault not in sent and right not in sent
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_replies_that_never_validate_leave_the_episode_inconclusive(scripted, tmp_path, caplog):
    scripted.replies = ["no"] * 3
    refinement = scripted_refine(tmp_path, 1, reflector="llm", endpoint=scripted.url, endpoint_model="m")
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
    scripted.replies = [json.dumps(reply) for reply in ({"step": 1, "relevant": ["s1"]}, {"edits": [edit]})]
    scripted.replies += [json.dumps({"step": 1, "relevant": [KEY]})] * 3
    how = {"reflector": "llm", "refiner": "llm", "endpoint": scripted.url, "endpoint_model": "m", "retries": 1}
    (trial,) = scripted_refine(tmp_path, 1, **how).trials
    store = agmr.open_store(tmp_path)
    kept = [path.read_bytes() for path in tmp_path.rglob("*.json")] + [repr(store.get(trial.after).episode).encode()]
    assert "[key]" in trial.edits[0].text and "[key]" in caplog.text
    assert not any(KEY.encode() in content for content in [*kept, caplog.text.encode()])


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
