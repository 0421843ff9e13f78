"""The agent on a real llama.cpp server, and on a stand-in for vLLM that is written from its source."""

import json
from typing import Annotated

import numpy as np
import pytest
from flask import Flask, request
from helpers import SMALL_MODEL, scripted_settings
from pydantic import BaseModel, ConfigDict, Field
from tiny_models import save_tiny
from worlds import serving

import agmr
from agmr.interp.agent.served import ServedModel
from agmr.interp.agent.unmeasured import is_unmeasured
from agmr.interp.endpoint.token_server import open_token_server
from agmr.interp.errors import EndpointError, InputError, PromptTooLongError
from benchmarks.llama_server import find_llama_server, llama_server, write_gguf


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not find_llama_server():
        pytest.skip("llama.cpp is not installed: run `make llama`, or set AGMR_LLAMA_SERVER")
    return tmp_path_factory.mktemp("llama")


@pytest.fixture(scope="module")
def smol(model, folder):
    with llama_server(write_gguf(model.hf, model.tokenizer.hf, folder / "smol.gguf"), 2, 512) as url:
        yield url


@pytest.fixture(scope="module")
def served(model, smol):
    return ServedModel(model, open_token_server(f"{smol}/v1/", 60))


@pytest.fixture(scope="module")
def small(folder):
    """Random weights, for whole runs."""
    rope = {"rope_type": "default", "rope_theta": 10000.0}
    return agmr.load_model(save_tiny("llama", folder / "small", rope_parameters=rope, hidden_size=64), device="cpu")


@pytest.fixture(scope="module")
def small_url(small, folder):
    with llama_server(write_gguf(small.hf, small.tokenizer.hf, folder / "small.gguf"), 3) as url:
        yield url


def test_the_server_writes_and_chooses_what_the_model_does_here(model, served):
    (ids,) = model.tokenizer.encode(["<|im_start|>user\nList three fruits.<|im_end|>\n<|im_start|>assistant\n"])
    for stop, end in (("", "- Grapes"), (r"\S[^\n]*\n", "fruits:\n"), ("Apples\n", "Apples\n"), ("three", "three")):
        written = served.generate(ids, max_tokens=30, stop=stop)
        assert model.tokenizer.decode(written).endswith(end)
    assert served.generate(ids, max_tokens=8) == model.generate(ids, max_tokens=8)
    # The last two part inside a character, where llama.cpp refuses to answer.
    for texts in (["Here is a car", "Here are", "Here are three fruits", "Bolts"], ["猫", "犬"]):
        options = [[*option, model.tokenizer.end_of_turn] for option in model.tokenizer.encode(texts)]
        for order in (options, options[::-1]):
            assert served.choose(ids, order) == model.choose(ids, order)
    options = [[n] for n in range(2000, 2060)]
    picks = [[served.choose(ids, options, sample) for sample in range(1, 7)] for _ in range(2)]
    assert picks[0] == picks[1] and len(set(picks[0])) > 1


def test_a_prompt_beyond_the_servers_context_is_refused_and_not_cut(served):
    with pytest.raises(PromptTooLongError, match="holds 512 for each episode"):
        served.generate([100] * 505, max_tokens=10)


def test_other_tokens_and_other_weights_are_noticed(small, small_url, smol, folder):
    with pytest.raises(EndpointError, match=r"smol.gguf at .* does not predict as .* nats a token"):
        ServedModel(small, open_token_server(smol, 60))
    tokenizer = json.loads((path := folder / "small" / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["Ġput"], vocabulary["Ġtake"] = vocabulary["Ġtake"], vocabulary["Ġput"]
    other = save_tiny("llama", folder / "other")
    (other / path.name).write_text(json.dumps(tokenizer))
    settings = scripted_settings(agent_endpoint=small_url)
    with pytest.raises(EndpointError, match=r"the tokens of small.gguf at .* are not those of .*: ' put 2'"):
        agmr.evaluate("runbook", "traj", model=other, store=folder / "none", settings=settings)
    assert agmr.evaluate("runbook", model=other, settings=settings, dry_run=True).failed == ["agent endpoint"]


def test_a_run_on_the_server_plays_our_episodes_and_measures_only_those_that_are_read(small, small_url, tmp_path):
    def evaluate(name, **changes):
        settings = scripted_settings(retries=0, env_options={"max_steps": 3}, batch=3, **changes)
        how = {"model": small, "store": tmp_path / name, "tasks": 3, "train_tasks": 2, "settings": settings}
        found, store = agmr.evaluate("benchmarks.serving:_ShortRunbook", "traj,agmr", **how), tmp_path / name
        return found, [agmr.open_store(store).get(row.episode) for row in found.rows]

    (here, ours), (there, theirs) = evaluate("here"), evaluate("there", agent_endpoint=small_url)
    assert [a.episode.messages for a in ours] == [a.episode.messages for a in theirs]
    assert here.run != there.run and not {a.id for a in ours} & {a.id for a in theirs}
    store = agmr.open_store(tmp_path / "there")
    assert all(map(is_unmeasured, theirs)) and not any(map(is_unmeasured, ours))
    assert [is_unmeasured(store.get(task.episode)) for task in store.run(there.run).tasks()] == [False] * 2
    again, measured = evaluate("there", agent_endpoint=small_url, measure_all=True)
    assert again == there and all(
        np.allclose(a.matrix, b.matrix, rtol=1e-3) for a, b in zip(ours, measured, strict=True)
    )


def test_what_the_server_cannot_do_is_refused(small, small_url, tmp_path):
    def refused(cause, methods="traj", error=InputError, **changes):
        with pytest.raises(error, match=cause):
            settings = scripted_settings(**{"agent_endpoint": small_url} | changes)
            agmr.evaluate("runbook", methods, model=small, store=tmp_path, settings=settings)

    refused("no Ray workers", workers=2)
    refused("kv puts keys", "kv")
    refused("is a URL such as", agent_endpoint="cmd:llm")
    refused("answered 404 at /v1/models", error=EndpointError, agent_endpoint=f"{small_url}/wrong")
    with small.without_heads([(0, 0)]):
        refused("cannot have this one's hooks")


def test_the_serving_benchmark_compares_the_same_episodes(bench, small):
    flags = ("--model", small.info.name, "--heads", "1-0", "--episodes", 2, "--steps", 2, "--json")
    ways = json.loads(bench("serving", *flags)[1])["ways"]
    assert [(way["steps"], way["same"]) for way in ways.values()] == [(4, 2)] * 3


class VllmRequest(BaseModel):
    """The fields of vLLM's CompletionRequest that agmr sets. Its sampling defaults come from the model's files."""

    model_config = ConfigDict(extra="forbid", strict=True)
    model: str
    prompt: list[Annotated[int, Field(ge=0)]]
    max_tokens: int
    stop: list[str]
    seed: int
    temperature: float
    top_p: float
    top_k: int
    min_p: float
    presence_penalty: float
    frequency_penalty: float
    repetition_penalty: float
    allowed_token_ids: Annotated[list[int], Field(min_length=1)] | None
    logprobs: int | None
    return_token_ids: bool


def test_a_stand_in_for_vllm_plays_and_one_that_misreads_is_noticed(tiny, monkeypatch):
    app, faults, keys = Flask(__name__), {}, set()
    app.before_request(lambda: keys.add(request.headers["Authorization"]))
    card = {"id": "m", "owned_by": "vllm", "root": SMALL_MODEL, "max_model_len": 4096}
    app.get("/v1/models", endpoint="models")(lambda: {"data": [card]})
    app.post("/tokenize", endpoint="tokenize")(lambda: {"tokens": tiny.tokenizer.encode([request.json["prompt"]])[0]})

    @app.post("/v1/completions")
    def complete():
        asked = VllmRequest(**request.json)
        ids, allowed = asked.prompt, asked.allowed_token_ids
        if allowed:
            tokens = [allowed[tiny.choose(ids, [[token] for token in allowed])]]
        else:
            tokens = tiny.generate(ids, max_tokens=asked.max_tokens, stop="".join(asked.stop))
        log_probs = tiny.log_probs([*ids, *tokens], range(len(ids), len(ids) + len(tokens))).tolist()
        choice = {"token_ids": faults.get("tokens", tokens), "logprobs": {"token_logprobs": log_probs}}
        return {"choices": [choice], "usage": {"prompt_tokens": len(ids) + faults.get("added", 0)}}

    monkeypatch.setenv("AGMR_API_KEY", "another-service")
    monkeypatch.setenv("AGMR_AGENT_API_KEY", "the-agents")
    with serving(app) as url:
        served, ids, options = ServedModel(tiny, open_token_server(url, 60)), [5, 6, 7], [[9, 2], [8, 3, 2], [8, 4, 2]]
        assert served.choose(ids, options) == tiny.choose(ids, options) and keys == {"Bearer the-agents"}
        assert served.generate(ids, max_tokens=4, stop="\n") == tiny.generate(ids, max_tokens=4, stop="\n")
        for fault, cause in (
            ({"added": 1}, "read 4 tokens of our 3"),
            ({"tokens": [77]}, "none of the tokens that it was allowed"),
            ({"tokens": None}, "a recent vLLM"),
        ):
            faults = fault
            with pytest.raises(EndpointError, match=cause):
                served.choose(ids, options)
