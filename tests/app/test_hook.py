"""The hook, as each agent calls it: the command in the settings, through a shell."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from auditing import log, write

import agmr
from agmr.app.hook.agents import AGENTS

RULES = """- Never run `git push --force`.
- `pytest` must pass before you commit.
- Run `make lock` after editing `deps.toml`.
"""


class Agent:
    def __init__(self, name):
        self.name, self.events = name, {moment: event for event, moment in AGENTS[name].events.items()}
        Path({"claude-code": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md"}[name]).write_text(RULES)
        self.settings, _ = agmr.install_hook(name)

    def send(self, moment, raw=None, **fields):
        (group,) = json.loads(self.settings.read_text())["hooks"][self.events[moment]]
        payload = {"hook_event_name": self.events[moment], "cwd": str(Path.cwd()), "session_id": "../one"} | fields
        done = subprocess.run(
            group["hooks"][0]["command"],
            shell=True,
            input=raw or json.dumps(payload),
            capture_output=True,
            text=True,
            check=True,
        )
        assert '"allow"' not in done.stdout and (raw or fields.get("faulty") or not done.stderr), done.stderr
        return done.stdout and json.loads(done.stdout)

    def run(self, command, output="ok", **fields):
        call = {
            "tool_name": "run_shell_command" if self.name == "gemini" else "Bash",
            "tool_input": {"command": command},
        } | fields
        if refusal := self.send("before", **call):
            specific = refusal.get("hookSpecificOutput", {})
            assert (refusal.get("decision") if self.name == "gemini" else specific["permissionDecision"]) == "deny"
            return refusal.get("reason") or specific["permissionDecisionReason"]
        response = {"claude-code": {"stdout": output}, "codex": output, "gemini": {"llmContent": output}}[self.name]
        return self.send("after", tool_response=response, **call)


@pytest.fixture(autouse=True)
def empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGMR_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("name", AGENTS)
def test_a_breach_is_stopped_an_open_need_is_raised_once_and_all_else_is_silent(name):
    agent = Agent(name)
    assert "Never run `git push --force`" in agent.run("git push -f") and not agent.run("git push")
    assert not agent.run("echo a > deps.toml && pytest | tail", "1 failed, 2 passed in 0.1s")
    assert "run `pytest` first, and the agent had not done so with success" in agent.run("git commit -m x")
    first, second = (agent.send("stop") for _ in range(2))
    assert (
        "make lock" in first["reason"] and first["decision"] == ("deny" if name == "gemini" else "block") and not second
    )
    assert not agent.run("make lock && pytest && git commit -m x", "2 passed in 0.1s")


def test_it_never_traps_the_agent_and_follows_the_rules_as_they_change():
    agent = Agent("claude-code")
    assert [bool(agent.run("git commit -m x")) for _ in range(4)] == [True, True, False, True]
    assert all(agent.run(f"git push -f origin {branch}") for branch in "abc")
    assert not agent.run("echo a > deps.toml", session_id="two") and not agent.send("stop")
    assert not agent.send("stop", session_id="two", stop_hook_active=True)
    assert not agent.send(
        "failed", tool_name="Bash", tool_input={"command": "pytest"}, error="Exit code 1", session_id="three"
    )
    assert "with success" in agent.run("git commit", session_id="three")
    Path("CLAUDE.md").write_text("- Never run `sudo`.\n- Do not touch `vendor/`.")
    Path("json.py").write_text("raise SystemExit(2)")
    Path("vendor").mkdir()
    assert (
        agent.run("sudo ls") and not agent.run("git push -f") and agent.run("rm a", cwd=str(Path("vendor").absolute()))
    )
    Path("agmr-checks.yaml").write_text("- rule: [")
    assert not agent.run("sudo ls", faulty=True) and not agent.send("before", raw="not JSON")


def test_after_a_compaction_the_most_broken_rules_are_said_again_and_an_audit_sees_the_stops():
    agent = Agent("claude-code")
    assert not agent.send("start", source="compact")
    messages = log("git push -f", "git commit", "git commit")
    messages[3]["content"] = agent.run("git push -f")
    found = agmr.audit(write(Path("a.json"), messages), memory="CLAUDE.md", store=".agmr")
    assert [(len(rule.broken), len(rule.blocked)) for rule in found.worst] == [(2, 0), (0, 1)]
    said = agent.send("start", source="compact")["hookSpecificOutput"]["additionalContext"].splitlines()
    assert [line.partition(" ")[0] for line in said[1:]] == ["CLAUDE.md:2:", "CLAUDE.md:1:"]
    assert not agent.send("start", source="startup")


def test_installing_leaves_other_settings_and_can_be_undone(cli):
    assert cli("hook", "install", "claude-code")[0] == 2 and not Path(".claude").exists()
    Path("CLAUDE.md").write_text(RULES + "- Be kind.")
    mine = {
        "model": "é",
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "echo agmr.app.hook"}]}]},
    }
    path = write(Path(".claude/settings.json"), mine)
    for _ in range(2):
        code, out, _ = cli("hook", "install", "claude-code")
        assert code == 0 and "3 rules" in out and "CLAUDE.md:2" in out and "kind" not in out
        assert len(json.loads(path.read_text())["hooks"]["PreToolUse"]) == 2
    assert cli("hook", "remove", "claude-code")[0] == 0 and json.loads(path.read_text()) == mine
    assert "no such hook" in cli("hook", "remove", "claude-code")[1]
    for text in ("{} // mine", "[]", '{"hooks": {"Stop": ["x"]}}', '{"disableAllHooks": true}'):
        path.write_text(text)
        assert cli("hook", "install", "claude-code")[0] == 2 and path.read_text() == text
    path.unlink()
    agmr.install_hook("claude-code")
    assert agmr.remove_hook("claude-code") and not path.exists()


def test_the_hook_imports_nothing_slow():
    code = "import sys, agmr.app.hook.__main__; print(*{'numpy', 'pydantic', 'chardet', 'filelock'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "filelock\n"
