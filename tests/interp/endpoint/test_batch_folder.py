"""`--endpoint batch:FOLDER`: each round asks for all that it can, and no reply is asked for twice."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import SAMPLES, ScriptedModel, scripted_settings
from servers import completion, mending

import agmr
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import AwaitingRepliesError

BREACH = json.dumps({"broken": [{"step": 0, "rule": "s2", "quote": "renew"}]})
AUDIT = ("audit", "logs", "--json", "--endpoint", "batch:out", "--endpoint-model", "m")


def requests(folder="out"):
    return [json.loads(line) for line in Path(folder, "requests.jsonl").read_text().splitlines()]


def response(request, text, finish="stop"):
    body = json.loads(completion(text, finish))
    line = {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}, "error": None}
    return json.dumps(line, ensure_ascii=False) + "\n"


@pytest.fixture
def logs(cli):
    Path("logs").mkdir()
    for n in range(5):
        Path(f"logs/{n}.json").write_text((SAMPLES / "desk.json").read_text().replace("41", f"4{n}"))


def test_one_round_serves_an_audit_and_the_folder_replays_it_with_no_store(cli, logs):
    code, out, error = cli(*AUDIT)
    assert (code, out) == (3, "") and "out/responses.jsonl" in error and "Traceback" not in error
    asked = requests()
    assert len(asked) == 5 and cli(*AUDIT)[0] == 3 and requests() == asked
    assert {(r["method"], r["url"], r["body"]["model"]) for r in asked} == {("POST", "/v1/chat/completions", "m")}
    assert not Path("out/requests.jsonl").stat().st_mode & 0o077
    Path("out/responses.jsonl").write_text("".join(response(request, BREACH) for request in reversed(asked)))
    code, out, _ = cli(*AUDIT)
    assert code == 1 and len(json.loads(out)["rules"][2]["broken"]) == 5 and requests() == []
    shutil.rmtree(".agmr")
    shutil.move("out", "moved")
    assert cli(*(word.replace(":out", ":moved") for word in AUDIT))[:2] == (1, out)


def test_missing_failed_and_damaged_lines_are_asked_again_and_the_rest_are_not(cli, logs):
    cli(*AUDIT)
    good, invalid, failed, cut, missing = requests()
    refusal = {"custom_id": failed["custom_id"], "response": None, "error": {"code": "batch_expired"}}
    lines = [
        response(good, BREACH),
        response(invalid, "No."),
        json.dumps(refusal),
        "\n[]\n",
        response(cut, BREACH)[:70],
    ]
    Path("out/responses.jsonl").write_text("".join(lines))
    code, _, error = cli(*AUDIT)
    assert code == 3 and all(f"responses.jsonl, line {n} is no completion" in error for n in (4, 5))
    assert 'line 3 is an error: {"code": "batch_expired"}' in error
    *again, correction = requests()
    assert again == [failed, cut, missing] and "That is not valid" in correction["body"]["messages"][-1]["content"]
    Path("out/responses.jsonl").write_text("".join(response(request, BREACH) for request in requests()))  # not added to
    code, out, _ = cli(*AUDIT)
    assert code == 1 and len(json.loads(out)["rules"][2]["broken"]) == 5
    assert agmr.open_store().check() == []


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n\r\n"), ("utf-16", "\r")])
def test_replies_read_the_same_however_they_were_saved(tmp_path, encoding, end):
    for prompt in "ab":
        with pytest.raises(AwaitingRepliesError):
            Endpoint(f"batch:{tmp_path}").complete(prompt)
    first, second = requests(tmp_path)
    lines = [response(first, "Café\u2028日本"), response(first, "Cut", "length"), response(second, "Old")]
    (tmp_path / "responses-1.jsonl").write_bytes("".join(lines).replace("\n", end).encode(encoding))
    (tmp_path / "responses-2.jsonl").write_text(response(second, "New"))
    assert list(map(Endpoint(f"batch:{tmp_path}").complete, "ab")) == ["Café\u2028日本", "New"]


def test_a_secret_stays_out_of_the_folder_and_comes_back_in_a_later_run(tmp_path):
    keys, endpoint = [f"ghp_{letter * 18}{'1x' * 9}" for letter in "AB"], Endpoint(f"batch:{tmp_path}")
    for key in keys:
        with pytest.raises(AwaitingRepliesError):
            endpoint.complete(f"Use {key} here.")
    assert "ghp_" not in (tmp_path / "requests.jsonl").read_text()
    echoes = (response(request, request["body"]["messages"][0]["content"]) for request in requests(tmp_path))
    (tmp_path / "responses.jsonl").write_text("".join(echoes))
    assert Endpoint(f"batch:{tmp_path}").complete(f"Use {keys[1]} here.") == f"Use {keys[1]} here."


def test_the_folder_is_no_log_and_stays_out_of_git(cli, logs):
    audit = ("audit", ".", "--json", "--endpoint", "batch:logs/out", "-o", "report.json", "-o", "report.html")
    subprocess.run(["git", "init", "-q"], check=True)
    assert cli(*audit)[0] == 3
    Path("logs/out/responses.jsonl").write_text("".join(response(r, '{"broken": []}') for r in requests("logs/out")))
    assert [(code, json.loads(out)["logs"]) for code, out, _ in (cli(*audit), cli(*audit))] == [(0, 5)] * 2
    staged = subprocess.run(["git", "add", "-An", "logs"], capture_output=True, text=True, check=True).stdout
    assert "logs/0.json" in staged and ".jsonl" not in staged and ".lock" not in staged


@pytest.mark.parametrize("content", ['{"role": "user"}\n', '{"role": "user"}', '{"custom_id": "request-1"}\n'])
def test_another_file_of_requests_is_left_alone(cli, logs, content):
    Path("out").mkdir()
    Path("out/requests.jsonl").write_text(content)
    code, _, error = cli(*AUDIT)
    assert code == 2 and "name another folder" in error and Path("out/requests.jsonl").read_text() == content


def test_a_request_that_a_kill_cut_off_is_written_again(cli, logs):
    cli(*AUDIT)
    whole = Path("out/requests.jsonl").read_text()
    Path("out/requests.jsonl").write_text(whole[:-100])
    assert cli(*AUDIT)[0] == 3 and Path("out/requests.jsonl").read_text() == whole


def test_every_sample_of_a_step_is_asked_for_in_one_round(cli, tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", store=".agmr")
    verify = ("verify", result.id, "--set", "s3=- A fine is 50 cents.", "--step", 2, "--wanted", "say 50 cents")
    verify += ("--endpoint", "batch:out", "--samples", 6, "--fine-steps", 0)
    assert cli(*verify)[0] == 3 and len({request["custom_id"] for request in requests()}) == 12
    replies = (response(r, f"Action: say {50 if '50 cents' in json.dumps(r) else 60} cents") for r in requests())
    Path("out/responses.jsonl").write_text("".join(replies))
    code, out, _ = cli(*verify)
    assert code == 0 and "from 6 of 6 to 0 of 6" in out


@pytest.mark.parametrize("batch", [1, 4])
def test_an_evaluation_by_rounds_equals_one_on_a_server(scripted, tmp_path, batch):
    def evaluated(store, endpoint):
        settings = scripted_settings(endpoint=endpoint, endpoint_model="m", batch=batch)
        how = {"model": ScriptedModel(), "tasks": 4, "train_tasks": 4, "store": tmp_path / store, "settings": settings}
        return agmr.evaluate("runbook", "agmr,awm,dc", **how)

    scripted.answer, rounds, found = mending, [], None
    while not found:
        try:
            found = evaluated("by rounds", f"batch:{tmp_path}")
        except AwaitingRepliesError:
            rounds.append(asked := requests(tmp_path))
            assert asked
            with (tmp_path / "responses.jsonl").open("a") as file:
                file.writelines(response(request, mending(request["body"])) for request in asked)
    assert found.rows == evaluated("at once", scripted.url).rows
    assert len(rounds[0]) == 4 + 10 + 4  # agmr's and dc's first tasks, and each of awm's seeds
    assert sum(map(len, rounds)) == len(scripted.requests)


def test_gepa_does_not_go_on_without_its_reflection(tiny, embedder, tmp_path):
    options = {"data": str(SAMPLES / "helpdesk.csv"), "memory": str(SAMPLES / "helpdesk.md")}
    settings = agmr.Settings(heads="1-0", embedder=embedder, env_options=options, endpoint=f"batch:{tmp_path}")
    with pytest.raises(AwaitingRepliesError):
        agmr.evaluate("dataset", "gepa", model=tiny, tasks=1, train_tasks=4, store=tmp_path / "s", settings=settings)
    assert len(requests(tmp_path)) == 1
