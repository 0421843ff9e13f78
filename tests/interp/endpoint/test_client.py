"""The client against the API's spec, and a logged step as a request."""

import json
from types import SimpleNamespace

import pytest
from pydantic import BaseModel
from servers import completion

import agmr
from agmr.app.setup.endpoints import StoredReplies
from agmr.cache.store import Store
from agmr.interp.endpoint.client import Endpoint, InvalidReplyError
from agmr.interp.endpoint.conversation import turn_request
from agmr.interp.errors import EndpointError


class Named(BaseModel):
    step: int


def ask(server, **how):
    return Endpoint(server.url, "m", retries=0, **how).ask("Name a step.", ("?", Named(step=9)), "?").step


@pytest.mark.parametrize(
    "reply",
    [
        'For {pot}: {"step": 2}',
        '<think>Maybe {"step": 0}?</think>{"step": 2}',
        'Maybe {"step": 0}?</think>\n```json\n{"step": 2}\n```',
        'Given {"pot": 4}, it is {"step": 2}.',
        completion([{"type": "text", "text": '{"step"'}, {"type": "text", "text": ": 2}"}]),
        completion(
            [{"type": "thinking", "thinking": [], "text": '{"step": 0}'}, {"type": "text", "text": '{"step": 2}'}]
        ),
        completion('{"step": 2}', reasoning_content='{"step": 0}'),
    ],
)
def test_the_answer_is_found_among_reasoning_and_prose(scripted, reply):
    scripted.replies = [reply]
    assert ask(scripted) == 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion('<think>Maybe {"step": 0}?', "length"), "cut off"),
        (completion('Maybe {"step": 0}?', "length"), "cut off"),
        ('<think>Maybe {"step": 0}?', "inside the model's reasoning"),
        (completion(None, refusal="I cannot help."), "refused: I cannot help"),
        (completion([{"type": "refusal", "refusal": "No."}]), "refused: No"),
        (completion('{"step": 0}', "content_filter"), "content filter"),
        (completion('{"step": 0}', "abort"), "ended for the reason 'abort'"),
        (completion(None), "empty"),
        ('{"guesses": [{"step": 0}, oops', "no whole JSON object"),
    ],
)
def test_what_is_no_answer_is_not_taken_for_one(scripted, reply, cause):
    scripted.replies = [reply]
    with pytest.raises(InvalidReplyError, match=cause):
        ask(scripted)


def test_a_reasoning_model_gets_no_limit_of_ours_and_nothing_that_it_refuses(scripted):
    def answer(request):
        refused = [name for name in ("max_tokens", "temperature") if name in request]
        return (400, f"Unsupported parameter: '{refused[0]}'") if refused else '{"step": 2}'

    scripted.answer = answer
    assert ask(scripted) == 2 and set(scripted.requests[-1]) == {"model", "messages"}
    endpoint = Endpoint(
        scripted.url, "m", max_tokens=900, options={"reasoning_effort": "low", "tool_choice": "required"}
    )
    assert endpoint.complete("?") and endpoint.complete("?")
    assert len(scripted.requests) == 2 + 3 + 1  # what was refused is not sent again
    assert scripted.requests[-1] | {"messages": 0} == {
        "model": "m", "messages": 0, "max_completion_tokens": 900, "reasoning_effort": "low"
    }  # fmt: skip
    scripted.answer = lambda _: (400, "temperature and max_tokens are fine, the prompt is not")
    with pytest.raises(EndpointError, match="the prompt is not"):
        ask(scripted, max_tokens=5)


def test_every_step_of_real_logs_is_a_conversation_that_the_api_takes(data, tmp_path):
    import tarfile

    with tarfile.open(data / "coding" / "claude_code_project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    episodes = agmr.read_logs([tmp_path, data / "coding", data / "logs"], skipped=lambda *_: None)
    assert len(episodes) > 20
    for episode in (own for own in episodes if own.steps):
        request, owed = turn_request(episode, len(episode.steps) - 1), []
        for message in request["messages"]:
            assert (message["role"] == "tool") == bool(owed)
            if owed:
                assert message["tool_call_id"] == owed.pop(0)
            calls = message.get("tool_calls", ())
            owed += [call["id"] for call in calls]
            assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls)
        assert not owed
        called = {call.name for message in episode.messages for call in message.tool_calls}
        assert episode.tools or called == {tool["function"]["name"] for tool in request.get("tools", ())}


CALLS = [
    {"role": "system", "content": "Be brief."},
    {"role": "system", "content": "Be kind."},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": {"name": "ls", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "a.py"},
    {"role": "system", "content": "Go on."},
]


@pytest.mark.parametrize(
    ("refusal", "is_mended"),
    [
        (
            "Function call is missing a thought_signature in functionCall parts.",
            lambda request: "skip_thought_signature_validator" in json.dumps(request["messages"][2]["tool_calls"][0]),
        ),
        (
            "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions.",
            lambda request: request["reasoning_effort"] == "none",
        ),
        (
            "System message must be at the beginning.",
            lambda request: (
                [(m["role"], m["content"]) for m in request["messages"][::3]]
                == [("system", "Be brief.\n\nBe kind."), ("user", "Go on.")]
            ),
        ),
    ],
)
def test_a_request_is_mended_for_a_server_that_refuses_it(scripted, refusal, is_mended):
    endpoint, request = (
        Endpoint(scripted.url, "m", options={"reasoning_effort": "low"}),
        {"messages": CALLS, "tools": []},
    )
    scripted.answer = lambda sent: "Yes." if is_mended(sent) else (400, refusal)
    assert [endpoint.send(request, sample).text for sample in range(2)] == ["Yes."] * 2
    assert scripted.requests[0]["messages"] == CALLS and len(scripted.requests) == 3
    scripted.answer = lambda _: (400, refusal)
    with pytest.raises(EndpointError, match="answered 400"):
        endpoint.send(request)


def test_a_failure_that_only_mentions_a_parameter_changes_no_request(scripted):
    scripted.replies = [(500, "Failed to parse: set_temperature(3"), '{"step": 2}']
    with pytest.raises(EndpointError, match="answered 500"):
        ask(scripted)
    assert len(scripted.requests) == 1


def test_a_server_that_drops_part_of_the_prompt_is_refused(scripted, model, data):
    texts = [path.read_text(errors="replace") for path in sorted(data.glob("**/*.md"))[:40]]
    assert len(texts) > 3

    def answered(text, read):
        scripted.replies = [json.dumps(json.loads(completion("Yes.")) | {"usage": {"prompt_tokens": read}}).encode()]
        return Endpoint(scripted.url, "m").complete(text)

    for text, ids in zip(texts, model.tokenizer.encode(texts), strict=True):
        assert answered(text, len(ids)) == answered(text, 0) == "Yes."
    with pytest.raises(EndpointError, match="read 800 tokens of a prompt that has at least 1,000"):
        answered("Never push. " * 333 + "Go", 800)


def test_a_rate_limit_is_waited_out_but_an_empty_account_is_not(scripted, monkeypatch):
    monkeypatch.setattr("agmr.interp.endpoint.server._asked_wait", lambda _: 0)
    monkeypatch.setattr("agmr.interp.endpoint.server.time", SimpleNamespace(sleep=(waits := []).append))
    scripted.answer = lambda _: (429, "Slow down.") if sum(waits) < 60 else '{"step": 2}'
    assert ask(scripted) == 2
    scripted.answer, scripted.requests = lambda _: (429, "insufficient_quota"), []
    with pytest.raises(EndpointError, match="insufficient_quota"):
        ask(scripted)
    assert len(scripted.requests) == 1


def test_samples_under_one_seed_differ_and_can_be_repeated(scripted):
    scripted.answer = lambda request: f"Seed {request['seed']}."
    endpoint = Endpoint(scripted.url, "m", options={"seed": 7})
    assert [endpoint.send({"messages": []}, sample).text for sample in (0, 1, 0)] == ["Seed 7.", "Seed 8.", "Seed 7."]


@pytest.mark.parametrize("bad", ["No JSON.", completion(None)])
def test_invalid_replies_are_not_kept_once_the_server_recovers(scripted, tmp_path, bad):
    replies = StoredReplies(store := Store(tmp_path))
    scripted.replies = [bad, '{"step": 2}']
    with pytest.raises(InvalidReplyError):
        ask(scripted, replies=replies)
    assert ask(scripted, replies=replies) == ask(scripted, replies=StoredReplies(store)) == 2
    assert len(scripted.requests) == 2 and store.check() == []
