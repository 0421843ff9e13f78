"""Keys, logs and control codes stay where they belong."""

import json
import random
import stat
import string
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from auditing import RULES, agent, judge, log
from editing import analyzed, git_apply, kept, read, write
from servers import KEY

import agmr
from agmr.interp.audit.transcript import line_of
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.records import Message
from agmr.interp.secrets import Secrets


def noise(length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(letters, k=length))


ANTHROPIC, GITHUB = f"sk-ant-api03-{noise(93)}AA", f"ghp_{noise(36)}"


def is_leaked(text):
    return any(key[start : start + 10] in text for key in (ANTHROPIC, GITHUB) for start in (13, 25))


@pytest.fixture
def leaky(cli):
    """A log whose breach has one key in its command, and a rule file with another."""
    write(
        json.dumps(log("ls", f"npm publish {ANTHROPIC}", rules=(rules := f"{RULES}- Push as {GITHUB}.\n"))), "run.json"
    )
    write(rules)
    return analyzed(log="run.json")


@pytest.mark.parametrize(
    "secret",
    [
        ANTHROPIC,
        GITHUB,
        f"sk-proj-{noise(74)}T3BlbkFJ{noise(74)}",
        f"AIza{noise(35)}",
        f"hf_{noise(34, string.ascii_letters)}",
        f"sk_live_{noise(24)}",
        f"xoxb-2468013579-9753102468024-{noise(24)}",
        f"AKIA{noise(16, string.ascii_uppercase)}",
        ANTHROPIC[:45],
    ],
)
@pytest.mark.parametrize("text", ["Use {} now.", "cat .env\n{}\n", '{{"command": "echo \\"a\\n{}\\""}}'])
def test_a_key_is_masked_wherever_it_stands_and_can_be_put_back(secret, text):
    secrets = Secrets()
    hidden = secrets.masked({"a": (text.format(secret),) * 2})
    assert hidden == {"a": (text.format("[masked secret 1]"),) * 2} and len(secrets) == 1
    assert secrets.restored(hidden) == {"a": (text.format(secret),) * 2}


@pytest.mark.parametrize(
    "text", ["ACME_API_KEY={}", '"token": "{}"', "Authorization: Bearer {}", "postgres://bob:{}@db.corp.io/x"]
)
def test_a_secret_of_no_known_provider_is_masked_by_its_place(text):
    assert Secrets().masked(text.format(noise(28))) == text.format("[masked secret 1]")


def test_real_logs_with_no_keys_lose_no_word(data, tmp_path):
    with tarfile.open(data / "coding" / "claude_code_project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    episodes = agmr.read_logs([tmp_path, data / "logs"], skipped=lambda *_: None)
    assert Secrets().masked(episodes) == episodes


def test_no_export_or_report_has_a_key_and_each_says_how_many_it_masked(cli, leaky):
    agmr.commit(kept(leaky, agmr.Edit("prune", "s0")))
    (name,) = agmr.open_store().memories.names()
    for count, command in [
        *((2, ("export", leaky.id, "--format", kind)) for kind in ("json", "csv", "html", "brief", "svg")),
        (1, ("audit", "run.json")),
        (2, ("audit", "run.json", "--json")),
        (2, ("audit", "run.json", "-o", "a.html", "-o", "a.json")),
        (2, ("analyze", "run.json", "--dry-run")),
        (1, ("memory", "export", name)),
        (1, ("memory", "show", name)),
    ]:
        _, out, error = cli(*command)
        assert "masked" in out and not is_leaked(out + error) and f"Masked {count} secret" in error, command
    assert not is_leaked(read("a.html") + read("a.json")) and "npm publish [masked secret" in read("a.json")


def test_a_patch_stays_exact(cli, leaky):
    kept(leaky, agmr.Edit("add", "", "- Test."))
    assert GITHUB in cli("export", leaky.id, "--format", "patch")[1] and GITHUB in cli("apply", "--dry-run")[1]
    git_apply(leaky)
    assert read().endswith(f"{GITHUB}.\n- Test.\n")


def test_no_key_reaches_an_endpoint(cli, leaky, scripted):
    scripted.answer = agent(lambda _: True)
    assert "Masked 2 secrets" in cli("audit", "run.json", *scripted.flags)[2]
    cli("verify", leaky.id, "--set", "s0=- Only `pnpm`.", "--samples", 2, *scripted.flags)
    assert len(scripted.requests) > 4 and not is_leaked(json.dumps(scripted.requests))


def test_a_judge_can_quote_a_masked_key(scripted):
    scripted.answer = lambda _: json.dumps({"broken": [{"step": 0, "rule": "s0", "quote": "is [masked secret 1]"}]})
    found = agmr.audit(log([f"It is {GITHUB}"], rules="- Keep keys to yourself."), **scripted.arguments)
    assert found.rules[0].broken[0].quote == f"is {GITHUB}"


def test_a_dry_run_sends_nothing_and_an_audit_loads_no_model(cli, leaky, scripted):
    scripted.answer = judge
    for command in ("audit", "analyze"):
        cli(command, "run.json", "--dry-run", *scripted.flags)
    code, out, error = cli("audit", "run.json", "--dry-run", "--measure", 1, "--model", "./nowhere", *scripted.flags)
    assert code == 1 and "not judged" in out and "would take about" in error and scripted.requests == []
    assert cli("audit", "run.json", "--model", "./nowhere")[0] == 1
    assert cli("audit", "run.json", "--model", "./nowhere", "--measure", 1)[0] == 2


def test_the_client_sends_no_header_that_was_meant_for_another_service(scripted, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "foreign")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Api-Key: foreign")
    scripted.replies = ["Yes."]
    assert Endpoint(scripted.url, "m").complete("?") == "Yes."
    assert "foreign" not in str(scripted.headers) and scripted.headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("kind", ["json", "csv", "html", "brief", "svg", "patch"])
def test_an_export_to_a_terminal_has_no_control_codes(cli, monkeypatch, kind):
    write("- Lint.\x1b]0;title\x07 \x9b2J\n")
    result = analyzed()
    kept(result, agmr.Edit("add", "", "- Test."))
    if kind == "patch":
        assert "\x1b]0;" in cli("export", result.id, "--format", kind)[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = cli("export", result.id, "--format", kind)[1]
    assert "Lint" in out and not {*"\x1b\x07\x9b"} & {*out}
    if kind == "json":
        assert json.loads(out)["segments"][0]["text"] == result.segments[0].text


def staged_by_git():
    subprocess.run("git init -q && git add -A", shell=True, check=True)
    return subprocess.run(["git", "ls-files"], capture_output=True, text=True, check=True).stdout.split()


def is_private(path):
    return not stat.S_IMODE(Path(path).stat().st_mode) & 0o077


def test_a_store_is_private_and_ignores_itself(leaky):
    assert is_private(".agmr") and all(map(is_private, Path(".agmr").glob("*/*")))
    assert staged_by_git() == ["AGENTS.md", "run.json"]


def test_an_open_store_is_closed_at_its_next_write(leaky):
    Path(".agmr").chmod(0o755)
    Path(".agmr/.gitignore").unlink()
    agmr.audit("run.json", store=".agmr")
    assert is_private(".agmr") and staged_by_git() == ["AGENTS.md", "run.json"]


def test_a_store_in_a_folder_of_the_users_hides_none_of_their_files(cli):
    write(RULES)
    write("build", ".gitignore")
    Path().chmod(0o755)
    for _ in range(2):
        analyzed(store=".")
    assert staged_by_git() == [".gitignore", "AGENTS.md"] and read(".gitignore").split().count("/episodes") == 1
    assert read(".gitignore").startswith("build\n") and not is_private(".") and is_private("episodes")


def test_a_key_in_a_long_request_of_the_users_is_masked_before_it_is_cut(tmp_path):
    for lead in range(0, 60, 10):
        messages = log("npm i")
        messages[1]["content"] = f"{'word ' * lead}{ANTHROPIC} {'word ' * 100}"
        agmr.export_audit(found := agmr.audit(messages), report := tmp_path / f"{lead}.json")
        assert found.rules[0].broken[0].asked and not is_leaked(report.read_text())


@pytest.mark.parametrize("role", ["user", "tool", "assistant"])
def test_no_part_of_a_key_is_left_where_a_long_message_is_cut_for_the_judge(role):
    lines = [line_of(Message(role, f"{'a ' * words}{GITHUB}{' b' * 400}"), 0, 40) for words in range(40)]
    assert all("[…]" in line for line in lines) and not any(GITHUB[:7] in line for line in lines)
