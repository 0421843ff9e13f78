"""`--endpoint cmd:...`, on real programs."""

import json
import shlex
import sys
from pathlib import Path

import psutil
import pytest
from helpers import SAMPLES

import agmr
from agmr.app.runtime.methods import author
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.endpoint.conversation import turn_request
from agmr.interp.errors import EndpointError, InputError


@pytest.fixture
def program(tmp_path):
    def written(code, *arguments):
        (path := tmp_path / "my model.py").write_text(f"import json, os, subprocess, sys, time\n{code}")
        return f"cmd:{shlex.join([sys.executable, str(path), *arguments])}"

    return written


def test_it_gets_the_prompt_an_empty_folder_no_shell_and_no_key_of_ours(program, monkeypatch):
    monkeypatch.setenv("AGMR_API_KEY", "meant for a server")
    code = (
        "print(json.dumps([sys.stdin.buffer.read().decode(), os.listdir(), sys.argv[1:], os.getenv('AGMR_API_KEY')]))"
    )
    reply = Endpoint(f"{program(code)} $HOME '; ls' *").complete("Café $(date) 📚")
    assert json.loads(reply) == ["Café $(date) 📚", [], ["$HOME", "; ls", "*"], None]


def test_a_program_in_this_folder_is_found_from_the_empty_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model").write_text("#!/bin/sh\necho '<think>No.</think>Yes.'")
    Path("model").chmod(0o700)
    assert Endpoint("cmd:./model").complete("?") == "Yes."


def test_an_audit_is_judged_by_it_and_a_failure_loses_no_reply(program, cli, tmp_path):
    code = """
prompt, calls = sys.stdin.read(), open(sys.argv[1], 'a+')
print('call', file=calls)
if 'book 42' in prompt and not os.path.exists(sys.argv[2]):
    sys.exit('Please log in.')
assert prompt.index('<system>') < prompt.index('<assistant>') < prompt.index('Never renew')
print(json.dumps({'broken': [{'step': 0, 'rule': 's2', 'quote': 'renew'}]}))
"""
    log = (SAMPLES / "desk.json").read_text()
    Path("a.json").write_text(log)
    Path("b.json").write_text(log.replace("41", "42"))
    audit = ("audit", "a.json", "b.json", "--json", "--endpoint", program(code, f"{tmp_path}/calls", f"{tmp_path}/in"))
    code, out, error = cli(*audit)
    assert code == 1 and "failed with the exit code 1: Please log in." in error
    assert [(len(rule["broken"]), rule["unjudged"] > 0) for rule in json.loads(out)["rules"][2:3]] == [(1, True)]
    Path("in").touch()
    code, out, _ = cli(*audit)
    assert code == 1 and [breach["log"] for breach in json.loads(out)["rules"][2]["broken"]] == ["a.json", "b.json"]
    assert Path("calls").read_text().count("call") == 3


def test_an_audit_that_it_never_judged_does_not_pass(program, cli):
    code, out, _ = cli("audit", SAMPLES / "desk.json", "--endpoint", program("print('Please log in.')"))
    assert code == 2 and "5 not judged" in out


def test_reports_name_the_program_and_none_of_its_arguments():
    settings = agmr.Settings(endpoint="cmd:llm --key my-key")
    assert [author(method, settings) for method in ("agmr", "dc", "gepa", "traj")] == [*["cmd:llm"] * 3, ""]


def test_one_that_hangs_is_ended_with_its_children(program, tmp_path):
    code = """
child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])
print(child.pid, file=open(sys.argv[1], 'w'), flush=True)
time.sleep(600)
"""
    with pytest.raises(EndpointError, match="no answer within 3 s"):
        Endpoint(program(code, f"{tmp_path}/pid"), timeout=3).complete("?" * 1_000_000)
    children = [p for p in psutil.process_iter() if p.pid == int((tmp_path / "pid").read_text())]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 2)[1])


def test_silence_is_no_answer_and_tools_cannot_be_offered(program):
    silent = Endpoint(program(""))
    assert silent.send({"messages": [{"role": "user", "content": "?"}]}).fault == "it was empty"
    with pytest.raises(EndpointError, match="takes only text"):
        silent.send(turn_request(agmr.read_logs(SAMPLES / "desk.json")[0], 0))


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("cmd:", {}, "is not on the PATH"),
        ("cmd:./no-such-program -p", {}, "'./no-such-program' is not on the PATH"),
        ("cmd:cat 'open", {}, "No closing quotation"),
        ("cmd:cat", {"seed": 1}, "takes no option seed"),
        ("batch:", {}, "name the batch's folder"),
        ("command:cat", {}, "an endpoint is cmd:PROGRAM, batch:FOLDER or a URL"),
    ],
)
def test_a_bad_endpoint_is_refused_at_once(url, options, cause):
    with pytest.raises(InputError, match=cause):
        Endpoint(url, options=options)
