"""The client against the API's spec, and a logged step as a request."""

import json

import pytest
from pydantic import BaseModel
from servers import completion

import agmr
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
